"""A picture as a table of small blocks, with what the eye notices in each: colour, detail and clipping.

These are statistics and not pixels, so a second capture with fresh noise gives nearly the same table.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from isptune.alignment.geometry import Array
from isptune.capture import Image, Sample
from isptune.color import RGB_TO_YCBCR

SIDE, MOST_BLOCKS = 8, 30_000
"""A large frame gets larger blocks. Its detail is still measured on all its pixels."""
STRIP = 512
LAB_LIKE = (RGB_TO_YCBCR * [[100], [170], [170]]).astype(np.float32)
"""Luma and chroma in about CIELAB's units."""
BLACK, WHITE = 0.01, 0.99


def grid(image: Array) -> tuple[int, int]:
    """The columns and rows of blocks."""
    height, width = image.shape[:2]
    side = SIDE * math.ceil(math.sqrt(height * width / MOST_BLOCKS) / SIDE)
    return max(width // side, 1), max(height // side, 1)


def means(plane: Array, size: tuple[int, int]) -> Array:
    return cv2.resize(plane, size, interpolation=cv2.INTER_AREA).reshape(*size[::-1], -1)


def _strip(image: Image, size: tuple[int, int]) -> Array:
    rgb = np.fmin(
        np.fmax(np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], 3)), 0),
        1,
        dtype=np.float32,
        order="C",
    )
    ycc = cv2.transform(rgb, LAB_LIKE)
    smooth = cv2.GaussianBlur(ycc, (5, 5), 0)
    half = np.ascontiguousarray(smooth[::2, ::2])
    bands = ycc - smooth, half - cv2.GaussianBlur(half, (9, 9), 1.5)
    black = cv2.inRange(ycc, (0, -99, -99), (100 * BLACK, 99, 99))
    lost = black, 255 - cv2.inRange(rgb, (0, 0, 0), (WHITE, WHITE, WHITE))
    energies = (means(np.square(band, out=band), size) for band in bands)
    spots = cv2.resize(smooth, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_NEAREST)[..., 0] / 100
    four = (spots[y::2, x::2] for y in (0, 1) for x in (0, 1))
    return np.dstack([means(rgb, size), *energies, *(means(share, size) / 255 for share in lost), *four])


def _table(image: Image) -> Array:
    columns, rows = grid(image)
    strips = np.array_split(np.arange(rows), min(math.ceil(len(image) / STRIP), rows))
    tops = np.arange(rows + 1) * len(image) // rows
    table = np.vstack([_strip(image[tops[s[0]] : tops[s[-1] + 1]], (columns, len(s))) for s in strips])
    color, bands, lost, spots = np.dsplit(table, [3, 9, 11])
    detail = np.dstack([bands[..., 0], bands[..., 3], bands[..., 1:3].sum(2), bands[..., 4:].sum(2)])
    detail = cv2.blur(detail, (3, 3)).clip(0)  # One block has too few pixels for a variance.
    beside = (cv2.blur(detail, (3, 3)) - detail).clip(0)
    parts = color, detail, beside, lost, cv2.blur(lost.sum(2), (5, 5)), spots
    return np.dstack(parts).reshape(rows * columns, -1)


@dataclass(frozen=True)
class Blocks:
    """One row for each block."""

    color: Array
    """The mean sRGB."""
    detail: Array
    """The variance of fine luma, coarse luma, fine chroma and coarse chroma, noise included."""
    beside: Array
    """How much more of each there is around the block, as beside an edge."""
    lost: Array
    """The shares of pixels that are black, and that have a channel at white."""
    lost_around: Array
    spots: Array
    """The luma at four points."""

    @classmethod
    def of(cls, images: Sequence[Image]) -> Self:
        return cls(*np.hsplit(np.vstack([*map(_table, images)]).astype(float), [3, 7, 11, 13, 14]))

    @cached_property
    def level(self) -> Array:
        return self.color @ RGB_TO_YCBCR[0]

    @cached_property
    def flat(self) -> list[Array]:
        """The blocks that hold little but noise, in groups from dark to bright."""
        structure, usable = self.detail[:, 1], (self.lost.sum(1) < 0.2)
        if not usable.any():
            return [np.arange(len(structure))]
        usable &= structure <= 5 * np.quantile(structure[usable], 0.02)
        tones = (8 * self.level).astype(int)
        groups = (np.flatnonzero(usable & (tones == tone)) for tone in np.unique(tones[usable]))
        return [group[structure[group] <= np.median(structure[group])] for group in groups]

    def noise(self, reference: "Blocks") -> Array:
        """The part of `detail` that is noise, judged where `reference` is flat and as bright."""
        levels = [reference.level[group].mean() for group in reference.flat]
        floors = np.array([np.median(self.detail[group], 0) for group in reference.flat])
        return np.column_stack([np.interp(reference.level, levels, floor) for floor in floors.T])


def places(image: Image, sample: Sample) -> Array:
    """Each block's x and y in its frame, from -1 to 1. A crop that does not know its place is a frame."""
    size, (columns, rows) = image.shape[1::-1], grid(image)
    place = sample.labels.get("place", {"origin": (0, 0), "size": size})
    centres = (np.indices((rows, columns))[::-1].reshape(2, -1).T + 0.5) / (columns, rows) * size
    return 2 * (centres + place["origin"]) / place["size"] - 1
