"""The image-quality metrics of Tseng and others 2019, measured in a chart's regions. Lower is better."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image
from isptune.chart.regions import Outline, filled, pixels
from isptune.color import luma
from isptune.objectives.bands import split
from isptune.objectives.base import NoOptions
from isptune.objectives.regions import Reading, RegionMetric, Seen
from isptune.objectives.ssim import Ssim

FSIM_TILE, FSIM_TILES = 256, 3
"""FSIM shrinks what is larger than this, and the finest detail with it. So it gets up to 3x3 tiles."""
LEVELS = 255
"""Zipper and moire are given in 8-bit levels."""
MOIRE_THRESHOLD = 2 / LEVELS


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


class MonitorMetric(RegionMetric):
    needs_target = True
    power = 1
    lack = "has no {key!r} regions; they come with the `chart` dataset"


class Detail(MonitorMetric):
    """1 - sqrt(SSIM sqrt(FSIM)) over the random ellipses."""

    key = "detail"
    bounds = (0, 1)

    def read(self, seen: list[Seen]) -> Reading:
        pairs = [(each.image[tile], each.target[tile]) for each in seen for tile in _tiles(each.region)]
        ssim = Ssim([], NoOptions())
        similarities, residuals = zip(*(ssim.compare(*pair, None) for pair in pairs), strict=True)
        features = np.mean([fsim(*pair) for pair in pairs])
        return Reading(1 - np.sqrt(max(np.mean(similarities), 0) * np.sqrt(features)), split(residuals))


def teeth(plane: NDArray[Any]) -> NDArray[Any]:
    """For each inner pixel: by how much the T of its 3x3 square lies above or below the U around it."""
    worst = np.zeros_like(plane[1:-1, 1:-1])
    squares = np.lib.stride_tricks.sliding_window_view(plane, (3, 3)).transpose(2, 3, 0, 1)
    for turns in range(4):
        tooth = np.rot90(np.array([[1, 1, 1], [0, 1, 0], [0, 0, 0]], bool), turns)
        t, u = squares[tooth], squares[~tooth]
        worst = np.maximum(worst, np.maximum(u.min(0) - t.max(0), t.min(0) - u.max(0)))
    return worst


class WedgeMetric(MonitorMetric):
    """The mean, over the wedges, of an artefact that the target does not have."""

    key = "wedges"

    @abstractmethod
    def excess(self, image: Image, target: Image, shape: Outline) -> NDArray[Any]:
        """The artefact at each pixel of one wedge, never negative."""

    def read(self, seen: list[Seen]) -> Reading:
        excess = np.concatenate([self.excess(each.image, each.target, each.region) for each in seen]) * LEVELS
        return Reading(excess.mean(dtype=float), [np.sqrt(excess)])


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
