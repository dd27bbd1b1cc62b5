"""Residuals in the small form that the kernel proxy keeps of each trial."""

from collections.abc import Iterable
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image
from isptune.objectives.base import Band

SKETCH = 4096
"""Numbers kept of each band. Distances between trials come out within sqrt(2 / SKETCH), about 2%."""
PARTS = 8
"""A band lists the samples in order, so its consecutive parts can stand for scenes in a cross-validation."""
OPPONENT = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype(np.float32)
BLOCKS = (2, 2, 4)
"""The shrinking from each scale to the next."""
BANDS = ((0, 1, 2, 3), (4, 4, 5, 6), (4, 4, 5, 7))
"""The band of each channel's scales, finest first."""


def opponent(rgb: Image) -> Image:
    """Rotate HxWx3 so that the first channel is brightness. Lengths are kept; grey passes through."""
    return rgb if rgb.ndim == 2 else np.asarray(cv2.transform(rgb, OPPONENT), dtype=np.float32)


def _scales(plane: Image) -> list[Band]:
    """Detail at each scale, then the block means. The parts are orthogonal, so their energies add up."""
    size = int(np.prod(BLOCKS))
    rest = cv2.copyMakeBorder(plane, 0, -len(plane) % size, 0, -plane.shape[1] % size, cv2.BORDER_CONSTANT)
    parts = []
    for block in BLOCKS:
        means = cv2.resize(rest, None, fx=1 / block, fy=1 / block, interpolation=cv2.INTER_AREA)
        parts.append(rest - cv2.resize(means, None, fx=block, fy=block, interpolation=cv2.INTER_NEAREST))
        rest = means * block
    return [np.asarray(part, dtype=np.float32).ravel() for part in (*parts, rest)]


def split(residuals: Iterable[Image]) -> list[Band]:
    """Brightness and colour at several scales, from HxW or HxWx3 residuals with brightness first.

    Colour registers act on coarse bands and denoising on fine ones, so each band has fewer to tell apart.
    """
    bands: dict[int, list[Band]] = {}
    for residual in residuals:
        for channel, plane in enumerate(cv2.split(residual)):
            for scale, part in enumerate(_scales(np.asarray(plane, dtype=np.float32))):
                bands.setdefault(BANDS[channel][scale], []).append(part)
    return [np.concatenate(parts) for parts in bands.values()]


@lru_cache(maxsize=32)
def _signs(size: int) -> NDArray[np.int8]:
    return np.random.default_rng(size).integers(0, 2, size, dtype=np.int8) * np.int8(2) - np.int8(1)


def sketch(band: Band) -> Band:
    """At most SKETCH numbers with the band's exact length, and nearly its distances to other trials.

    The same holds for each of its PARTS.
    """
    if band.size <= SKETCH:
        return band.astype(np.float64)
    parts = np.pad(band * _signs(band.size), (0, -band.size % PARTS)).reshape(PARTS, -1)
    width = SKETCH // PARTS
    rows = np.pad(parts, ((0, 0), (0, -parts.shape[1] % width))).reshape(PARTS, -1, width)
    folded = rows.sum(axis=1).astype(np.float64)
    exact, now = (np.square(one).sum(axis=1, keepdims=True) for one in (parts, folded))
    return np.asarray(folded * np.sqrt(exact / np.where(now, now, 1))).ravel()
