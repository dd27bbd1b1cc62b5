"""Flat regions: the four-sided patches that charts are made of."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from isptune.alignment.geometry import Array
from isptune.chart.regions import Outline, box, slices
from isptune.chart.view import View

SIDES = (400, 800, 200, 1600)
"""Patches are sought in the picture shrunk to these sizes. Shrinking removes noise, and small patches too."""
SLOPES = (0.02, 0.01, 0.04, 0.08)
"""A pixel of the shrunken picture is flat if the slope of its logarithm is below this."""
SMALLEST_AREA = 25
MOST_PATCHES = 1500
UNEVEN = 0.2
"""The parts of a flat window lie within this share of its level, in linear light."""
WIDEST_WINDOW = 64
"""More pixels a side would slow each trial, and add little to a mean or a deviation."""


@dataclass(frozen=True)
class Patch:
    centre: Array
    corners: Array
    """4x2: the smallest rectangle around it."""
    side: float
    """The side of a square of its area."""

    @property
    def filled(self) -> float:
        """The share of that rectangle which it covers."""
        return self.side**2 / cv2.contourArea(self.corners.astype(np.float32))

    def window(self, share: float = 0.75, widest: float = WIDEST_WINDOW) -> Outline:
        """An upright square in its middle, `share` as wide as the largest that fits."""
        steps = np.diff(self.corners[:3], axis=0)
        lengths = np.linalg.norm(steps, axis=1)
        half = min(share * lengths.min() * lengths[0] / np.abs(steps[0]).sum(), widest) / 2
        return box(self.centre - half, self.centre + half)


def _patches(flat: Array, factor: int) -> list[Patch]:
    contours, family = cv2.findContours(flat.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return []
    areas, parents = np.array([*map(cv2.contourArea, contours)]), family[0, :, 3]
    largest_holes = np.zeros(len(areas) + 1)
    np.maximum.at(largest_holes, parents.astype(int), areas)
    found = []
    for contour, area, parent, hole in zip(contours, areas, parents, largest_holes[:-1], strict=True):
        if parent < 0 and area >= SMALLEST_AREA and hole < 0.1 * area:
            rectangle = cv2.minAreaRect(contour)
            short, long = sorted(rectangle[1])
            if area > 0.7 * short * long and long < 5 * short:
                moments = cv2.moments(contour)
                points = np.vstack(
                    [np.divide([moments["m10"], moments["m01"]], area), cv2.boxPoints(rectangle)]
                )
                points = (points + 0.5) * factor - 0.5
                found.append(Patch(points[0], points[1:], area**0.5 * factor))
    return sorted(found, key=lambda patch: -patch.side)[:MOST_PATCHES]


def flat_patches(view: View) -> Iterator[list[Patch]]:
    """The patches at one scale and tolerance after another, the likeliest first."""
    for factor in view.reductions(SIDES):
        light = cv2.GaussianBlur(np.maximum.reduce(cv2.split(view.reduced(factor))), (0, 0), 0.8)
        floor = 0.02 * max(float(np.percentile(light[::4, ::4], 95)), 1e-4)
        logarithm = np.log(np.maximum(light, 0) + floor)
        dx, dy = (cv2.Sobel(logarithm, -1, x, 1 - x, scale=1 / 8) for x in (1, 0))
        slope = cv2.magnitude(dx, dy)
        for limit in SLOPES:
            yield _patches(slope < limit, factor)


def is_flat(view: View, shape: Outline, uneven: float = UNEVEN) -> bool:
    """Whether a window holds one colour, apart from noise. A border, a shadow or a glint in it does not."""
    plane = view.plane(slices(shape))
    parts = int(np.clip(min(plane.shape) // 4, 1, 6))
    rows, columns = (side // parts for side in plane.shape)
    cells = plane[: rows * parts, : columns * parts].reshape(parts, rows, parts, columns)
    means = np.nanmean(cells, (1, 3))
    level = max(float(np.median(means)), 0.01)
    # Demosaicing and compression spread noise over several pixels, so it averages out slowly.
    noise = 8 * float(np.median(np.nanstd(cells, (1, 3)))) / (rows * columns) ** 0.5
    return bool(np.abs(means - np.median(means)).max() < uneven * level + noise)
