"""Tune `raw` for DETR on simulated low-light captures, then score the setting on photos that it never saw.

    python -m benchmarks.detection OPTIMISER TRIALS [--seeds N...] [--sigma S] [--data DIR]

One trial is one setting on 24 photos; the other 24 are held out. A seed draws the sensor's noise and the
search.
"""

import argparse
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.trials.jobs import DATA, Job
from benchmarks.trials.optimisers import SIGMA, cma_es, isptune
from benchmarks.trials.recorder import Recorder, Spent
from isptune.datasets.split import split_items
from isptune.datasets.yolo import Yolo
from isptune.isps.raw import RawIsp
from isptune.objectives.objective import metric
from isptune.space import Space

LOW_LIGHT = {"iso": 6400, "light": 0.125}
DETECTOR = {"size": 240}
CAPTURES = range(1000, 1004)
"""The noise of the held-out photos. mAP on so few varies too much from one capture to the next."""


class Quiet(Recorder):
    """Only remembers the recommendation, since a held-out score costs more than a trial."""

    def mark(self, params):
        self.result = params


def render(samples, params):
    return [RawIsp().render(sample.capture, params) for sample in samples]


def photos(data, seed, side):
    items = Yolo(folder=data / "detection", simulate=LOW_LIGHT | {"seed": seed}).items()
    return [item.load() for item in getattr(split_items(items, 0.5), side)]


def report(title, captures, params):
    names, scores = ["map", "soft_map"], []
    for samples in captures:
        images = render(samples, params)
        scores.append([metric(name, samples, DETECTOR).score(images) for name in names])
    means = (f"{name} {mean:.4g}" for name, mean in zip(names, np.mean(scores, axis=0), strict=True))
    print(f"{title}: {', '.join(means)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("optimiser", choices=["default", "isptune", "CMA-ES"])
    parser.add_argument("trials", type=int, nargs="?", default=50)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--sigma", type=float, default=SIGMA, help="CMA-ES's first")
    parser.add_argument("--data", type=Path, default=DATA)
    args = parser.parse_args()

    space = Space(RawIsp.parameters, RawIsp.constraints)
    held_out = [photos(args.data, seed, "test") for seed in CAPTURES]
    search = {"isptune": isptune, "CMA-ES": partial(cma_es, sigma=args.sigma)}.get(args.optimiser)
    for seed in args.seeds if search else [0]:
        params = space.defaults
        if search:
            tuning = photos(args.data, seed, "train")
            job = Job(space, render, tuning, [], {"soft_map": 1}, {"soft_map": DETECTOR})
            recorder = Quiet(job, args.trials)
            with suppress(Spent):
                search(recorder, seed)
            params = recorder.result
            print(f"seed {seed}: {params}")
            report("tuning photos", [tuning], params)
        report("held-out photos", held_out, params)


if __name__ == "__main__":
    main()
