"""Grey patches on anyone's chart: flat four-sided patches of one tint, at several levels."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse.csgraph import connected_components

from isptune.chart.edges import Edge
from isptune.chart.flats import WIDEST_WINDOW, Patch, is_flat
from isptune.chart.regions import Outline, within
from isptune.chart.view import View

SMALLEST_SIDE = 20
TINT, SIZE = 0.15, 0.3
"""Greys agree within these in the logarithms of red / green and of blue / green, and of their sides."""
CAST = 0.7
"""In a finished picture they are also this near to neutral."""
NEIGHBOURS = 2.5
"""The greatest distance between the centres of two steps, in their sides."""
FILLED, UNEVEN = 0.85, 0.1
FEWEST_LEVELS, LEAST_RANGE = 4, 3.0


def _steps(view: View, patches: list[Patch]) -> list[Patch]:
    """The chains of neighbouring patches of one size and tint whose levels make a scale."""
    windows = [(patch, patch.window()) for patch in patches]
    windows = [pair for pair in windows if view.holds(pair[1]) and not view.clipped(pair[1])]
    if len(windows) < FEWEST_LEVELS:
        return []
    colors = np.log(np.array([view.color(shape) for _, shape in windows]).clip(1e-3))
    tints = colors[:, ::2] - colors[:, 1:2]
    centres, sides = (np.array(each) for each in zip(*((p.centre, p.side) for p, _ in windows), strict=True))
    joined = np.linalg.norm(centres[:, None] - centres, axis=2) < NEIGHBOURS * sides
    traits = np.column_stack([tints / TINT, np.log(sides) / SIZE])
    joined &= np.abs(traits[:, None] - traits).max(2) < 1
    joined &= np.abs(tints).max(1) < (np.inf if view.capture.raw else CAST)
    chains = connected_components(joined & joined.T)[1]
    scales = []
    for chain in np.unique(chains):
        members = np.flatnonzero(chains == chain)
        kept = [n for n in members if len(members) >= FEWEST_LEVELS and is_flat(view, windows[n][1], UNEVEN)]
        levels = np.sort(colors[kept, 1])
        if np.count_nonzero(np.diff(levels) > 0.1) >= FEWEST_LEVELS - 1 and np.ptp(levels) > np.log(
            LEAST_RANGE
        ):
            # A chain's tint and size may wander. Its greys are those that agree with most.
            scales += [n for n in kept if np.abs(traits[n] - np.median(traits[kept], 0)).max() < 1]
    return [windows[n][0] for n in scales]


def grey_steps(view: View, attempts: Iterable[list[Patch]], taken: list[Outline]) -> list[Patch]:
    """A grey scale's patches, outside the rectangles `taken`. See `flat_patches`."""
    chosen = (
        [
            patch
            for patch in patches
            if patch.side >= SMALLEST_SIDE and patch.filled > FILLED and not within(patch.centre, taken)
        ]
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
