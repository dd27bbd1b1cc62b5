"""The pictures that an objective asks for, pixel by pixel: its targets, and flat fields made even."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image, Sample
from isptune.chart.field import CELLS, STEPS
from isptune.chart.regions import slices
from isptune.color import LINEAR_TO_XYZ
from isptune.objectives.objective import Objective

Array = NDArray[np.float64]
PIXELS = 400_000
"""About so many are looked at, in all the pictures together."""
GAMMA = 2.2


def _size(sample: Sample) -> tuple[int, ...]:
    if sample.target is not None:
        return sample.target.shape[:2]
    return sample.window[2:] if sample.window else sample.capture.image.shape[:2]


def _evenness(sample: Sample) -> Image:
    """What dust and flicker multiply a corrected flat field's values by; 0 where it cannot be read."""
    field, evenness = sample.labels["field"][0], np.zeros(_size(sample), np.float32)
    flaws = np.array(field.get("flaws", np.ones((CELLS, CELLS))), np.float32)
    for row, column in STEPS if field.get("steps") else ():
        flaws[row - 1 : row + 2, column - 1 : column + 2] = 0
    box = evenness[slices(field["outline"])]
    box[:] = cv2.resize(flaws ** (1 / GAMMA), box.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return evenness


class Wanted:
    """Its pictures are HxWx3, with every few pixels of each sample that has a target or is a flat field."""

    def __init__(self, objective: Objective) -> None:
        # A few patches say nothing about the brightnesses and places between them.
        pixelwise = any(not objective.metrics[name].measurements for name in objective.weights)
        self.samples = {
            number: sample
            for number, sample in enumerate(objective.samples)
            if "field" in sample.labels or (pixelwise and sample.target is not None)
        }

    @cached_property
    def _stride(self) -> int:
        return math.ceil(math.sqrt(sum(math.prod(_size(s)) for s in self.samples.values()) / PIXELS))

    def _thinned(self, image: NDArray[Any]) -> Array:
        return np.atleast_3d(image[:: self._stride, :: self._stride]) * np.ones(3, np.float32)

    def pictures(self, images: Sequence[Image]) -> list[Array]:
        """Of one trial's images."""
        return [self._thinned(images[number]) for number in self.samples]

    @cached_property
    def _shapes(self) -> list[Array]:
        """Each target, or a flat field's picture at a level of 1."""
        return [self._thinned(_evenness(s) if s.target is None else s.target) for s in self.samples.values()]

    @cached_property
    def trust(self) -> list[Array]:
        """The weight of each pixel and channel. A flat field's channels count as they do in its luminance."""
        weights = []
        for sample, shape in zip(self.samples.values(), self._shapes, strict=True):
            own = (shape > 0) * LINEAR_TO_XYZ[1] if sample.target is None else np.ones(shape.shape)
            weights.append(own if sample.mask is None else own * self._thinned(sample.mask))
        return weights

    def unevenness(self, pictures: Sequence[Array]) -> float:
        """The flat fields' largest RMS deviation, as a share of their level. 0 if there are none."""
        fields = zip(pictures, self(pictures)[1], strict=True)
        ratios = (picture[even > 0] / even[even > 0] for picture, even in fields if even.any())
        return max((float(ratio.std()) for ratio in ratios), default=0)

    def __call__(self, pictures: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """What these pictures should be; and the same with 0 for the targets, whose level is not free.

        A flat field keeps the colour of its middle.
        """
        wanted, free = [], []
        for sample, shape, picture in zip(self.samples.values(), self._shapes, pictures, strict=True):
            if sample.target is None:
                middle = tuple(slice(4 * side // 9, 5 * side // 9 + 1) for side in shape.shape[:2])
                shape = shape * (picture * (shape > 0))[middle].sum((0, 1)) / shape[middle].sum((0, 1))
            wanted.append(shape)
            free.append(shape * (sample.target is None))
        return wanted, free
