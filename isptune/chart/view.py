"""A picture or a mosaic as the chart finders see it: in linear light, and never demosaiced."""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from isptune.alignment.geometry import Array
from isptune.bayer import linear, pack, sites
from isptune.capture import Capture, Image
from isptune.chart.regions import Outline, filled
from isptune.color import LINEAR_TO_XYZ, srgb_to_linear, transform

CLIPPED = 0.995
"""A stored value from here up has reached the white level."""


def luminance(image: Image) -> Image:
    """HxW linear luminance of an sRGB or grey image."""
    light = srgb_to_linear(image)
    return light if light.ndim == 2 else transform(light, LINEAR_TO_XYZ[1])


def block_means(image: Array, side: int) -> Image:
    rows, columns = (length // side for length in image.shape[:2])
    whole = image[: rows * side, : columns * side]
    return np.asarray(cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA))


def rgb_of(planes: Array) -> Array:
    """R, Gr, Gb and B on the last axis to R, G and B."""
    return np.stack([planes[..., 0], (planes[..., 1] + planes[..., 2]) / 2, planes[..., 3]], -1)


class View:
    """Positions are [x, y] in the capture's own pixels. A mosaic's colours are not white-balanced."""

    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        self.height, self.width = capture.image.shape[:2]
        self._reduced: dict[int, Image] = {}
        self._smoothed: dict[int, Array] = {}

    @cached_property
    def _planes(self) -> Image:
        """The stored values with their colours on the last axis, which halves a mosaic's size."""
        image, raw = self.capture.image, self.capture.raw
        return pack(image, raw.pattern) if raw else image

    def _light(self, stored: Image) -> Image:
        raw = self.capture.raw
        return linear(Capture(stored, raw)) if raw else srgb_to_linear(stored)

    def _rgb(self, stored: Image) -> Image:
        light = self._light(stored)
        if self.capture.raw:
            return rgb_of(light)
        return light if self.capture.image.ndim == 3 else np.stack([light] * 3, -1)

    def reductions(self, sides: tuple[int, ...]) -> list[int]:
        """The distinct whole factors that shrink the capture to about each of these longer sides."""
        cell = 2 if self.capture.raw else 1
        longer, shorter = max(self.height, self.width), min(self.height, self.width)
        factors = (cell * max(round(longer / cell / side), 1) for side in sides)
        return [factor for factor in dict.fromkeys(factors) if shorter >= 16 * factor]

    def stored(self, factor: int) -> Image:
        """The mean stored values of blocks of `factor` x `factor` pixels."""
        if factor not in self._reduced:
            self._reduced[factor] = block_means(self._planes, factor // 2 if self.capture.raw else factor)
        return self._reduced[factor]

    def reduced(self, factor: int) -> Image:
        """hxwx3. Its pixel x lies at (x + 0.5) * factor - 0.5 in the capture."""
        return self._rgb(self.stored(factor))

    def cells(self, area: tuple[slice, slice], count: int) -> Image:
        """The mean colours of `count` x `count` parts of a box."""
        step = 2 if self.capture.raw else 1
        part = self._planes[tuple(slice(side.start // step, side.stop // step) for side in area)]
        return self._rgb(np.asarray(cv2.resize(part, (count, count), interpolation=cv2.INTER_AREA)))

    def codes(self, factor: int) -> NDArray[np.uint8]:
        """The green of `reduced` as a well-exposed 8-bit picture, for OpenCV's detectors."""
        light = self.reduced(factor)[..., 1]
        white = max(float(np.percentile(light[::4, ::4], 99)), 1e-4)
        return (np.sqrt((light / white).clip(0, 1)) * 255).astype(np.uint8)

    def smoothed(self, factor: int) -> Array:
        """`codes` with less noise, for finding lines."""
        if factor not in self._smoothed:
            self._smoothed[factor] = cv2.GaussianBlur(self.codes(factor), (0, 0), 0.7)
        return self._smoothed[factor]

    def holds(self, points: Array | Outline, inset: int = 0) -> bool:
        at = np.reshape(points, (-1, 2))
        return bool(at.min() >= inset and (at.max(0) < (self.width - inset, self.height - inset)).all())

    def samples(self, shape: Outline) -> Image:
        """The N stored pixels, or a mosaic's N cells of four, inside an outline."""
        area, inside = filled((np.array(shape) // 2).tolist() if self.capture.raw else shape)
        values = self._planes[area]
        return values[inside[: len(values), : values.shape[1]]]

    def color(self, shape: Outline) -> Array:
        return self._rgb(self.samples(shape)).mean(0, float)

    def clipped(self, shape: Outline, share: float = 0.2) -> bool:
        """Whether more than this share of one colour's pixels are at the white level."""
        return bool(np.max((self.samples(shape) >= CLIPPED).mean(0)) > share)

    def plane(self, area: tuple[slice, slice]) -> Image:
        """The luminance of a box. Of a mosaic it is the green pixels, with NaN between them."""
        stored, raw = self.capture.image[area], self.capture.raw
        if not raw:
            return luminance(stored)
        green = self._light(stored)
        for y, x in sites(raw.pattern)[::3]:
            green[(y - area[0].start) % 2 :: 2, (x - area[1].start) % 2 :: 2] = np.nan
        return green
