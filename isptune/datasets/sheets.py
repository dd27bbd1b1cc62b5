"""Packing many crops side by side into one image, so that one ISP call renders them all."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from isptune.capture import Sample, Window
from isptune.datasets.regions import Placed

MOST_PIXELS = 4_000_000
MULTIPLE = 16
"""Hardware and video formats often want sides that this divides."""


def _cell(crop: Placed, margin: int) -> Placed:
    """The crop with even sides and `margin` pixels all round. Mirroring keeps the Bayer phase."""
    image = crop.capture.image
    window = crop.window or Window(0, 0, *image.shape[:2])
    pads = []
    for length, start, size in zip(image.shape, window[:2], window[2:], strict=False):
        before = (max(margin - start, 0) + 1) // 2 * 2
        after = max(margin - (length - start - size), 0)
        pads.append((before, after + (length + after) % 2))
    image = np.pad(image, pads + [(0, 0)] * (image.ndim - 2), "reflect")
    moved = window._replace(top=window.top + pads[0][0], left=window.left + pads[1][0])
    return replace(crop, capture=replace(crop.capture, image=image), window=moved)


def _layout(sizes: list[tuple[int, ...]]) -> list[tuple[int, int]]:
    """Each cell's top and left, in rows that make roughly a square."""
    widest = max(width for _, width in sizes)
    limit = math.ceil(math.sqrt(sum(map(math.prod, sizes))) / widest) * widest
    corners, top, left, bottom = [], 0, 0, 0
    for height, width in sizes:
        if left + width > limit:
            top, left = bottom, 0
        corners.append((top, left))
        left, bottom = left + width, max(bottom, top + height)
    return corners


def sheet(crops: list[Placed], margin: int, least: int) -> list[Placed]:
    """The crops as regions of one capture, whose sides are at least `least` pixels."""
    if len(crops) == 1 and crops[0].window is None:
        return crops
    cells = [_cell(crop, margin) for crop in crops]
    first = cells[0].capture
    sizes = [cell.capture.image.shape[:2] for cell in cells]
    corners = _layout(sizes)
    height, width = -(-np.maximum(np.add(corners, sizes).max(0), least) // MULTIPLE) * MULTIPLE
    image = np.full((height, width, *first.image.shape[2:]), first.image.flat[0])
    capture = replace(first, image=image, path=None)
    packed = []
    for cell, (top, left), size in zip(cells, corners, sizes, strict=True):
        assert cell.window
        image[Window(top, left, *size).slices] = cell.capture.image
        window = cell.window._replace(top=top + cell.window.top, left=left + cell.window.left)
        packed.append(replace(cell, capture=capture, window=window))
    return packed


def sheets(
    crops: Iterable[Placed], margin: int, least: int, alike: Callable[[Sample], object]
) -> Iterator[Placed]:
    """Crops for which `alike` is equal share a sheet. A whole labelled frame stays by itself."""
    groups: dict[object, list[Placed]] = {}
    for crop in crops:
        whole = crop.labels and crop.window is None
        groups.setdefault(crop if whole else (crop.capture.image.ndim, alike(crop)), []).append(crop)
    for group in groups.values():
        waiting: list[Placed] = []
        pixels = 0
        for crop in group:
            size = math.prod(crop.capture.image.shape[:2])
            if waiting and pixels + size > MOST_PIXELS:
                yield from sheet(waiting, margin, least)
                waiting, pixels = [], 0
            waiting.append(crop)
            pixels += size
        yield from sheet(waiting, margin, least)
