"""Grids of patches, found from their positions alone, so that neither colour nor lens distortion matters."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from isptune.alignment.geometry import Array, project
from isptune.chart.flats import Patch

Cell = tuple[int, int]
NEAREST, FARTHEST = 0.8, 3.5
"""The distance between neighbours, in sides of a patch's flat part."""
TOLERANCE = 0.25
"""How far a patch may lie from where its neighbour expects it, as a share of their distance."""
BEND = 3.0
"""The distance, in patches, over which a lens's distortion changes."""


def _grow(seed: int, centres: Array, sides: Array) -> dict[Cell, int]:
    """Number the patches around `seed` by column and row. The steps adapt from each patch to the next."""
    offsets = centres - centres[seed]
    distances = np.linalg.norm(offsets, axis=1)
    alike = np.abs(np.log(sides / sides[seed])) < 0.5
    near = np.flatnonzero(alike & (distances > NEAREST * sides[seed]) & (distances < FARTHEST * sides[seed]))
    near = near[np.argsort(distances[near])]
    across = [
        n for n in near[1:] if abs(offsets[n] @ offsets[near[0]]) < 0.5 * distances[n] * distances[near[0]]
    ]
    if not across:
        return {}
    cells, waiting = {(0, 0): seed}, [((0, 0), offsets[[near[0], across[0]]])]
    for cell, steps in waiting:
        here = cells[cell]
        for axis, sign in product((0, 1), (1, -1)):
            beside = cell[0] + sign * (axis == 0), cell[1] + sign * (axis == 1)
            misses = np.linalg.norm(centres - centres[here] - sign * steps[axis], axis=1)
            best = int(misses.argmin())
            fits = misses[best] < TOLERANCE * np.linalg.norm(steps[axis])
            free = beside not in cells and best not in cells.values()
            if fits and free and 0.6 < sides[best] / sides[here] < 1.7:
                cells[beside], adapted = best, steps.copy()
                adapted[axis] = sign * (centres[best] - centres[here])
                waiting.append((beside, adapted))
    return cells


def _completed(known: dict[Cell, Array], columns: int, rows: int) -> Array | None:
    """All centres, the missing ones too: the grid's perspective, and a smooth distortion on top."""
    cells, centres = np.array(list(known), float), np.array(list(known.values()))
    mapping = cv2.findHomography(cells, centres)[0]
    if mapping is None:
        return None
    every = np.array([(column, row) for row in range(rows) for column in range(columns)], float)
    between = [np.exp(-np.square(each[:, None] - cells).sum(2) / (2 * BEND**2)) for each in (every, cells)]
    bends = between[0] @ np.linalg.solve(
        between[1] + 1e-3 * np.eye(len(cells)), centres - project(mapping, cells)
    )
    return (project(mapping, every) + bends).reshape(rows, columns, 2)


def lattices(patches: list[Patch], fewest: int) -> Iterator[dict[Cell, int]]:
    """Each set of at least `fewest` patches that lie in columns and rows, as their numbers."""
    centres, sides = np.array([p.centre for p in patches]), np.array([p.side for p in patches])
    taken = set[int]()
    for seed in range(len(patches)):
        if seed not in taken and len(cells := _grow(seed, centres, sides)) >= fewest:
            taken |= set(cells.values())
            yield cells


def grids(patches: list[Patch], columns: int, rows: int) -> Iterator[tuple[Array, float]]:
    """Each grid that has a patch in half of its cells: rows x columns x 2 centres, and a patch's side."""
    fewest = columns * rows // 2
    for cells in lattices(patches, fewest):
        side = float(np.median([patches[n].side for n in cells.values()]))
        for turned in (cells, {cell[::-1]: n for cell, n in cells.items()}):
            low, high = np.min(list(turned), 0), np.max(list(turned), 0)
            for left, top in product(
                range(low[0] - 1, high[0] - columns + 3), range(low[1] - 1, high[1] - rows + 3)
            ):
                known = {
                    (x, y): patches[turned[left + x, top + y]].centre
                    for x, y in product(range(columns), range(rows))
                    if (left + x, top + y) in turned
                }
                if len(known) >= fewest and (grid := _completed(known, columns, rows)) is not None:
                    yield grid, side
