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
def _towards_median(plane: Plane, width: int, strength: np.float32) -> Plane:
    """Move each pixel towards the median of its 3x3 neighbourhood's row medians."""
    rows = np.empty(len(plane) - 2, np.float32)
    left, centre, right = around(plane, len(rows), 1)
    for i in range(len(rows)):
        rows[i] = _median3(left[i], centre[i], right[i])
    out = np.empty(inner(plane, width, 1), np.float32)
    up, level, down = around(rows, len(out), width)
    centre = view(plane, len(out), 0)
    for i in range(len(out)):
        out[i] = centre[i] + strength * (_median3(up[i], level[i], down[i]) - centre[i])
    return out


def _suppress_false_color(
    green: Plane, differences: list[Plane], sites: tuple[Plane, Plane], width: int, strength: float
) -> tuple[Plane, Plane, Plane]:
    """Median-filter R - G and B - G, and rebuild each pixel around the colour that was measured there."""
    smooth = [_towards_median(difference, width, f32(strength)) for difference in differences]
    n = len(smooth[0])
    green = view(green, n, 0)
    for before, after, measured in zip(differences, smooth, sites, strict=True):
        green = green + view(measured, n, 0) * (view(before, n, 0) - after)
    return green + smooth[0], green, green + smooth[1]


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
    cross, n = values["demosaic_cross"], len(green)
    rest = 4 * (view(mosaic, n, 0) - cross * green)
    unborrowed = (1 - cross) * view(green, inner(green, width, 1), 0)
    differences = [blur(rest * view(sites, n, 0), width) - unborrowed for sites in (red, blue)]
    return _suppress_false_color(green, differences, (red, blue), width, values["false_color"])
