"""Every metric's score on every picture, for each setting and take."""

import math
from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image, Sample, Window
from isptune.evaluation.heldout import Batch, HeldOut, Settings
from isptune.objectives import METRICS
from isptune.objectives.base import Metric, NoRegions
from isptune.objectives.goal import Goal
from isptune.objectives.objective import metric, metric_class
from isptune.regions.cut import PIXELWISE

Table = NDArray[np.float64]
"""Takes x pictures. NaN where a picture has no score."""
WHOLE = "whole"
"""The part of a picture that is reported. A chart's halves are the others."""
STRIP = 4_000_000
"""A larger frame's pixels are compared in strips of this many, to save memory."""


def _strips(sample: Sample) -> list[Window | None]:
    if sample.target is None or sample.labels or math.prod(sample.target.shape[:2]) <= STRIP:
        return [None]
    height, width = sample.target.shape[:2]
    rows = np.array_split(np.arange(height), -(-height * width // STRIP))
    strips = [Window(int(each[0]), 0, len(each), width) for each in rows]
    return [strip for strip in strips if sample.mask is None or sample.mask[strip.slices].any()]


def _part(array: Any, strip: Window | None) -> Any:
    return array if strip is None or array is None else array[strip.slices]


def _pooled(name: str, scores: NDArray[np.float64], weights: NDArray[np.float64]) -> float:
    """A picture's score from those of its parts. A mean of PSNRs would favour the flat parts."""
    known = np.isfinite(scores)
    if known.sum() < 2:
        return float(scores[known][0]) if known.any() else np.nan
    if name == "psnr":
        return float(-10 * np.log10(np.average(10 ** (scores[known] / -10), weights=weights[known])))
    return float(np.average(scores[known], weights=weights[known]))


class _Scorer:
    """One metric on some samples, each with the number of its picture and the sample that was rendered."""

    def __init__(self, name: str, options: Any, samples: Sequence[tuple[int, Sample, Sample]]) -> None:
        split = _strips if name in PIXELWISE else lambda _: [None]
        self._parts = [(rendered, strip) for _, sample, rendered in samples for strip in split(sample)]
        own = [
            replace(sample, target=_part(sample.target, strip), mask=_part(sample.mask, strip))
            for _, sample, _ in samples
            for strip in split(sample)
        ]
        self._pictures = np.array([number for number, sample, _ in samples for _ in split(sample)])
        self._name, self.metric = name, metric(name, own, options)
        self.is_of_a_set = name not in PIXELWISE and _of_a_set(type(self.metric))
        self._weights = np.array([_scored_pixels(sample) for sample in own], float)

    def images(self, rendered: Mapping[Sample, Image]) -> list[Image]:
        return [_part(rendered[sample], strip) for sample, strip in self._parts]

    def by_picture(self, images: list[Image]) -> dict[int, float]:
        scores = np.asarray(self.metric.scores(images), float)
        each = ((number, self._pictures == number) for number in np.unique(self._pictures).tolist())
        return {number: _pooled(self._name, scores[own], self._weights[own]) for number, own in each}


def _of_a_set(kind: type[Metric]) -> bool:
    return kind.score is not Metric.score


def _scored_pixels(sample: Sample) -> int:
    if sample.target is None:
        return 1
    return math.prod(sample.target.shape[:2]) if sample.mask is None else int(sample.mask.sum())


class Scores:
    """Filled in batch by batch."""

    def __init__(self, held: HeldOut, settings: Settings, goal: Goal) -> None:
        self._settings, self._goal, first = settings, goal, held.listed[0]
        self.baseline = next(iter(settings))
        """The setting that the others are compared with."""
        self._names = list(dict.fromkeys([*["psnr", "ssim"] * first.has_target, *goal.scored]))
        own = (metric_class(name) for name in self._names if name not in METRICS)
        labelled = bool(first.labels) and "shot" not in first.labels
        self.as_a_set = labelled or any(map(_of_a_set, own))
        """A metric such as mAP is no mean over pictures, so those that may have one are scored at once."""
        shape = len(held.takes(settings)), len(held.listed)
        self.tables: dict[tuple[str, str, str], Table] = defaultdict(lambda: np.full(shape, np.nan))
        """By setting, metric and part."""
        self.of_the_set: dict[tuple[str, str], list[float]] = defaultdict(list)
        """By setting and metric, for each take."""
        self.figures: dict[str, dict[str, Any]] = defaultdict(dict)
        """By setting and metric, what the report draws."""
        self.losses: dict[str, Any] = {}
        """For each metric that could be measured, what turns its score into a loss."""

    def _scorers(self, numbers: Sequence[int], batch: Batch) -> dict[tuple[str, str], _Scorer]:
        parts: dict[str, list[tuple[int, Sample, Sample]]] = defaultdict(list)
        for number, picture in zip(numbers, batch.pictures, strict=True):
            parts[WHOLE] += [(number, sample, sample) for sample in picture.scored]
            for part, half in picture.halves.items():
                parts[part].append((number, half, picture.scored[0]))
        scorers = {}
        for name, (part, samples) in product(self._names, parts.items()):
            with suppress(NoRegions):
                if part == WHOLE or name in self._goal.limits:
                    scorers[name, part] = _Scorer(name, self._goal.metrics.get(name), samples)
        return scorers

    def add(self, numbers: Sequence[int], batch: Batch) -> None:
        scorers = self._scorers(numbers, batch)
        for (setting, at), take in product(self._settings.items(), range(len(batch.takes))):
            rendered = ChainMap(*(batch.images(number, at, take) for number in range(len(numbers))))
            for (name, part), scorer in scorers.items():
                images = scorer.images(rendered)
                if setting == self.baseline and not take:
                    scorer.metric.set_baseline(images)
                for number, score in scorer.by_picture(images).items():
                    self.tables[setting, name, part][take, number] = score
                if part == WHOLE and self.as_a_set and scorer.is_of_a_set:
                    self.of_the_set[setting, name].append(scorer.metric.score(images))
                if part == WHOLE and not take and (figures := scorer.metric.figures(images)):
                    self.figures[setting][name] = self.figures[setting].get(name, []) + figures
        self.losses |= {name: scorer.metric.loss for (name, _), scorer in scorers.items()}

    @property
    def names(self) -> list[str]:
        return [name for name in self._names if name in self.losses]

    def over(self, setting: str, name: str, numbers: Sequence[int], all_of_them: bool) -> NDArray[np.float64]:
        """A metric over some pictures, for each take."""
        if all_of_them and (setting, name) in self.of_the_set:
            return np.array(self.of_the_set[setting, name])
        table = self.tables[setting, name, WHOLE][:, list(numbers)]
        return np.ma.masked_invalid(table).mean(axis=1).filled(np.nan)
