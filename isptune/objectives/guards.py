"""The limits on colour that a job on charts gets by default, so that it does no harm beyond the chart.

They read the probes of `isptune.chart.probes`. The default setting always meets them.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from isptune.capture import Image, Sample
from isptune.color import LINEAR_TO_XYZ, Colors, linear_to_lab
from isptune.config.base import Section
from isptune.objectives.color_accuracy import differences
from isptune.objectives.regions import Reading, RegionMetric, Seen

GROWTH, UNEXCUSED = 1.5, 1.0
"""A cast that the default has too is excused, but for this chroma. It may grow with a stronger matrix."""
SHADOWS = 0.025
"""Greys above this level are within a ColorChecker's range, where the job's own metrics see them."""


def _shows_ramp(seen: list[Seen]) -> bool:
    """An ISP that reads the original file, or is a live camera, never gets what was painted."""
    ramp = sorted(
        (each for each in seen if each.region["painted"] and each.region["grey"]),
        key=lambda each: each.region["color"] or [2],
    )
    levels = np.array([each.color.mean() for each in ramp]).clip(0) ** 0.5
    return (
        len(ramp) > 1
        and np.ptp(levels) > 0.1
        and np.abs(np.diff(levels)).sum() < 1.1 * (levels[-1] - levels[0])
    )


class Guard(RegionMetric):
    key = "probes"
    lack = "is no capture of a printed chart"

    def __init__(self, samples: Sequence[Sample], options: Any) -> None:
        super().__init__(samples, options)
        self._before: dict[int, Colors] = {}

    def set_baseline(self, images: Sequence[Image]) -> None:
        for shot, seen in zip(list(self.shots), self.seen(images), strict=True):
            painted = _shows_ramp(seen)
            self.shots[shot] = [pair for pair in self.shots[shot] if pair[1]["painted"] == painted]
            self._before |= {id(each.region): self.summary(each) for each in seen}

    def summary(self, seen: Seen) -> Colors:
        """What is compared of one probe."""
        return seen.color

    def readings(self, images: Sequence[Image]) -> list[Reading]:
        if not self._before:
            self.set_baseline(images)
        return super().readings(images)

    def read(self, seen: list[Seen]) -> Reading:
        before = np.array([self._before[id(each.region)] for each in seen])
        return self.compare(
            [each.region for each in seen], before, np.array([self.summary(each) for each in seen])
        )

    @abstractmethod
    def compare(self, probes: list[Any], before: Colors, after: Colors) -> Reading:
        """From the probes' Nx3 summaries at the default setting and at this one."""


def _casts(greys: Colors, middle: int) -> Colors:
    """Nx2: the a* and b* of linear greys, beyond what the white balance of the middle one explains."""
    levels = greys @ LINEAR_TO_XYZ[1]
    balanced = np.outer(levels, greys[middle] / max(levels[middle], 1e-6))
    lab, explained = (linear_to_lab(each)[:, 1:] for each in (greys, balanced))
    # A weaker cast than the balance's is no fault.
    share = np.clip((lab * explained).sum(1) / (np.square(explained).sum(1) + 1e-9), 0, 1)
    return lab - share[:, None] * explained


class GreyCast(Guard):
    """The worst chroma C*ab of greys darker than a chart's, down to black, apart from the white balance."""

    power = 1

    def compare(self, probes: list[Any], before: Colors, after: Colors) -> Reading:
        if not (grey := np.array([probe["grey"] for probe in probes])).any():
            return Reading(0, [np.zeros(1)])
        middle = int(np.abs(before[grey] @ LINEAR_TO_XYZ[1] - 0.25).argmin())
        casts = _casts(after[grey], middle)
        now, then = np.hypot(*casts.T), np.hypot(*_casts(before[grey], middle).T)
        dark = np.array([(probe["color"] or [1])[0] < SHADOWS for probe in probes])[grey]
        counted = dark * np.maximum(now - np.maximum(GROWTH * then - UNEXCUSED, 0), 0)
        return Reading(counted.max(), [(casts * (counted / np.maximum(now, 1e-9))[:, None]).ravel()])


class ColorDriftOptions(Section):
    to_true: bool = False
    """Count only what takes a colour further from its true value, for a job that tunes colour."""


class ColorDrift(Guard):
    """How far the probes have moved from the default's, under a Minkowski norm of 4.

    Colours count by CIEDE2000, and greys by plain distance in CIELAB, as CIEDE2000 forgives a lifted black.
    """

    Options = ColorDriftOptions

    def compare(self, probes: list[Any], before: Colors, after: Colors) -> Reading:
        grey = np.array([[probe["grey"]] for probe in probes])

        def between(linear: Colors, wanted: Colors) -> Colors:
            lab, other = linear_to_lab(linear), linear_to_lab(wanted)
            return np.where(grey, lab - other, differences(lab, other))

        if self.options.to_true:
            true = np.array([probe["color"] or (0.0, 0, 0) for probe in probes])
            residual = between(after, true)
            now, then = (np.linalg.norm(each, axis=1) for each in (residual, between(before, true)))
            # The chart's own patches are for the job's metrics to judge.
            known = np.array([probe["painted"] and probe["color"] is not None for probe in probes])
            residual *= (known * np.maximum(now - then, 0) / np.maximum(now, 1e-9))[:, None]
        else:
            residual = between(after, before)
        return Reading(np.mean(np.square(residual).sum(1) ** 2) ** 0.25, [residual.ravel()])
