"""The places in a frame where crops may be taken."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

import numpy as np

from isptune.capture import Sample, Window

TRUSTED = 0.8
"""A region is preferred if its mask keeps at least this share."""
T = TypeVar("T")


@dataclass(frozen=True)
class Geometry:
    size: int
    margin: int
    """Context around a region that the ISP gets but that is not scored."""
    border: int
    """What the ISP trims from each side."""


def some(things: Sequence[T], count: int) -> list[T]:
    """At most `count`, in their order, drawn at random but the same each time."""
    return [things[i] for i in sorted(np.random.default_rng(0).permutation(len(things))[:count])]


def _spans(length: int, geometry: Geometry) -> list[tuple[int, int]]:
    """Start and length of each tile on an axis. Starts are even, which keeps the Bayer phase."""
    size, margin = geometry.size // 2 * 2, geometry.margin
    if length <= size + 2 * margin:
        return [(geometry.border, length - 2 * geometry.border)]
    count = (length - 2 * margin) // size
    first = (length - count * size) // 4 * 2
    return [(first + i * size, size) for i in range(count)]


def _trusted(sample: Sample, windows: list[Window]) -> list[Window]:
    if sample.mask is None:
        return windows
    kept = np.array([np.mean(sample.region(window).mask) for window in windows])  # type: ignore[arg-type]
    return [w for w, share in zip(windows, kept, strict=True) if share > TRUSTED * kept.max()]


def tiles(sample: Sample, geometry: Geometry, most: int | None = None) -> list[Window | None]:
    """Regions that do not overlap and are worth scoring, up to `most`. None stands for the whole frame."""
    shape = sample.capture.image.shape[:2]
    if sample.labels:
        return [None]
    scored = replace(geometry, size=round(geometry.size / sample.scale))
    windows = [
        Window(top, left, height, width)
        for (top, height), (left, width) in product(*(_spans(length, scored) for length in shape))
    ]
    trusted = some(_trusted(sample, windows), most or len(windows))
    return [None if window[2:] == shape else window for window in trusted]


def parts(sample: Sample, tiles: list[Window], size: int, count: int) -> list[Window]:
    """About `count` small crops, as many from each tile."""
    geometry, found = Geometry(round(size / sample.scale), 0, 0), []
    for tile in tiles:
        places = product(*(_spans(length, geometry) for length in tile[2:]))
        windows = [Window(tile.top + y, tile.left + x, height, width) for (y, height), (x, width) in places]
        found += some(_trusted(sample, windows), -(-count // len(tiles)))
    return found
