"""Noise on mid grey after ISO 15739: as a ratio to the signal, and as the eye sees it."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from skimage.color.colorconv import xyz2luv

from isptune.alignment.geometry import Array
from isptune.capture import Image
from isptune.chart.display import adapt
from isptune.chart.regions import MID_GREY, detrended
from isptune.color import LINEAR_TO_XYZ
from isptune.config.base import Section
from isptune.errors import IsptuneError
from isptune.objectives.regions import Reading, RegionMetric, Seen

CLOSE, FARTHEST = 1.7, 3.0
"""Factors from mid grey. Every close grey counts, and on each side the nearest one that is not too far."""
Y = LINEAR_TO_XYZ[1]
WEIGHTED = np.array([Y, 0.279**0.5 * ((1, 0, 0) - Y), 0.088**0.5 * ((0, 0, 1) - Y)])
"""Y, R - Y and B - Y, scaled so that their variances add up to the noise's."""
BLACK, WHITE = 0.005, 0.98
"""A grey beyond these has been clipped, and has lost its signal as well as its noise."""
HIGHEST = 100
"""The score of a grey with no noise at all."""
TO_OPPONENT = np.array([[0, 1, 0], [1, -1, 0], [0, 0.4, -0.4]]) @ np.linalg.inv(
    adapt(np.eye(3), np.ones(3)).T
)
"""Linear sRGB to brightness, red-green and yellow-blue, by way of XYZ under the equal-energy white."""
WEIGHTS = np.array([1, 0.852, 0.323])
"""Of the deviations in L*, u* and v*."""


class NoiseMetric(RegionMetric):
    """A line is fitted to the scores of the greys around mid grey, against the logarithm of their level."""

    key = "greys"
    linearised = True
    lack = "has no patch near mid grey; capture a ColorChecker, or the page that `isptune chart` writes"
    lost: ClassVar[float]
    """The score of a grey that the ISP has clipped or flattened."""

    def choose(self, regions: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
        ordered = sorted(regions, key=lambda pair: pair[1]["level"])
        darker = [pair for pair in ordered if MID_GREY / FARTHEST < pair[1]["level"] <= MID_GREY]
        brighter = [pair for pair in ordered if MID_GREY < pair[1]["level"] < MID_GREY * FARTHEST]
        close = [pair for pair in ordered if MID_GREY / CLOSE < pair[1]["level"] < MID_GREY * CLOSE]
        return [pair for pair in ordered if pair in darker[-1:] + brighter[:1] + close]

    def set_baseline(self, images: Sequence[Image]) -> None:
        for seen in self.seen(images):
            if not any(BLACK < each.color @ Y < WHITE for each in seen):
                raise IsptuneError(
                    f"{seen[0].sample.name}: the ISP starts by rendering mid grey as black or white, "
                    "which has no noise to measure; check its exposure, and isp.output.bits"
                )

    @abstractmethod
    def noise(self, mean: Array, deviations: Array) -> tuple[float, Array]:
        """The score of one grey, from its linear mean and its HxWx3 noise, and the noise as it counts."""

    def _read_one(self, seen: Seen) -> tuple[float, Array]:
        light = seen.light.astype(float)
        if not BLACK < seen.color @ Y < WHITE or seen.tone.flat_at(seen.region["level"]):
            return self.lost, np.ones_like(light)
        return self.noise(light.mean((0, 1)), detrended(light))

    def read(self, seen: list[Seen]) -> Reading:
        scores, fields = zip(*map(self._read_one, seen), strict=True)
        stops = np.log([each.region["level"] / MID_GREY for each in seen])
        sizes = np.array([field.size for field in fields])
        weights = sizes / sizes.sum()
        centre = weights @ stops
        spread = weights @ np.square(stops - centre)
        slope = weights @ ((stops - centre) * scores) / spread if spread > 0.01 else 0
        noise = np.concatenate([field.reshape(-1, 3) for field in fields])
        score = weights @ scores + slope * (np.clip(0, stops.min(), stops.max()) - centre)
        return Reading(np.clip(score, min(scores), max(scores)), [noise[:, 0], noise[:, 1:].ravel()])


class Snr(NoiseMetric):
    """Decibels."""

    higher_is_better = True
    bounds = (-math.inf, HIGHEST)
    lost = 0.0

    def noise(self, mean: Array, deviations: Array) -> tuple[float, Array]:
        relative = deviations @ WEIGHTED.T / max(mean @ Y, 1e-6)
        return -10 * math.log10(max(np.square(relative).sum(2).mean(), 10 ** (-HIGHEST / 10))), relative

    def loss(self, score: float) -> float:
        return 10 ** (-score / 20)


class Viewing(Section):
    shorthand = "pixels_per_degree"

    pixels_per_degree: float = Field(40, ge=5, le=500)
    """The default is a 96 ppi monitor at 100%, seen from 60 cm."""


def sensitivities(f: Array) -> Array:
    """The eye's response in the three opponent channels, at `f` cycles per degree. Each is 1 at 0."""
    brightness = (46 + 75 * f**0.9) * np.exp(-0.2 * f) / 46
    red_green = (109.1413 * np.exp(-0.0004 * f**3.4244) + 93.5971 * np.exp(-0.0037 * f**2.1677)) / 202.7384
    return np.stack([brightness, red_green, np.exp(-0.1039 * f**1.6487)], -1)


class VisualNoise(NoiseMetric):
    """What the eye's own filtering leaves of the noise, by Annex B of the 2013 edition."""

    Options = Viewing
    lost = 100.0

    def noise(self, mean: Array, deviations: Array) -> tuple[float, Array]:
        rows, columns = deviations.shape[:2]
        f = np.hypot(np.fft.fftfreq(rows)[:, None], np.fft.rfftfreq(columns)) * self.options.pixels_per_degree
        spectrum = np.fft.rfft2(deviations @ TO_OPPONENT.T, axes=(0, 1)) * sensitivities(f)
        seen = mean + np.fft.irfft2(spectrum, (rows, columns), (0, 1)) @ np.linalg.inv(TO_OPPONENT).T
        luv = xyz2luv(np.maximum(seen @ LINEAR_TO_XYZ.T, 1e-9))
        weighted = (luv - luv.mean((0, 1))) * WEIGHTS
        return float(weighted.std((0, 1)).sum()), weighted
