"""The image-quality metrics of Tseng and others 2019, measured in a chart's regions. Lower is better."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from isptune.capture import Image, Sample
from isptune.chart.regions import Outline, filled, pixels
from isptune.color import delta_e76, delta_e2000, linear_to_lab, luma, srgb_to_linear
from isptune.config.base import Section
from isptune.errors import IsptuneError
from isptune.objectives.bands import split
from isptune.objectives.base import Band, Metric, NoOptions, Scores
from isptune.objectives.ssim import Ssim

Measured = tuple[float, list[Band]]
FSIM_TILE, FSIM_TILES = 256, 3
"""FSIM shrinks what is larger than this, and the finest detail with it. So it gets up to 3x3 tiles."""
LEVELS = 255
"""Zipper and moire are given in 8-bit levels."""
MOIRE_THRESHOLD = 2 / LEVELS


def _rgb(image: Image) -> Image:
    return image if image.ndim == 3 else np.dstack([image] * 3)


class RegionMetric(Metric):
    """A metric of the regions that a sample's labels list under `key`; see `isptune.chart.regions`."""

    key: ClassVar[str]
    datasets: ClassVar[str] = "`chart`"

    def __init__(self, samples: Sequence[Sample], options: Any) -> None:
        super().__init__(samples, options)
        for sample in samples:
            if not sample.labels.get(self.key):
                raise IsptuneError(
                    f"{sample.name or 'a sample'} has no {self.key!r} regions; "
                    f"they come with the {self.datasets} dataset"
                )

    @abstractmethod
    def compare(self, image: Image, target: Image, regions: list[Any]) -> Measured:
        """The score of one HxWx3 frame, and its residual."""

    def _compared(self, images: Sequence[Image]) -> list[Measured]:
        return [
            self.compare(_rgb(image), sample.target, sample.labels[self.key])
            for image, sample in zip(images, self.samples, strict=True)
            if sample.target is not None
        ]

    def scores(self, images: Sequence[Image]) -> Scores:
        return np.array([score for score, _ in self._compared(images)])

    def measure(self, images: Sequence[Image]) -> Measured:
        scores, residuals = zip(*self._compared(images), strict=True)
        return float(np.mean(scores)), [np.concatenate(parts) for parts in zip(*residuals, strict=True)]


def fsim(image: Image, target: Image) -> float:
    """Feature similarity (Zhang and others 2011) of two HxWx3 images' brightness."""
    import piq
    import torch

    pair = (
        torch.from_numpy(np.clip(each, 0, 1, dtype=np.float32)).permute(2, 0, 1)[None]
        for each in (image, target)
    )
    return float(piq.fsim(*pair, chromatic=False))


def _tiles(box: list[int]) -> list[tuple[slice, slice]]:
    def spans(start: int, length: int) -> list[slice]:
        size = length if length < 1.5 * FSIM_TILE else FSIM_TILE
        starts = np.linspace(start, start + length - size, min(round(length / size), FSIM_TILES))
        return [slice(int(first), int(first) + size) for first in starts]

    return [(rows, columns) for rows in spans(box[1], box[3]) for columns in spans(box[0], box[2])]


class Detail(RegionMetric):
    """1 - sqrt(SSIM sqrt(FSIM)) over the random ellipses."""

    key = "detail"

    def compare(self, image: Image, target: Image, regions: list[Any]) -> Measured:
        tiles = [tile for box in regions for tile in _tiles(box)]
        ssim = Ssim([], NoOptions())
        similarities, residuals = zip(
            *(ssim.compare(image[tile], target[tile], None) for tile in tiles), strict=True
        )
        features = np.mean([fsim(image[tile], target[tile]) for tile in tiles])
        return float(1 - np.sqrt(max(np.mean(similarities), 0) * np.sqrt(features))), split(residuals)


class ColorAccuracyOptions(Section):
    shorthand = "norm"

    norm: float = Field(4, ge=1, le=32)
    """The Minkowski exponent over the patches. 1 gives their mean."""


class ColorAccuracy(RegionMetric):
    """CIEDE2000 between each patch's mean in linear light and its adapted reference."""

    key = "patches"
    datasets = "`chart` or the `colorchecker`"
    Options = ColorAccuracyOptions
    power = 0.5

    def compare(self, image: Image, target: Image, regions: list[Any]) -> Measured:
        means = [srgb_to_linear(pixels(image, patch["outline"])).mean(0, float) for patch in regions]
        lab, wanted = (
            linear_to_lab(np.array(colors)) for colors in (means, [patch["color"] for patch in regions])
        )
        errors, norm = delta_e2000(lab, wanted), self.options.norm
        residual = (lab - wanted) * (errors / np.maximum(delta_e76(lab, wanted), 1e-9))[:, None]
        return float(np.mean(errors**norm) ** (1 / norm)), [residual.ravel()]


def teeth(plane: NDArray[Any]) -> NDArray[Any]:
    """For each inner pixel: by how much the T of its 3x3 square lies above or below the U around it."""
    worst = np.zeros_like(plane[1:-1, 1:-1])
    squares = np.lib.stride_tricks.sliding_window_view(plane, (3, 3)).transpose(2, 3, 0, 1)
    for turns in range(4):
        tooth = np.rot90(np.array([[1, 1, 1], [0, 1, 0], [0, 0, 0]], bool), turns)
        t, u = squares[tooth], squares[~tooth]
        worst = np.maximum(worst, np.maximum(u.min(0) - t.max(0), t.min(0) - u.max(0)))
    return worst


class WedgeMetric(RegionMetric):
    """The mean, over the wedges, of an artefact that the target does not have."""

    key = "wedges"

    @abstractmethod
    def excess(self, image: Image, target: Image, shape: Outline) -> NDArray[Any]:
        """The artefact at each pixel of one wedge, never negative."""

    def compare(self, image: Image, target: Image, regions: list[Any]) -> Measured:
        excess = np.concatenate([self.excess(image, target, shape) for shape in regions]) * LEVELS
        return float(excess.mean(dtype=float)), [np.sqrt(excess)]


class Zipper(WedgeMetric):
    def excess(self, image: Image, target: Image, shape: Outline) -> NDArray[Any]:
        area, inside = filled(shape)
        found, allowed = (teeth(np.pad(luma(each[area]), 1, "edge")) for each in (image, target))
        return np.maximum(found - allowed, 0)[inside]


class Moire(WedgeMetric):
    """A pixel's L1 distance from the nearest grey, once the wedge's white balance is put right."""

    def excess(self, image: Image, target: Image, shape: Outline) -> NDArray[Any]:
        seen, wanted = pixels(image, shape), pixels(target, shape)
        spreads = [
            np.ptp(each * (each.mean() / np.maximum(each.mean(0), 1e-6)), axis=1) for each in (seen, wanted)
        ]
        return np.maximum(spreads[0] - spreads[1] - MOIRE_THRESHOLD, 0)
