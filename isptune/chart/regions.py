"""Regions of a frame in the compact form that `Sample.labels` holds.

`detail` is a list of boxes [left, top, width, height], `wedges` a list of outlines, and `patches` a list of
{"outline": ..., "color": linear sRGB}. An outline is a polygon, as a list of [x, y] in sensor pixels.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from isptune.alignment.geometry import Array
from isptune.bayer import linear, mosaic
from isptune.capture import Capture, Mask

Outline = list[list[int]]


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


def green_level(capture: Capture, shapes: Sequence[Outline]) -> float:
    """The mean of a mosaic's green pixels, from black at 0 to white at 1, averaged over the outlines."""
    assert capture.raw
    image = linear(capture)
    green = (
        mosaic(np.broadcast_to(np.array([0, 1, 0], np.float32), (*image.shape, 3)), capture.raw.pattern) > 0
    )
    return float(np.mean([pixels(image, shape)[pixels(green, shape)].mean() for shape in shapes]))
