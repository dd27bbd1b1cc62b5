"""What each parameter does to the image, as the proxy has it."""

from typing import NamedTuple

import numpy as np

from isptune.space import Vector
from isptune.tuner.grid import Grid
from isptune.tuner.history import History

IDLE = 1e-6
"""An idle parameter's squared change of the image is at most this share of all parameters' changes."""
DOUBT = 10.0
"""A parameter is unexplored when the change that may be unseen is this many times the one seen."""
SPREAD = 0.05
"""A range must have been tried over this share of it, and a choice at every value, to be called idle."""
SWEEP = np.linspace(0, 1, 9)


class Effects(NamedTuple):
    influence: dict[str, float]
    """Each parameter's share of the root-mean-square change in the image over its range."""
    idle: list[str]
    """The parameters that were tried, and that do next to nothing."""
    unexplored: list[str]
    """The parameters about which the trials say too little."""


def _sweep(grid: Grid, centre: Vector, axis: int) -> Vector:
    """The valid points along one axis. The other axes of an equality follow it."""
    own = np.arange(len(centre)) == axis
    for shrink in (1, 0.1):
        values = grid.ticks.get(axis, centre[axis] + shrink * (SWEEP - centre[axis]))
        points = grid.settle(np.where(own, values[:, None], centre), own | ~grid.tied(axis))
        points = points[(grid.violation(points) <= 1e-6) & (points[:, axis] != centre[axis])]
        if len(points):
            break
    return points


def effects(grid: Grid, history: History, centre: Vector, worth: Vector) -> Effects:
    """From sweeps of each axis that is active at `centre`."""
    points = history.points[~history.failed]
    active = grid.active(points)
    changes = np.zeros((2, len(centre)))
    varied, covered = np.zeros((2, len(centre)), dtype=bool)
    for axis in map(int, np.flatnonzero(grid.active(centre))):
        values = np.unique(points[active[:, axis], axis])
        if len(values) > 1 and len(sweep := _sweep(grid, centre, axis)):
            changes[:, axis] = np.mean(history.proxy.changes(centre, worth, sweep), axis=1)
            varied[axis] = True
            covered[axis] = (
                len(values) >= len(grid.ticks[axis]) if grid.choice[axis] else np.ptp(values) >= SPREAD
            )
    seen, unseen, varied, gaps = (np.bincount(grid.owner, row) for row in (*changes, varied, ~covered))
    nothing = IDLE * max(changes.sum(), 1)
    idle = (seen + unseen <= nothing) & (gaps == 0)
    unexplored = ~idle & ((varied == 0) | (seen + unseen <= nothing) | (unseen > DOUBT * seen))
    shares = np.sqrt(seen) / (np.sqrt(seen).sum() or 1)
    names = np.array(grid.names)
    return Effects(
        dict(zip(grid.names, shares.tolist(), strict=True)), names[idle].tolist(), names[unexplored].tolist()
    )
