"""The last trials of a budget put back the parameters whose change earns nothing."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from isptune.space import Vector
from isptune.tuner.grid import Grid
from isptune.tuner.history import History
from isptune.tuner.ranking import NEARLY, Ranking

Axes = NDArray[np.bool_]

SUSPECTS = 8
"""How many parameters one proposal tries to do without, by tuning the others again."""


class Closing:
    """Versions of the best trial with more parameters at the user's values. A render has to confirm them.

    `retune(start, held)` gives the proxy's optimum near `start` with some axes held.
    """

    def __init__(
        self, grid: Grid, history: History, ranking: Ranking, retune: Callable[[Vector, Axes], Vector]
    ) -> None:
        self._grid, self._proxy, self._ranking, self._retune = grid, history.proxy, ranking, retune
        self._best, self._losses = history.points[ranking.best], history.losses[ranking.best]
        changed = np.flatnonzero(grid.changed(self._best))
        self._strengths, self._unproven = ranking.strengths[changed], ranking.unproven[changed]
        self._worth = ranking.criterion.worth(self._losses)
        self._changed = grid.owner == changed[:, None]
        """The axes of each parameter that has changed."""
        self._kept = ~self._changed.any(axis=0)

    def _put_back(self, point: Vector, axes: Axes) -> Vector:
        """A point for each row of `axes`. Only parameters that have changed already follow a constraint."""
        return self._grid.settle(np.where(axes, self._grid.origin, point), axes | self._kept)

    def _costs(self, points: Vector) -> Vector:
        """The predicted rise in merit. It is infinite for a point that breaks a constraint or a limit."""
        ranking, points = self._ranking, np.vstack([self._best, points])
        predicted = self._proxy.losses(points, 0)
        # The proxy's relative changes, applied to the losses that were measured.
        losses = self._losses * (predicted + 1e-30) / (predicted[0] + 1e-30)
        outside = np.maximum(ranking.criterion.overshoot(losses), 0).sum(axis=(1, 2))
        merits, violation = ranking.merit(points, predicted), self._grid.violation(points)
        allowed = (violation <= violation[0] + 1e-6) & (outside <= outside[0] * (1 + NEARLY))
        return np.where(allowed, merits - merits[0], np.inf)[1:]

    def _cheap(self) -> Iterator[Vector]:
        """Put back those that cost least, as far down the list as pays, and move nothing else."""
        order = np.lexsort([np.abs(self._costs(self._put_back(self._best, self._changed))), ~self._unproven])
        points = self._put_back(self._best, np.logical_or.accumulate(self._changed[order]))
        # What the proxy expects of unproven parameters may be all its own error, which a render settles.
        doubts = 2 * np.sqrt(self._proxy.changes(self._best, self._worth, points)[1]) * self._unproven[order]
        saved = self._ranking.price(self._best) - self._ranking.price(points)
        gains = saved - np.maximum(self._costs(points) - doubts, 0)
        if gains.max() > 0:
            yield points[np.argmax(gains)]

    def _replaceable(self) -> Iterator[Vector]:
        """Put back in turn those with the faintest effect, wherever the others can make up for it."""

        def total(point: Vector) -> float:
            return float(self._costs(point[None])[0] + self._ranking.price(point))

        held, point = self._kept, self._retune(self._best, self._kept)
        for axes in self._changed[np.argsort(self._strengths, kind="stable")[:SUSPECTS]]:
            without = self._retune(self._put_back(point, (held | axes)[None])[0], held | axes)
            if total(without) < total(point):
                held, point = held | axes, without
        yield point

    def __iter__(self) -> Iterator[Vector]:
        if len(self._changed):
            yield from self._cheap()
            yield from self._replaceable()
