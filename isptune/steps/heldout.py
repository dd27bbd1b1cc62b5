"""Rendering settings on the held-out samples, and scoring them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, TrialError
from isptune.objectives.base import Metric
from isptune.objectives.objective import metric, metric_class
from isptune.rig.renders import Renders, Request
from isptune.steps.crop import proved_on_frames
from isptune.steps.run import Run

BATCH_PIXELS = 2_000_000
Setting = Callable[[dict[str, float]], Params]
"""The parameters for a shot with these columns. Only a gain table looks at them."""


@dataclass(frozen=True)
class Scored:
    overall: dict[str, float]
    """Each metric over the whole set, and the objective as `loss`."""
    each: dict[str, NDArray[np.float64]]
    """The same for each sample; NaN where it has no score of its own."""


class HeldOut:
    """Works in batches, so that memory does not grow with the set. Every render is kept in a journal."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.store = run.store("test")
        self.renders = Renders(run.journal("heldout", self.store.inputs), self.store)
        job, first = run.job, self.store.entries[0]
        basic = ["psnr", "ssim"] if first["target"] else []
        self.metrics = list(dict.fromkeys([*basic, *job.scored]))
        self.higher_is_better = {name: metric_class(name).higher_is_better for name in self.metrics}
        self.notes: list[str] = []
        """Sentences for the verdict about how the held-out renders were made."""
        self.scorers: dict[str, Metric] = {}
        self.figures: dict[str, dict[str, Any]] = {}
        """By metric and setting, what the report draws. `score` fills in both."""
        self._as_a_set = bool(first["labels"])
        self._batches = list(self._batched())

    def _batched(self) -> Iterator[list[int]]:
        batch: list[int] = []
        pixels = 0
        for _, shot in groupby(range(len(self.store)), lambda i: self.store.entries[i]["capture"]):
            batch += shot
            pixels += self.store.pixels(batch[-1])
            if pixels >= BATCH_PIXELS:
                yield batch
                batch, pixels = [], 0
        if batch:
            yield batch

    def _requests(self, setting: Setting, batch: list[int]) -> list[Request]:
        groups = groupby(batch, lambda i: setting(self.store.entries[i]["columns"]))
        return [Request(params, list(group)) for params, group in groups]

    def _failure(self, name: str, error: TrialError) -> IsptuneError:
        tuned_on = self.run.store("train").pixels(0)
        larger = proved_on_frames(self.run.job.isp) and self.store.pixels(0) > tuned_on
        advice = " (they are whole frames; isp.whole_frames: false crops them)" if larger else ""
        return IsptuneError(f"the ISP fails on the held-out scenes{advice} at the {name} setting: {error}")

    def render(self, settings: dict[str, Setting]) -> None:
        for name, setting in settings.items():
            self.renders.ensure(
                self.run.rig,
                (request for batch in self._batches for request in self._requests(setting, batch)),
                f"held-out scenes, {name}",
                partial(self._failure, name),
            )

    def image(self, setting: Setting, sample: int) -> Image:
        batch = next(batch for batch in self._batches if sample in batch)
        request = next(request for request in self._requests(setting, batch) if sample in request.samples)
        return self.renders.journal.image(self.renders.number(request), request.samples.index(sample))

    def score(self, settings: dict[str, Setting]) -> dict[str, Scored]:
        job = self.run.job
        each: dict[str, dict[str, list[float]]] = {name: {m: [] for m in self.metrics} for name in settings}
        overall: dict[str, dict[str, float]] = {name: {} for name in settings}
        # A metric such as mAP is no mean over samples, so labelled ones are all scored at once.
        for batches in [self._batches] if self._as_a_set else [[batch] for batch in self._batches]:
            samples = [self.store[i] for batch in batches for i in batch]
            self.scorers = scorers = {
                name: metric(name, samples, job.metrics.get(name)) for name in self.metrics
            }
            for name, setting in settings.items():
                requests = [request for batch in batches for request in self._requests(setting, batch)]
                images = [image for request in requests for image in self.renders.images(request)]
                for key, scorer in scorers.items():
                    if name == "default":
                        scorer.set_baseline(images)
                    if name in ("default", "tuned") and (figures := scorer.figures(images)):
                        self.figures.setdefault(key, {})[name] = figures
                    each[name][key].extend(scorer.scores(images))
                    mean = np.nanmean(each[name][key]) if not self._as_a_set else scorer.score(images)
                    overall[name][key] = float(mean)

        def loss(scores: dict[str, float]) -> float:
            return sum(weight * scorers[key].loss(scores[key]) for key, weight in job.objective.items())

        result = {}
        for name, columns in each.items():
            rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
            arrays = {
                key: np.array(values) for key, values in (columns | {"loss": [*map(loss, rows)]}).items()
            }
            result[name] = Scored(overall[name] | {"loss": float(loss(overall[name]))}, arrays)
        return result
