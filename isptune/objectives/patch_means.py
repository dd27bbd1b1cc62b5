"""A ColorChecker is judged by its patches' means, whatever the metric.

Its target is flat, so a metric of pixels would reward any setting that blurs.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from isptune.capture import Image, Sample
from isptune.chart.regions import filled
from isptune.color import linear_to_srgb, srgb_to_linear
from isptune.objectives.bands import sketch
from isptune.objectives.base import Band, Metric, Scores
from isptune.objectives.color_accuracy import CHECKER_MEASUREMENTS
from isptune.objectives.others_kept import OthersKept
from isptune.objectives.regions import RegionMetric

CELL = 16


def _swatches(image: Image, sample: Sample) -> Image:
    """Each patch's mean in linear light as one flat cell. Cyan is left out, as no sRGB target can show it."""
    means = []
    for patch in (patch for patch in sample.labels["patches"] if min(patch["color"]) >= 0):
        area, inside = filled(patch["outline"])
        means.append(linear_to_srgb(srgb_to_linear(image[area][inside]).mean(0, float)))
    return np.array([means], np.float32).repeat(CELL, 0).repeat(CELL, 1)


def for_samples(kind: type[Metric], samples: Sequence[Sample]) -> type[Metric]:
    """`kind`, or for samples labelled `means_only` a wrapper that shows it only their patches' means."""
    if issubclass(kind, RegionMetric | OthersKept) or not all(
        sample.labels.get("means_only") for sample in samples
    ):
        return kind

    class OnMeans(Metric):
        measurements = CHECKER_MEASUREMENTS
        Options, higher_is_better, bounds, power = (
            kind.Options,
            kind.higher_is_better,
            kind.bounds,
            kind.power,
        )

        def __init__(self, samples: Sequence[Sample], options: Any) -> None:
            super().__init__(samples, options)
            flat = [
                replace(sample, target=_swatches(sample.target, sample), mask=None, window=None, labels={})
                for sample in samples
                if sample.target is not None
            ]
            self._inner = kind(flat, options)

        def _flat(self, images: Sequence[Image]) -> list[Image]:
            return [_swatches(*pair) for pair in zip(images, self.samples, strict=True)]

        def scores(self, images: Sequence[Image]) -> Scores:
            return self._inner.scores(self._flat(images))

        def score(self, images: Sequence[Image]) -> float:
            return self._inner.score(self._flat(images))

        def measure(self, images: Sequence[Image]) -> tuple[float, list[Band]]:
            score, bands = self._inner.measure(self._flat(images))
            # Flat cells have nothing in the bands of detail, and one band is learned sooner than several.
            return score, [np.concatenate([sketch(band) for band in bands])] if bands else []

        def loss(self, score: float) -> float:
            return self._inner.loss(score)

    return OnMeans
