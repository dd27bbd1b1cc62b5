"""Each way of tuning `raw` for DETR, as a change to examples/detection.yaml."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from benchmarks.trials import jobs
from benchmarks.trials.optimisers import cma_es
from benchmarks.trials.recorder import Recorder, Spent
from isptune.config.base import parse
from isptune.config.yamlfile import read_yaml
from isptune.datasets.split import split_items
from isptune.datasets.yolo import Yolo
from isptune.io.files import read_json
from isptune.isps.raw import RawIsp
from isptune.job.run import Run
from isptune.job.tuning import Job
from isptune.regions.cut import regions_for, unpacked
from isptune.regions.frames import Frames
from isptune.steps.crop import crop
from isptune.steps.sequence import advance, opened, run_steps

EXAMPLE = Path(__file__).parents[2] / "examples" / "detection.yaml"
UNET = {"objective": "detector_loss", "method": "unet", "budget": 0}
METHODS = {
    "features": {},
    "CMA-ES": {},
    "U-Net": UNET | {"renders": 40},
    "soft_map": {
        "objective": "soft_map",
        "metrics": {"soft_map": {"size": "frame", "precision": "bfloat16"}},
    },
    "U-Net 200": UNET | {"renders": 200},
}


class Swapped(Yolo):
    """The second fold: it tunes on the photos that the example holds out."""

    def items(self):
        split = split_items(super().items(), 0.5)
        sides = {"train": split.test, "test": split.train}
        return [replace(item, split=side) for side, items in sides.items() for item in items]


class Quiet(Recorder):
    """Only remembers the recommendation, since a held-out score costs more than a trial."""

    def mark(self, params):
        self.result = params


def job_of(method, fold, seed=0, capture=0):
    stated = read_yaml(EXAMPLE) | METHODS[method] | {"seed": seed}
    photos = stated["data"].pop("yolo")
    photos["simulate"]["seed"] = capture
    stated["data"][f"{__name__}:Swapped" if fold else "yolo"] = photos
    return parse(Job, stated, EXAMPLE.name, EXAMPLE.parent)


def held_out(fold, capture):
    dataset = job_of("features", fold, capture=capture).data.dataset
    return [item.load() for item in split_items(dataset.items(), 0.5).test]


def render(samples, params):
    return [RawIsp().render(sample.capture, params) for sample in samples]


def tune(method, fold, seed, folder):
    """The tuned setting. Only the example goes on to its own held-out scores and report."""
    job = job_of(method, fold, seed)
    run = Run(job, folder, EXAMPLE.name)
    if method == "CMA-ES":
        with run:
            crop(run)
        frames, cut = Frames(run, "train"), unpacked(run)
        tuning = list(frames.samples(regions_for(frames.listing, cut, False), cut.margin))
        task = jobs.Job(run.space, render, tuning, [], job.objective, job.metrics)
        recorder = Quiet(task, job.budget)
        with suppress(Spent):
            cma_es(recorder, seed)
        return recorder.result
    if method == "features" and not fold:
        run_steps(run)
    else:
        with opened(run) as inputs:
            advance(run, inputs | {"evaluate": None, "report": None})
    return read_json(folder / "search.json")["params"]
