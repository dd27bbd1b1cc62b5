"""What a search minimises: the predicted loss, kept within the limits and away from failures."""

from dataclasses import dataclass

import numpy as np

from isptune.proxies.kernel.proxy import KernelProxy
from isptune.space import Vector
from isptune.tuner.failures import FailureModel

STIFFNESS = 100.0
"""Breaking a limit by 10% costs as much as a loss e times as large."""
TINY = 1e-12


@dataclass(frozen=True)
class Cost:
    """The log of the predicted loss, plus penalties."""

    proxy: KernelProxy
    caution: float
    margin: float
    """How far inside each limit to aim, relative to it."""
    failures: FailureModel | None
    tolerated: float
    """The log odds of failure that cost nothing."""
    origin: Vector
    pull: Vector
    """What each axis's squared distance from `origin` costs."""

    def _outside(self, losses: Vector) -> Vector:
        """Each term's signed log distance from its allowed range."""
        with np.errstate(divide="ignore"):
            low, high = np.log(np.maximum(self.proxy.allowed + TINY, [0, TINY])).T
        logs = np.log(losses + TINY)
        return np.maximum(logs - high + self.margin, 0) - np.maximum(low + self.margin - logs, 0)

    def risk(self, points: Vector) -> Vector:
        """The log odds of failure beyond those tolerated."""
        if self.failures is None:
            return np.zeros(points.shape[:-1])
        return np.maximum(self.failures.odds(points) - self.tolerated, 0)

    def _total(self, points: Vector, losses: Vector) -> Vector:
        penalty = (
            STIFFNESS * (self._outside(losses) ** 2).sum(axis=-1)
            + self.risk(points) ** 2
            + (points - self.origin) ** 2 @ self.pull
        )
        return np.log(losses @ self.proxy.weights) + penalty

    def values(self, points: Vector) -> Vector:
        return self._total(points, self.proxy.losses(points, self.caution))

    def gradient(self, point: Vector) -> tuple[float, Vector]:
        losses, slopes = self.proxy.gradients(point, self.caution)
        weights = self.proxy.weights
        gradient = (
            weights / (losses @ weights) + 2 * STIFFNESS * self._outside(losses) / (losses + TINY)
        ) @ slopes
        gradient += 2 * self.pull * (point - self.origin)
        if self.failures:
            gradient += 2 * self.risk(point) * self.failures.gradient(point)
        return float(self._total(point, losses)), gradient
