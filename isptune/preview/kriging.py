"""Each render's weight in the blend for a point of the unit cube, and the error to expect of that blend."""

from typing import NamedTuple

import numpy as np

from isptune.proxies.kernel.prior import Array, Embedding, Prior, distances, invert, matern
from isptune.space import Space

STEPS = 80
"""Of fitting the kernel. Twice as many explain 0.3% more of a change."""
OPTIMISM = 1.7
"""The squared error on `raw` and on RawTherapee is about so many times kriging's own estimate."""


class Move(NamedTuple):
    """From one point to each of some others."""

    weights: Array
    """Bands x points x renders: how much more of each render the blend takes. Each row sums to 0."""
    change: Array
    """The mean squared change of the picture that this gives, for each point."""
    error: Array
    """Bands x points: the mean squared error to expect of that change."""


class Kriging:
    """The kernel proxy's kernel, fitted to the pictures themselves: it needs no target or objective."""

    def __init__(self, space: Space, points: Array, gram: Array) -> None:
        """`gram` is bands x renders x renders: the mean products of the renders less the best one."""
        self._embedding, self._gram = Embedding(space.levels, space.unordered), gram
        self._columns = self._embedding(points)
        prior = Prior(self._embedding, [10**6] * len(gram), len(points))
        for _ in range(STEPS):
            prior.improve(self._columns, gram)
        self._scales = prior.scales
        self._precision = invert(prior.kernel(self._columns, prior.nuggets(gram))[0])[0]
        self._amplitude = np.maximum(np.einsum("bij,bij->b", self._precision, gram), 0) / (len(points) - 1)

    def move(self, start: Array, points: Array) -> Move:
        columns = self._embedding(np.vstack([start, points]))
        kernel = matern(distances(columns, self._columns, self._scales))[0]
        kernel = kernel[:, 1:] - kernel[:, :1]
        weights = kernel @ self._precision
        apart = -2 * matern(distances(columns[:1], columns[1:], self._scales))[0][:, 0]
        variance = np.maximum(apart - (weights * kernel).sum(axis=2), 0)
        change = np.maximum(((weights @ self._gram) * weights).sum(axis=(0, 2)), 0)
        return Move(weights, change, OPTIMISM * self._amplitude[:, None] * variance)
