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

PULL = 1.3e-4
"""The cost of a squared distance from the defaults, per parameter: the more there are, the less each does."""
ROUNDED = 3e-4
"""The restraint's corner at a default is rounded over this much cost, so that it has a gradient."""


def restraint_cost(grid: Grid, points: Vector, restraint: Vector) -> Vector:
    """By (15). `restraint` is what a move of 1 along each axis costs."""
    return np.asarray((np.hypot((points - grid.origin) * restraint, ROUNDED) - ROUNDED).sum(axis=-1))


def _pull(grid: Grid) -> Vector:
    return PULL * len(grid.origin) * ~grid.choice


def distance_cost(grid: Grid, points: Vector, restraint: Vector) -> Vector:
    """All that a search pays for being away from the defaults."""
    return (points - grid.origin) ** 2 @ _pull(grid) + restraint_cost(grid, points, restraint)


@dataclass(frozen=True)
class Cost:
    """Equation (14)."""

    grid: Grid
    proxy: Proxy
    caution: float
    criterion: Criterion
    restraint: Vector
    failures: FailureModel | None = None
    tolerated: float = 0.0
    """The log odds of failure that cost nothing."""

    def risk(self, points: Vector) -> Vector:
        """The log odds of failure beyond those tolerated."""
        if self.failures is None:
            return np.zeros(points.shape[:-1])
        return np.maximum(self.failures.odds(points) - self.tolerated, 0)

    def _total(self, points: Vector, losses: Vector) -> Vector:
        distance = distance_cost(self.grid, points, self.restraint)
        return self.criterion.value(losses) + self.risk(points) ** 2 + distance

    def values(self, points: Vector) -> Vector:
        return self._total(points, self.proxy.losses(points, self.caution))

    def gradient(self, point: Vector) -> tuple[float, Vector]:
        losses, slopes = self.proxy.gradients(point, self.caution)
        move = point - self.grid.origin
        stiffness = 2 * _pull(self.grid) + self.restraint**2 / np.hypot(move * self.restraint, ROUNDED)
        gradient = self.criterion.gradient(losses) @ slopes + stiffness * move
        if self.failures:
            gradient += 2 * self.risk(point) * self.failures.gradient(point)
        return float(self._total(point, losses)), gradient
