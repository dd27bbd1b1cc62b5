"""Pairs of jobs for one ISP: a first sensor, and a second with other pictures, colours and noise."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType

import cv2
import numpy as np

from benchmarks.trials import crops, ffmpeg, libraw, rawtherapee, sheets
from benchmarks.trials.jobs import DATA, Job, Render
from isptune import Tuner
from isptune.capture import Capture, Image, Sample
from isptune.io.files import write_json
from isptune.io.images import read_image
from isptune.isps.raw import RawIsp
from isptune.sensor import PHONE, Sensor, simulate_raw
from isptune.space import Space

SECOND = (
    (
        Sensor(black=272, gains=(1.75, 1, 1.8), matrix=(1.45, -0.3, -0.15, -0.35, 1.5, -0.15, 0, -0.4, 1.4)),
        4000,
        0.9,
    ),
    (
        Sensor(black=248, gains=(2.4, 1, 1.75), matrix=(1.7, -0.4, -0.3, -0.15, 1.45, -0.3, 0.1, -0.8, 1.7)),
        530,
        0.5,
    ),
    (
        Sensor(black=264, gains=(1.9, 1, 1.35), matrix=(1.95, -0.85, -0.1, -0.25, 1.7, -0.45, 0, -0.5, 1.5)),
        3200,
        0.55,
    ),
)
"""For each seed a sensor, its ISO and its exposure. All state the same metadata, which is wrong for each."""
PHONES = (("G4", "GP"), ("IP", "N6"), ("N6", "S6"))
"""For each seed, SIDD's first and second phone."""
HELD_OUT = 15
FIRST_BUDGET = 80


def _crops(pictures: list[tuple[Image, Image]], count: int, rng: np.random.Generator) -> list[Sample]:
    """Of pairs of an input and a target, in turn."""
    seen, samples = np.zeros(crops.BINS), []
    for number in range(count):
        source, target = pictures[number % len(pictures)]
        window = crops._window(target, seen, rng)
        samples.append(Sample(Capture(source[window].copy()), target[window].copy()))
    return samples


def simulated(data: Path, seed: int, second: bool) -> crops.Split:
    """The second sensor sees COCO's photos, 8 to tune on and 15 others."""
    if not second:
        return crops.simulated(seed)
    rng, (sensor, iso, light) = np.random.default_rng([5, seed]), SECOND[seed % len(SECOND)]

    def shot(sample: Sample) -> Sample:
        capture = simulate_raw(sample.target, iso, rng, light=light, sensor=sensor)
        info = replace(capture.raw, black=PHONE.black, gains=PHONE.gains, matrix=PHONE.matrix)
        return replace(sample, capture=Capture(capture.image, info))

    paths = rng.permutation(crops._files(data, "detection/**/*.jpg"))[: crops.TUNING + HELD_OUT]
    photos = [cv2.resize(read_image(p), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for p in paths]
    pairs = [(rgb, rgb) for photo in photos for rgb in [np.dstack([photo] * 3) if photo.ndim == 2 else photo]]
    parts = pairs[: crops.TUNING], pairs[crops.TUNING :]
    tuning, held_out = ([shot(sample) for sample in _crops(part, len(part), rng)] for part in parts)
    return tuning, held_out


def phones(data: Path, seed: int, second: bool) -> crops.Split:
    """One phone's real captures. The second's held-out scenes are two that neither phone was tuned on."""
    rng = np.random.default_rng([6, seed])
    scenes = [f"{number:03}" for number in rng.permutation(6) + 1]
    phone = PHONES[seed % len(PHONES)][second]

    def part(chosen: list[str], count: int) -> list[Sample]:
        paths = [crops._files(data, f"sidd/Data/*_{scene}_{phone}_*/*NOISY*") for scene in chosen]
        paths = [path for block in zip(*paths, strict=True) for path in block]
        pairs = [(read_image(p), read_image(p.with_name(p.name.replace("NOISY", "GT")))) for p in paths]
        return _crops(pairs, count, rng)

    return part(scenes[:4], crops.TUNING), part(scenes[4:], HELD_OUT)


def _job(
    parameters: dict, render: Render, split: Callable, seed: int, second: bool, data: Path = DATA
) -> Job:
    return Job(Space(parameters), render, *split(data, seed, second))


def _on_sheets(isp: ModuleType, split: Callable) -> Callable[..., Job]:
    return partial(_job, isp.PARAMETERS, partial(sheets.render, isp.develop), split)


JOBS = {
    "raw": partial(
        _job,
        RawIsp.parameters,
        lambda samples, p: [RawIsp().render(s.capture, p) for s in samples],
        simulated,
    ),
    "rawtherapee": _on_sheets(rawtherapee, simulated),
    "libraw": _on_sheets(libraw, simulated),
    "ffmpeg": _on_sheets(ffmpeg, phones),
}
"""Each takes a seed, whether it is the second sensor, and the folder of real data."""


def tuner_of(job: Job, budget: int, seed: int, start: Path | None = None) -> Tuner:
    return Tuner(job.space, objective=job.objective, budget=budget, seed=seed, start=start)


def first_run(name: str, seed: int, folder: Path, data: Path = DATA) -> Path:
    """What tuning the first sensor learned. Beside it, a JSON file lists each trial's setting and loss."""
    if not (path := folder / f"{name}-{seed}.npz").exists():
        tuner = tuner_of(job := JOBS[name](seed, False, data), FIRST_BUDGET, seed)
        while params := tuner.ask():
            tuner.tell(params, job.trial(params))
        write_json(path.with_suffix(".json"), [[t.params, t.loss] for t in tuner.trials if not t.error])
        tuner.result().save(path)
    return path
