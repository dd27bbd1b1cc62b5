"""Grey patches on anyone's chart: flat four-sided patches of one tint, at several levels."""

from collections.abc import Iterable

import numpy as np

from isptune.chart.edges import Edge
from isptune.chart.flats import WIDEST_WINDOW, Patch, is_flat
from isptune.chart.regions import Outline, within
from isptune.chart.view import View

SMALLEST_SIDE = 20
TINT = 0.15
"""Greys agree within this in the logarithms of red / green and of blue / green."""
CAST = 0.7
"""In a finished picture they are also this near to neutral."""
FEWEST_LEVELS, LEAST_RANGE = 4, 3.0


def _steps(view: View, patches: list[Patch]) -> list[Outline]:
    """The largest set of patches of one size and tint, if their levels make a scale."""
    windows = [(patch.window(0.75, WIDEST_WINDOW), patch.side) for patch in patches]
    windows = [(shape, side) for shape, side in windows if view.holds(shape) and not view.clipped(shape)]
    if len(windows) < FEWEST_LEVELS:
        return []
    colors = np.log(np.array([view.color(shape) for shape, _ in windows]).clip(1e-3))
    tints, sizes = colors[:, ::2] - colors[:, 1:2], np.log([side for _, side in windows])
    alike = (np.abs(tints[:, None] - tints).max(2) < TINT) & (np.abs(sizes[:, None] - sizes) < 0.4)
    if not view.capture.raw:
        alike &= np.abs(tints).max(1) < CAST
    group = max(alike, key=lambda row: len(np.unique(colors[row, 1] // 0.2)))
    kept = [n for n in np.flatnonzero(group) if is_flat(view, windows[n][0])]
    levels = np.sort(colors[kept, 1])
    if np.count_nonzero(np.diff(levels) > 0.1) < FEWEST_LEVELS - 1 or np.ptp(levels) < np.log(LEAST_RANGE):
        return []
    return [windows[n][0] for n in kept]


def grey_steps(view: View, attempts: Iterable[list[Patch]], taken: list[Outline]) -> list[Outline]:
    """Windows in a grey scale's patches, outside the rectangles `taken`. See `flat_patches`."""
    chosen = (
        [patch for patch in patches if patch.side >= SMALLEST_SIDE and not within(patch.centre, taken)]
        for patches in attempts
    )
    return max((_steps(view, patches) for patches in chosen), key=len, default=[])


def beside_edges(view: View, edges: list[Edge]) -> list[Outline]:
    """The largest flat window on each side of each edge, for a chart that has no grey scale."""
    found = []
    for edge in edges:
        for sign in (-1, 1):
            sides = [side for side in (WIDEST_WINDOW, 40, 24, 16) if side <= edge.length]
            shapes = (edge.beside(sign * (0.6 * edge.reach + 0.6 * side), side - 1) for side in sides)
            found += [shape for shape in shapes if view.holds(shape) and is_flat(view, shape, 0.03)][:1]
    return found
