"""What a search minimises: a criterion of the predicted losses, away from failures and near the defaults.

Numbers in brackets are the equations of docs/methods.md.
"""

from dataclasses import dataclass

import numpy as np

from isptune.proxies.base import Proxy
from isptune.space import Vector
from isptune.tuner.criteria import Criterion
from isptune.tuner.failures import FailureModel
from isptune.tuner.grid import Grid
from isptune.tuner.history import History

RESTRAINT = 0.03
"""The c of (15)."""
ROUNDED = 3e-4
"""The restraint's corner at a default is rounded over this much cost, so that it has a gradient."""


def restraint(grid: Grid, history: History, best: int, reach: Vector) -> Vector:
    """What a move of 1 along each axis costs: the change of the image, relative to the defaults' error."""
    first, now = history.losses[[int(np.argmin(history.failed)), best]] @ history.weights + 1e-30
    return np.asarray(RESTRAINT * np.sqrt(min(now / first, 1)) / reach * ~grid.choice * history.weights.any())


def restraint_cost(grid: Grid, points: Vector, restraint: Vector) -> Vector:
    """By (15)."""
    return np.asarray((np.hypot((points - grid.origin) * restraint, ROUNDED) - ROUNDED).sum(axis=-1))


@dataclass(frozen=True)
class Cost:
    """Equation (14)."""

    grid: Grid
    proxy: Proxy
    caution: float
    criterion: Criterion
    restraint: Vector
    failures: FailureModel | None = None

    def risk(self, points: Vector) -> Vector:
        return self.failures.risk(points) if self.failures else np.zeros(points.shape[:-1])

    def _total(self, points: Vector, losses: Vector) -> Vector:
        distance = restraint_cost(self.grid, points, self.restraint)
        return self.criterion.value(losses) + self.risk(points) ** 2 + distance

    def values(self, points: Vector) -> Vector:
        return self._total(points, self.proxy.losses(points, self.caution))

    def gradient(self, point: Vector) -> tuple[float, Vector]:
        losses, slopes = self.proxy.gradients(point, self.caution)
        move = point - self.grid.origin
        stiffness = self.restraint**2 / np.hypot(move * self.restraint, ROUNDED)
        gradient = self.criterion.gradient(losses) @ slopes + stiffness * move
        if self.failures:
            gradient += 2 * self.risk(point) * self.failures.gradient(point)
        return float(self._total(point, losses)), gradient
