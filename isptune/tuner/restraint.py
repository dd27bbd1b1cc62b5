"""Putting back the parameters whose change earns nothing."""

import numpy as np
from numpy.typing import NDArray

from isptune.space import Vector
from isptune.tuner.grid import Grid
from isptune.tuner.history import History
from isptune.tuner.ranking import PRICE, SLACK, Ranking

SAFETY = 0.8
"""The share of the slack that a proposal may use, since the render has to confirm it."""
CAUTION = 0.1


def put_back(grid: Grid, history: History, ranking: Ranking) -> Vector | None:
    """The best trial with its least useful parameters at the user's values, or None if all earn their place.

    The proxy orders the parameters by what each costs when it is put back alone, and then says how far
    down that list to go.
    """
    best = history.points[ranking.best]
    changed = np.flatnonzero(grid.changed(best))
    room = SAFETY * (min(ranking.contenders.values()) + SLACK - ranking.contenders[ranking.best])
    overshoot = np.maximum(ranking.criterion.overshoot(history.losses[ranking.best]), 0).sum()

    def costs(held: NDArray[np.bool_]) -> tuple[Vector, Vector]:
        """The best trial with each row's axes put back, and what that costs."""
        points = grid.settle(np.where(held, grid.origin, best), held | (best == grid.origin))
        predicted = history.proxy.losses(np.vstack([best, points]), CAUTION)
        merits = ranking.merit(predicted)
        # The proxy's relative changes, applied to the losses that were measured.
        losses = history.losses[ranking.best] * (predicted[1:] + 1e-30) / (predicted[0] + 1e-30)
        broken = np.maximum(ranking.criterion.overshoot(losses), 0).sum(axis=(1, 2)) > overshoot * (1 + SLACK)
        return points, np.where(
            broken | (grid.violation(points) > grid.violation(best[None]) + 1e-6),
            np.inf,
            merits[1:] - merits[0],
        )

    if not len(changed):
        return None
    alone = grid.owner == changed[:, None]
    order = np.argsort(np.abs(costs(alone)[1]), kind="stable")
    points, cost = costs(np.logical_or.accumulate(alone[order]))
    saved = len(changed) - grid.changed(points).sum(axis=1)
    gains = np.where(cost <= room, PRICE * saved - np.maximum(cost, 0), 0)
    return points[np.argmax(gains)] if gains.max() > 0 else None
