"""A ColorChecker is judged by its patches' means, whatever the metric.

Its target is flat, so a metric of pixels would reward any setting that blurs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from isptune.capture import Capture, Image, Sample
from isptune.color import Colors, linear_to_srgb
from isptune.objectives.bands import sketch
from isptune.objectives.base import Band, Metric, Scores
from isptune.objectives.color_accuracy import CHECKER_MEASUREMENTS, ColorAccuracy
from isptune.objectives.regions import RegionMetric, Seen

CELL = 16


def _swatches(seen: list[Seen], colors: list[Colors]) -> Image:
    """A flat cell for each patch's linear colour. Cyan is left out, as no sRGB target can show it."""
    shown = [color for each, color in zip(seen, colors, strict=True) if min(each.region["color"]) >= 0]
    return linear_to_srgb(np.array([shown], np.float32)).repeat(CELL, 0).repeat(CELL, 1)


def for_samples(kind: type[Metric], samples: Sequence[Sample]) -> type[Metric]:
    """`kind`, or on a ColorChecker a wrapper that shows it the patches' means and their true colours."""
    patches = (patch for sample in samples for patch in sample.labels.get("patches", []))
    if issubclass(kind, RegionMetric) or not any("name" in patch for patch in patches):
        return kind

    class OnMeans(Metric):
        measurements, needs_target = CHECKER_MEASUREMENTS, False
        Options, higher_is_better = kind.Options, kind.higher_is_better
        bounds, power = kind.bounds, kind.power

        def __init__(self, samples: Sequence[Sample], options: Any) -> None:
            super().__init__(samples, options)
            self._checker = ColorAccuracy(samples, None)
            shots = self._checker.seen([np.zeros((1, 1), np.float32)] * len(samples))
            targets = (_swatches(seen, [each.region["color"] for each in seen]) for seen in shots)
            self._inner = kind([Sample(Capture(target), target) for target in targets], options)

        def _flat(self, images: Sequence[Image]) -> list[Image]:
            return [_swatches(seen, [each.color for each in seen]) for seen in self._checker.seen(images)]

        def scores(self, images: Sequence[Image]) -> Scores:
            scores = np.full(len(self.samples), np.nan)
            for regions, score in zip(
                self._checker.shots.values(), self._inner.scores(self._flat(images)), strict=True
            ):
                scores[[number for number, _ in regions]] = score
            return scores

        def score(self, images: Sequence[Image]) -> float:
            return self._inner.score(self._flat(images))

        def measure(self, images: Sequence[Image]) -> tuple[float, list[Band]]:
            score, bands = self._inner.measure(self._flat(images))
            # Flat cells have nothing in the bands of detail, and one band is learned sooner than several.
            return score, [np.concatenate([sketch(band) for band in bands])] if bands else []

        def loss(self, score: float) -> float:
            return self._inner.loss(score)

    return OnMeans
