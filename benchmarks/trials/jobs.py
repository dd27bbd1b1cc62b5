"""The jobs on which optimisers are compared. One trial is one call on all the tuning crops."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.trials import chain, crops, darktable, ffmpeg, libraw, magick, rawtherapee, sheets, trims
from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.isps.base import Isp
from isptune.isps.raw import RawIsp
from isptune.objectives.objective import Objective
from isptune.space import Space

DATA = Path(__file__).parents[3] / "shared" / "data"

Render = Callable[[Sequence[Sample], Params], list[Image]]


@dataclass(frozen=True)
class Job:
    space: Space
    render: Render
    tuning: list[Sample]
    held_out: list[Sample]
    weights: dict[str, float] = field(default_factory=lambda: {"mse": 1.0})
    options: dict[str, Any] = field(default_factory=dict)
    noise: np.random.Generator | None = None
    """Where given, every trial captures the tuning crops anew."""

    @cached_property
    def objective(self) -> Objective:
        return Objective(self.weights, self.tuning, self.options)

    @cached_property
    def _judge(self) -> Objective:
        return Objective(self.weights, self.held_out, self.options)

    def trial(self, params: Params) -> list[Image]:
        samples = self.tuning
        if self.noise:
            samples = [replace(sample, capture=crops.shoot(sample.target, self.noise)) for sample in samples]
        return self.render(samples, params)

    def loss(self, images: list[Image]) -> float:
        """The objective on a trial's images, without the residuals that only isptune uses."""
        return _loss(self.objective, images)

    def quality(self, params: Params, tuning: bool = False) -> float:
        """The objective on the held-out or tuning crops as -10 log10(loss): for MSE, the PSNR in dB."""
        objective, samples = (self.objective, self.tuning) if tuning else (self._judge, self.held_out)
        return -10 * math.log10(_loss(objective, self.render(samples, params)))


def _loss(objective: Objective, images: list[Image]) -> float:
    metrics = objective.metrics
    return sum(w * metrics[name].loss(metrics[name].score(images)) for name, w in objective.weights.items())


def _each(isp: Isp) -> Render:
    return lambda samples, params: [isp.render(sample.capture, params) for sample in samples]


def _raw(data: Path, seed: int) -> Job:
    return Job(Space(RawIsp.parameters), _each(RawIsp()), *crops.simulated(seed))


def _raw_calibrated(data: Path, seed: int) -> Job:
    """Exposure and metadata are right, so the most sensitive registers start at their best."""
    return Job(Space(RawIsp.parameters), _each(RawIsp()), *crops.simulated(seed, calibrated=True))


def _raw_noisy(data: Path, seed: int) -> Job:
    return replace(_raw(data, seed), noise=np.random.default_rng([2, seed]))


def _raw_150(data: Path, seed: int) -> Job:
    job = _raw(data, seed)
    space = Space({**RawIsp.parameters, **trims.PARAMETERS})
    return replace(
        job, space=space, render=lambda crops, params: trims.trim(job.render(crops, params), params)
    )


def _raw_lpips(data: Path, seed: int) -> Job:
    from benchmarks.alexnet import alexnet_weights

    options = {"lpips": {"net": "alex", "weights": alexnet_weights()}}
    return replace(_raw(data, seed), weights={"lpips": 1.0, "l1": 2.0}, options=options)


def _chain(data: Path, seed: int) -> Job:
    def render(samples: Sequence[Sample], params: Params) -> list[Image]:
        return [chain.denoise(sample.capture.image, params) for sample in samples]

    return Job(Space(chain.PARAMETERS), render, *crops.sidd(data, seed))


def _bm3d(data: Path, seed: int) -> Job:
    from isptune.isps.bm3d import Bm3d

    return Job(Space(Bm3d.parameters), _each(Bm3d()), *crops.sidd(data, seed))


def _raw_real(data: Path, seed: int) -> Job:
    return Job(Space(RawIsp.parameters), _each(RawIsp()), *crops.real_raw(data, seed))


def _third_party(isp: ModuleType, split: Callable[[Path, int], crops.Split], data: Path, seed: int) -> Job:
    return Job(Space(isp.PARAMETERS), partial(sheets.render, isp.develop), *split(data, seed))


JOBS = {
    "libraw": partial(_third_party, libraw, crops.camera_jpeg),
    "darktable": partial(_third_party, darktable, crops.camera_jpeg),
    "magick": partial(_third_party, magick, crops.developed_jpeg),
    "ffmpeg": partial(_third_party, ffmpeg, crops.sidd),
    "chain": _chain,
    "bm3d": _bm3d,
    "raw-real": _raw_real,
    "rawtherapee": partial(_third_party, rawtherapee, lambda data, seed: crops.simulated(seed)),
    "raw": _raw,
    "raw-calibrated": _raw_calibrated,
    "raw-noisy": _raw_noisy,
    "raw-150": _raw_150,
    "raw-lpips": _raw_lpips,
}


def load(name: str, seed: int, data: Path = DATA) -> Job:
    return JOBS[name](data, seed)
