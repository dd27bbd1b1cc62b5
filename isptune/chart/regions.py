"""Regions of a frame in the compact form that `Sample.labels` holds.

An outline is a polygon, as a list of [x, y] in the pixels of the sample's window. The monitor's chart has
`detail`, a list of boxes [left, top, width, height], and `wedges`, a list of outlines. Each of `KINDS` is a
list of {"outline": ...} with these further keys:

- `patches`: `color` in linear sRGB, and on a ColorChecker its `name`.
- `edges`: `line`, the edge's two ends from the outline's top-left corner, and `reach`, the clear pixels on
  each side of it. Its `place` in the frame is `centre`, `midway` or `corners`.
- `greys`: `level`, its reflectance, or where that is not known its linear value at the right exposure.
  On a card it has a `name`, and where a finished picture shows the page it is `printed`.
- `leaves`: `map`, which `isptune.chart.page.leaves_seen` turns into what was printed there.
- `field`: all of a flat field. `flaws`, if it has any, is what dust and flicker multiply each of its
  cells by, or 0 where the lens gives no light. `steps` is true after `isptune.chart.field.with_steps`.

`shot` names the capture that several samples were cut from, and `faults` and `hints` say why it lacks a kind.
`context` lists windows of the rest of the capture, in which a trial is checked for unintended change.
`place` has the window's `origin` in that capture, and the capture's `size` and `orientation`.
`output_size` is the width and height of an ISP's picture of that capture, if it is smaller.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from isptune.alignment.geometry import Array
from isptune.capture import Mask

Outline = list[list[int]]
Region = dict[str, Any]
KINDS = ("patches", "edges", "greys", "leaves", "field")
MID_GREY = 0.18


def box(low: Array | Sequence[float], high: Array | Sequence[float]) -> Outline:
    """The upright rectangle from the pixel nearest to `low` to that nearest to `high`, both [x, y]."""
    (left, top), (right, bottom) = np.rint(np.array([low, high])).astype(int).tolist()
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def around(points: Array | Outline | list[Outline], margin: float = 0) -> Outline:
    """The upright rectangle that holds these points."""
    flat = np.reshape(points, (-1, 2))
    return box(flat.min(0) - margin, flat.max(0) + margin)


def slices(shape: Outline) -> tuple[slice, slice]:
    """The rows and columns of an outline's bounding box."""
    (left, top), _, (right, bottom), _ = around(shape)
    return slice(top, bottom + 1), slice(left, right + 1)


def truest(greys: list[Region]) -> list[Region]:
    """A ColorChecker's greys if there are any, since a printer's are seldom neutral."""
    return [grey for grey in greys if "name" in grey] or greys


def within(point: Array, rectangles: list[Outline]) -> bool:
    return any(((point > shape[0]) & (point < shape[2])).all() for shape in rectangles)


def moved(region: Region, origin: Sequence[int]) -> Region:
    """The region in a window whose top-left pixel is `origin`, [x, y]."""
    return region | {"outline": np.subtract(region["outline"], origin).tolist()}


def upright(points: Array | Outline, place: dict[str, Any]) -> Array:
    """Points of a window, as shares of the width and height of the upright capture."""
    turn = place["orientation"]
    shares = (np.add(points, place["origin"]) + 0.5) / place["size"]
    shares = shares[..., ::-1] if turn >= 5 else shares
    return np.where([turn in (2, 3, 6, 7), turn in (3, 4, 7, 8)], 1 - shares, shares)


def outline(region: Mask) -> Outline | None:
    """The polygon around the largest part of `region`, or None if it is next to empty."""
    contours, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < 2:
        return None
    polygon: Outline = cv2.approxPolyDP(largest, 0.7, closed=True)[:, 0].tolist()
    return polygon


def filled(shape: Outline) -> tuple[tuple[slice, slice], Mask]:
    """An outline's bounding box, and which pixels of the box it covers."""
    corners = np.array(shape, np.int32)
    left, top, width, height = cv2.boundingRect(corners)
    inside = np.zeros((height, width), np.uint8)
    cv2.fillPoly(inside, [corners], 1, offset=(-left, -top))
    return (slice(top, top + height), slice(left, left + width)), inside > 0


def pixels(image: Array, shape: Outline) -> Array:
    area, inside = filled(shape)
    return image[area][inside]


def surface_factors(shape: tuple[int, ...], degree: int) -> tuple[Array, Array]:
    """HxK and WxK: the powers of y and x in each term of a polynomial. Both run from -1 to 1 in a window."""
    powers = np.array([(x, y) for x in range(degree + 1) for y in range(degree + 1 - x)])
    y, x = ((np.arange(side) + 0.5) / side * 2 - 1 for side in shape[:2])
    return y[:, None] ** powers[:, 1], x[:, None] ** powers[:, 0]


def surface(shape: tuple[int, ...], degree: int) -> Array:
    """HxWxK: the terms themselves."""
    rows, columns = surface_factors(shape, degree)
    return rows[:, None] * columns


def detrended(light: Array) -> Array:
    """HxWxC less a quadratic surface, which is uneven lighting and not noise."""
    terms = surface(light.shape, 2)
    return light - terms @ np.linalg.lstsq(np.concatenate(terms), np.concatenate(light))[0]


def inscribed(region: Mask) -> list[int] | None:
    """A large box [left, top, width, height] inside `region`, or None if there is none."""
    step = max(max(cv2.boundingRect(region.view(np.uint8))[2:]) // 150, 1)
    rows, columns = (side // step for side in region.shape)
    cells: Array = region[: rows * step, : columns * step].reshape(rows, step, columns, step).min((1, 3))
    best, largest = None, 0
    heights = np.zeros(columns, int)
    for row in range(rows):
        heights = (heights + 1) * cells[row]
        for height in np.unique(heights[heights > 0]).tolist():
            starts, ends = (
                np.flatnonzero(np.diff(heights >= height, prepend=False, append=False)).reshape(-1, 2).T
            )
            widest = int((ends - starts).argmax())
            left, width = int(starts[widest]), int(ends[widest] - starts[widest])
            if width * height > largest:
                best, largest = [left, row + 1 - height, width, height], width * height
    return best and [value * step for value in best]
