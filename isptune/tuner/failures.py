"""Where the ISP fails, learned from the settings that did."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from isptune.proxies.kernel.prior import Embedding
from isptune.space import Space, Vector

SPARSITY = 0.05
TOLERATED = -1.5
"""Log odds of failure, about 18%."""


class FailureModel:
    """A sparse logistic regression: an ISP usually fails because of one or two of its parameters."""

    def __init__(self, space: Space, points: Vector, failed: NDArray[np.bool_]) -> None:
        self._embedding = embedding = Embedding(space.levels, space.unordered)
        columns = embedding(points)
        self._centre = columns.mean(axis=0)
        columns -= self._centre
        size = len(self._centre)

        def function(x: Vector) -> tuple[float, Vector]:
            # Each weight is the difference of two positive numbers, which makes its absolute value smooth.
            odds = columns @ (x[:size] - x[size:-1]) + x[-1]
            errors = expit(odds) - failed
            slope = errors @ columns
            value = (np.logaddexp(0, odds) - failed * odds).sum() + SPARSITY * x[:-1].sum()
            return value, np.r_[SPARSITY + slope, SPARSITY - slope, errors.sum()]

        bounds = [(0, None)] * (2 * size) + [(None, None)]
        x = minimize(function, np.zeros(2 * size + 1), jac=True, bounds=bounds, tol=1e-4).x
        self._weights, self._offset = x[:size] - x[size:-1], x[-1]

    def risk(self, points: Vector) -> Vector:
        """The log odds of failure beyond those tolerated."""
        odds = (self._embedding(points) - self._centre) @ self._weights + self._offset
        return np.maximum(odds - TOLERATED, 0)

    def gradient(self, point: Vector) -> Vector:
        return self._embedding.by_axis(self._weights * self._embedding.slope(self._embedding(point)))
