"""Boxes, as Nx4 arrays of left, top, width and height in pixels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float64]
Indices = NDArray[np.intp]


class Detections(NamedTuple):
    boxes: Boxes
    classes: Indices
    confidences: NDArray[np.float64]


def as_boxes(values: Any) -> Boxes:
    return np.array(values, dtype=np.float64).reshape(-1, 4)


def intersections(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """The NxM shared areas."""
    a, b = first[:, None], second[None]
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return sides.clip(0).prod(-1)


def overlaps(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """The NxM intersections over unions."""
    shared = intersections(first, second)
    return shared / np.maximum(first[:, None, 2:].prod(-1) + second[:, 2:].prod(-1) - shared, 1e-12)


def assign(worth: NDArray[Any]) -> tuple[Indices, Indices]:
    """The rows and columns of the one-to-one pairs of most worth. A pair of no worth is left out."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(worth, maximize=True)
    kept = worth[rows, columns] > 0
    return rows[kept], columns[kept]
