"""How much is left of the qualities that a spec does not mention.

Sharpening meets any limit on MTF50 with halos and noise, and denoising that spares strong edges meets any
limit on noise by smearing grass. So this is a line that competes for margin. It leaves the spec's own lines
15% while it is whole, and less as it falls, so other qualities are given up only as the spec requires.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import cv2
import numpy as np

from isptune.capture import Image, Sample
from isptune.chart.probes import fine_texture
from isptune.chart.view import luminance
from isptune.color import Colors
from isptune.config.base import Section
from isptune.errors import IsptuneError
from isptune.objectives import METRICS
from isptune.objectives.base import Band, Metric, Scores
from isptune.objectives.guards import Guard
from isptune.objectives.regions import Reading, Seen
from isptune.registry import resolve

HARMLESS = {"mtf50": 0.0, "overshoot": 30.0, "snr": 0.005, "color_accuracy": 2.0}
"""Added to a metric's loss before it is compared, so that a change from nothing to little counts little."""
FAINT = 0.005
"""Texture with less contrast than this is invisible."""


def _bands(plane: Colors) -> Colors:
    blurred = [plane, *(cv2.GaussianBlur(plane, (0, 0), sigma) for sigma in (0.8, 1.6, 3.2))]
    return -np.diff(blurred, axis=0).reshape(3, -1)


class _PaintedTexture(Guard):
    """The painted texture's contrast as a share of the default's, at three scales."""

    def summary(self, seen: Seen) -> Colors:
        if not seen.region.get("texture"):
            return np.zeros(3)
        wanted, found = _bands(fine_texture()), _bands(np.log(luminance(seen.box).clip(1e-4), dtype=float))
        return (found * wanted).sum(1) / np.square(wanted).sum(1)

    def compare(self, probes: list[Any], before: Colors, after: Colors) -> Reading:
        return Reading(
            ((after.sum(0) + FAINT) / (np.maximum(before.sum(0), 0) + FAINT)).clip(0, 1).mean(), []
        )


class OthersKeptOptions(Section):
    of: list[Literal["texture", "mtf50", "overshoot", "snr", "color_accuracy"]] = ["texture"]


class OthersKept(Metric):
    """The least share that is kept, of those qualities that the captures can measure. The default keeps 1."""

    Options = OthersKeptOptions
    needs_target = False
    higher_is_better = True
    bounds = (0, 1)
    power = 0.5

    def __init__(self, samples: Sequence[Sample], options: Any) -> None:
        super().__init__(samples, options)
        self._texture = _PaintedTexture(samples, None)
        self._others: dict[str, Metric] = {}
        for name in (name for name in HARMLESS if name in options.of):
            kind = resolve(METRICS[name])
            with suppress(IsptuneError):
                self._others[name] = kind(samples, kind.Options())
        self._before: Scores | None = None

    def _losses(self, images: Sequence[Image]) -> Scores:
        return np.array(
            [each.loss(each.score(images)) + HARMLESS[name] for name, each in self._others.items()]
        )

    def set_baseline(self, images: Sequence[Image]) -> None:
        self._texture.set_baseline(images)
        self._before = self._losses(images)

    def measure(self, images: Sequence[Image]) -> tuple[float, list[Band]]:
        if self._before is None:
            self.set_baseline(images)
        assert self._before is not None
        texture = self._texture.score(images) if "texture" in self.options.of else 1
        kept = np.append(self._before / self._losses(images), texture).clip(0, 1)
        return float(kept.min()), [2 - kept]

    def score(self, images: Sequence[Image]) -> float:
        return self.measure(images)[0]

    def scores(self, images: Sequence[Image]) -> Scores:
        return np.full(len(self.samples), self.score(images))

    def loss(self, score: float) -> float:
        return 1 - 0.08 * score**2 - 0.02 * math.log(max(score, 1e-6))
