"""Edge-directed demosaicing in the manner of Hamilton and Adams, and false-colour suppression."""

import numpy as np

from isptune.isps.raw.planes import Plane, around, blur, f32, inner, kernel, view
from isptune.isps.raw.registers import Values


@kernel
def _along(mosaic: Plane, width: int, offset: int, detail: np.float32) -> tuple[Plane, Plane]:
    """The missing colour of each pixel's row or column, and how rough the mosaic is in that direction."""
    n = inner(mosaic, width, 2)
    estimate, roughness = np.empty(n, np.float32), np.empty(n, np.float32)
    before, centre, after = around(mosaic, n, offset)
    far_before, _, far_after = around(mosaic, n, 2 * offset)
    for i in range(n):
        curvature = f32(2) * centre[i] - far_before[i] - far_after[i]
        estimate[i] = f32(0.5) * (before[i] + after[i]) + f32(0.25) * detail * curvature
        roughness[i] = abs(before[i] - after[i]) + abs(curvature)
    return estimate, roughness


@kernel
def _green(
    mosaic: Plane, missing: Plane, by_row: Plane, by_column: Plane, rough_row: Plane, rough_column: Plane
) -> Plane:
    """Where `missing` is 1, blend the two estimates in favour of the smoother direction."""
    n = len(rough_row)
    out = np.empty(n, np.float32)
    mosaic, missing = view(mosaic, n, 0), view(missing, n, 0)
    by_row, by_column = view(by_row, n, 0), view(by_column, n, 0)
    for i in range(n):
        row, column = rough_row[i] * rough_row[i], rough_column[i] * rough_column[i]
        estimate = (column * by_row[i] + row * by_column[i]) / (row + column)
        out[i] = mosaic[i] + missing[i] * (estimate - mosaic[i])
    return out


@kernel
def _median3(a: np.float32, b: np.float32, c: np.float32) -> np.float32:
    return max(min(a, b), min(max(a, b), c))


@kernel
def _suppress(color: Plane, green: Plane, width: int, strength: np.float32) -> Plane:
    """Move a colour's difference from green towards the median of its 3x3 neighbourhood's row medians."""
    green = view(green, len(color), 0)
    rows = np.empty(len(color) - 2, np.float32)
    for i in range(len(rows)):
        rows[i] = _median3(color[i] - green[i], color[i + 1] - green[i + 1], color[i + 2] - green[i + 2])
    n = inner(color, width, 1)
    out = np.empty(n, np.float32)
    up, centre, down = around(rows, n, width)
    color, green = view(color, n, 0), view(green, n, 0)
    for i in range(n):
        out[i] = color[i] + strength * (green[i] + _median3(up[i], centre[i], down[i]) - color[i])
    return out


def demosaic(
    mosaic: Plane, red: Plane, blue: Plane, width: int, values: Values
) -> tuple[Plane, Plane, Plane]:
    """R, G and B of a white-balanced mosaic. `red` and `blue` are 1 at those filters. Reaches 5 pixels."""
    detail, flat = f32(values["demosaic_detail"]), values["demosaic_threshold"]
    by_row, rough_row = _along(mosaic, width, 1, detail)
    by_column, rough_column = _along(mosaic, width, width, detail)
    rough_row, rough_column = blur(rough_row, width) + flat, blur(rough_column, width) + flat
    green = _green(mosaic, red + blue, by_row, by_column, rough_row, rough_column)

    # Colour differences vary more slowly than colours, so red and blue borrow green's detail.
    borrowed = values["demosaic_cross"] * green
    difference = 4 * (view(mosaic, len(green), 0) - borrowed)
    colors = []
    for sites in (red, blue):
        color = blur(difference * view(sites, len(green), 0), width)
        color += view(borrowed, len(color), 0)
        colors.append(_suppress(color, green, width, f32(values["false_color"])))
    return colors[0], view(green, len(colors[0]), 0), colors[1]
