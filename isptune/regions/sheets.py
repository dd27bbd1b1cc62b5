"""Packing many crops into one image, so that one ISP call renders them all."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from isptune.capture import Placed, Sample, Window

MOST_PIXELS = 4_000_000
MULTIPLE = 16
"""Hardware and video formats often want sides that this divides."""
LEFT_OUT = 0.3
"""This share of the crops is not worth a further call."""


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


def layout(sizes: Sequence[tuple[int, ...]]) -> list[tuple[int, int]]:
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
    corners = layout(sizes)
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


def _collide(first: Placed, second: Placed, margin: int) -> bool:
    assert first.origin and second.origin
    sides = zip(first.origin, first.origin[2:], second.origin, second.origin[2:], strict=False)
    near = all(a < b + length + 2 * margin and b < a + size + 2 * margin for a, size, b, length in sides)
    return near and first.item != second.item


def apart(crops: list[Placed], margin: int) -> Iterator[list[Placed]]:
    """Most of the crops, in groups in which none has its `margin` where one from another frame has."""
    left = [crops[i] for i in np.random.default_rng(0).permutation(len(crops))]
    while len(left) > LEFT_OUT * len(crops):
        group: list[Placed] = []
        for crop in left:
            if not any(_collide(crop, other, margin) for other in group):
                group.append(crop)
        left = [crop for crop in left if crop not in group]
        yield [crop for crop in crops if crop in group]


def in_place(crops: list[Placed]) -> list[Placed]:
    """Crops from frames of one size as regions of one such frame, each where it is in its own.

    Where margins overlap, a pixel comes from the frame of the nearest crop.
    """
    first = crops[0].capture
    image = np.full((*crops[0].frame, *first.image.shape[2:]), first.image.flat[0])
    nearest = np.full(crops[0].frame, 255, np.uint8)
    for crop in crops:
        assert crop.origin and crop.window
        own = crop.capture.image
        corner = np.subtract(crop.origin[:2], crop.window[:2])
        area = Window(*corner, *own.shape[:2]).slices
        rows, columns = (
            np.maximum(start - np.arange(length), np.arange(length) - (start + size - 1)).clip(0, 254)
            for length, start, size in zip(own.shape, crop.window[:2], crop.window[2:], strict=False)
        )
        distance = np.maximum(rows[:, None], columns)
        nearer = distance < nearest[area]
        image[area][nearer], nearest[area][nearer] = own[nearer], distance[nearer]
    capture = replace(first, image=image, path=None)
    return [replace(crop, capture=capture, window=crop.origin) for crop in crops]


def grouped(crops: Iterable[Placed], alike: Callable[[Sample], object]) -> list[list[Placed]]:
    """Crops for which `alike` is equal may share a call. A whole labelled frame stays by itself."""
    groups: dict[object, list[Placed]] = {}
    for crop in crops:
        whole = crop.labels and crop.window is None
        groups.setdefault(crop if whole else (crop.capture.image.ndim, alike(crop)), []).append(crop)
    return list(groups.values())


def sheets(
    crops: Iterable[Placed], margin: int, least: int, alike: Callable[[Sample], object]
) -> Iterator[Placed]:
    """Each group of crops on as few sheets as hold it."""
    for group in grouped(crops, alike):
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
