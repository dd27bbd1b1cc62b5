"""What a search minimises: a criterion of the predicted losses, away from failures and near the defaults."""

from dataclasses import dataclass

import numpy as np

from isptune.proxies.base import Proxy
from isptune.space import Vector
from isptune.tuner.criteria import Criterion
from isptune.tuner.failures import FailureModel


@dataclass(frozen=True)
class Cost:
    """Equation (14) of docs/methods.md."""

    proxy: Proxy
    caution: float
    criterion: Criterion
    failures: FailureModel | None
    tolerated: float
    """The log odds of failure that cost nothing."""
    origin: Vector
    pull: Vector
    """What each axis's squared distance from `origin` costs."""

    def risk(self, points: Vector) -> Vector:
        """The log odds of failure beyond those tolerated."""
        if self.failures is None:
            return np.zeros(points.shape[:-1])
        return np.maximum(self.failures.odds(points) - self.tolerated, 0)

    def _total(self, points: Vector, losses: Vector) -> Vector:
        return self.criterion.value(losses) + self.risk(points) ** 2 + (points - self.origin) ** 2 @ self.pull

    def values(self, points: Vector) -> Vector:
        return self._total(points, self.proxy.losses(points, self.caution))

    def gradient(self, point: Vector) -> tuple[float, Vector]:
        losses, slopes = self.proxy.gradients(point, self.caution)
        gradient = self.criterion.gradient(losses) @ slopes + 2 * self.pull * (point - self.origin)
        if self.failures:
            gradient += 2 * self.risk(point) * self.failures.gradient(point)
        return float(self._total(point, losses)), gradient
