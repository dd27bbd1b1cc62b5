"""How the losses of an objective's terms add up to one number, on a log scale where 0.01 is 1%.

Numbers in brackets are the equations of docs/methods.md.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from isptune.space import Vector

STIFFNESS = 300.0
"""Breaking a limit by 1% costs 3% of the loss, and by 2% it costs 12%."""
SOFTNESS = 0.02
"""Lines of a spec count nearly alike while their margins differ by less than this."""
GUARD = 5.0
"""A guard's margin counts so many times, so that a narrow one will do."""
LIMIT_WORTH = 0.2
"""How much learning a metric counts for its limit, next to the objective."""
TINY = 1e-12
SIDES = np.array([-1, 1])


def log_bounds(allowed: Vector) -> Vector:
    """The logs of terms x 2 lowest and highest losses."""
    return np.where(allowed > [0, -np.inf], np.log(np.maximum(allowed, 0) + TINY), -np.inf)


@dataclass(frozen=True)
class Criterion(ABC):
    """Lower is better. The last dimension of `losses` is the terms."""

    bounds: Vector
    """Terms x 2: the least and the greatest log loss allowed."""

    def overshoot(self, losses: Vector) -> Vector:
        """How far each log loss is beyond each of its two bounds; negative inside."""
        return (np.log(losses + TINY)[..., None] - self.bounds) * SIDES

    @property
    def limited(self) -> Vector:
        """1 for each term that has a limit, and 0 for the others."""
        return np.isfinite(self.bounds).any(axis=1).astype(float)

    @abstractmethod
    def value(self, losses: Vector) -> Vector: ...

    @abstractmethod
    def gradient(self, losses: Vector) -> Vector:
        """The derivative of `value` by each loss, at one point."""

    @abstractmethod
    def worth(self, losses: Vector) -> Vector:
        """How much a relative error in each term's prediction matters, at one point."""


@dataclass(frozen=True)
class LeastLoss(Criterion):
    """The log of the objective, with a penalty outside the bounds (12)."""

    weights: Vector

    def value(self, losses: Vector) -> Vector:
        penalty = STIFFNESS * (np.maximum(self.overshoot(losses), 0) ** 2).sum(axis=(-2, -1))
        return np.log(losses @ self.weights + 1e-30) + penalty

    def gradient(self, losses: Vector) -> Vector:
        penalty = 2 * STIFFNESS * np.maximum(self.overshoot(losses), 0) @ SIDES / (losses + TINY)
        return self.weights / (losses @ self.weights + 1e-30) + penalty

    def worth(self, losses: Vector) -> Vector:
        shares = self.weights * losses / (losses @ self.weights + 1e-30)
        # A relative error matters less in a loss that is far below its limit.
        return shares + LIMIT_WORTH * np.exp(2 * np.minimum(self.overshoot(losses).max(axis=1), 0))


@dataclass(frozen=True)
class WidestMargin(Criterion):
    """Inside the bounds, minus the narrowest margin; outside, the sum of the violations (13).

    With a sum, a line that cannot be met does not pull the others out of their limits.
    """

    guards: NDArray[np.bool_]
    """The lines that only have to hold."""

    @property
    def _steepness(self) -> Vector:
        return np.where(self.guards, GUARD, 1.0)

    def _parts(self, losses: Vector) -> tuple[Vector, Vector]:
        scaled = np.maximum(self.overshoot(losses) * self._steepness[:, None] / SOFTNESS, -600)
        return scaled, np.logaddexp(0, scaled).sum(axis=(-2, -1))

    def value(self, losses: Vector) -> Vector:
        total = self._parts(losses)[1]
        return SOFTNESS * (total + np.log(-np.expm1(-total)))

    def gradient(self, losses: Vector) -> Vector:
        scaled, total = self._parts(losses)
        return expit(scaled) @ SIDES * self._steepness / -np.expm1(-total) / (losses + TINY)

    def worth(self, losses: Vector) -> Vector:
        overshoot = self.overshoot(losses).max(axis=1)
        narrowest = min(overshoot[~self.guards].max(initial=-9), 0)
        return np.exp(2 * np.minimum(overshoot - narrowest, 0))
