"""Effects between the settings that were rendered, for the same job or for another one on the same ISP."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from threadpoolctl import threadpool_limits

from isptune.config.parameter import Params, Value, dimensions, flat
from isptune.objectives.bands import OPPONENT
from isptune.proxies.kernel.prior import Embedding, Prior, distances, invert, matern
from isptune.proxies.transfer.effects import Effects
from isptune.proxies.transfer.features import Group
from isptune.proxies.transfer.view import Mixing
from isptune.space import Space, Vector

STEPS = 50
"""Of fitting the kernel."""
COLOR_BANDS = 6
"""The first bands. The others are of detail."""
REACH = 0.1
"""An axis's slope is taken over this share of its range each way."""


class Moves(NamedTuple):
    """Changes of setting. Squares are mean squares of a picture's values."""

    weights: Vector
    """Moves x F x 3, as in `Effects`."""
    change: Vector
    """Bands x moves x moves: the products of the predicted changes."""
    doubt: Vector
    """Bands x moves x moves: the covariance of the weights' errors."""
    unexplained: Vector
    """Moves x moves: the products to expect of the changes that no features show."""
    known: NDArray[np.bool_]
    """Whether the renders can tell anything of each move."""

    @property
    def error(self) -> Vector:
        """Moves x moves."""
        return np.asarray(self.doubt.sum(axis=0) + self.unexplained)


class Slopes(NamedTuple):
    """A move across a setting along each ordered axis, and one to each other choice."""

    starts: Vector
    ends: Vector
    moves: Moves


def _bands(count: int) -> list[NDArray[np.bool_]]:
    """Masks of the Fx3 weights. Each band has its own length scales, so it depends on few parameters."""
    bands = []
    for start, end in pairwise([0, *(end for end in Group if end <= count)]):
        for outputs in ([0], [1], [2]) if end <= Group.COLOR else ([0, 1, 2],):
            bands.append(np.zeros((count, 3), bool))
            bands[-1][start:end, outputs] = True
    return bands


class TransferProxy:
    """Interpolates the weights, and what they miss, with the kernel proxy's kriging."""

    @threadpool_limits.wrap(1, "blas")
    def __init__(self, effects: Effects) -> None:
        self.effects, space = effects, effects.space
        self._bands = _bands(len(effects.root))
        self._weights = [effects.weights[:, band].astype(float) for band in self._bands]
        self._gram = gram = np.array([*(part @ part.T for part in self._weights), *effects.unexplained]) / 3
        self._embedding = Embedding(space.levels, space.unordered)
        self._columns = self._embedding(np.array([space.encode(params) for params in effects.settings]))
        prior = Prior(self._embedding, [10**6] * len(gram))
        for _ in range(STEPS):
            prior.improve(self._columns, gram)
        self._scales = prior.scales
        self._precision = invert(prior.kernel(self._columns, prior.nuggets(gram))[0])[0]
        misfit = np.maximum(np.einsum("bij,bij->b", self._precision, gram), 0)
        self._amplitude = misfit[:, None, None] / (len(self._columns) - 1)

    def knows(self, name: str, value: Value) -> bool:
        """Whether a parameter of that name was tuned, and could have had such a value in some range."""
        own = self.effects.space.parameters.get(name)
        if not own or not own.free or dimensions(value) != dimensions(own.default):
            return False
        return all(
            one in own.choices if own.choices else not isinstance(one, str | bool) for one in flat(value)
        )

    def _point(self, params: Params) -> Vector:
        known = {name: value for name, value in params.items() if self.knows(name, value)}
        return self.effects.space.encode(self.effects.settings[0] | known)

    def moves(self, shown: Params, pairs: Sequence[tuple[Params, Params]]) -> Moves:
        """From one setting of each pair to the other, as they change pictures of the setting `shown`.

        A step from `shown` is taken to act on those as the same step from the first setting did on its own.
        """
        known = np.array(
            [all(self.knows(n, a[n]) and self.knows(n, b[n]) for n in b if a[n] != b[n]) for a, b in pairs]
        )
        shift = (self._point({}) - self._point(shown)) * ~self.effects.space.unordered
        points = np.array([self._point(pair[side]) for side in (0, 1) for pair in pairs]) + shift
        columns, count = self._embedding(points), len(pairs)

        def across(values: Vector) -> Vector:
            return (values[:, count:] - values[:, :count]).transpose(0, 2, 1)

        kernel = across(matern(distances(columns, self._columns, self._scales))[0])
        blend = (self._precision @ kernel).transpose(0, 2, 1)
        apart = across(across(matern(distances(columns, columns, self._scales))[0]))
        doubt = self._amplitude * (apart - blend @ kernel)
        change = blend @ self._gram @ blend.transpose(0, 2, 1)
        weights, explained = np.empty((count, len(self.effects.root), 3)), len(self._bands)
        for number, band in enumerate(self._bands):
            weights[:, band] = blend[number] @ self._weights[number]
        unexplained = (change + doubt)[explained:].sum(axis=0)
        return Moves(weights, change[:explained], doubt[:explained], unexplained, known)

    def slopes(self, space: Space, params: Params) -> Slopes:
        """At a setting of `space`, for that setting's pictures."""
        centre, pairs = space.encode(params), []
        for unit, at, levels, unordered in zip(
            np.eye(len(centre)), centre, space.levels, space.unordered, strict=True
        ):
            reach = max(REACH, 1 / (levels - 1) if levels else 0)
            steps = (
                [(0, to - at) for to in np.linspace(0, 1, levels) if to != at]
                if unordered
                else [(-reach, reach)]
            )
            pairs += [(space.decode(centre + a * unit), space.decode(centre + b * unit)) for a, b in steps]
        starts, ends = (np.array([space.encode(pair[side]) for pair in pairs]) for side in (0, 1))
        return Slopes(starts, ends, self.moves(params, pairs))

    def mixing(self, weights: Vector) -> Mixing:
        """For a move's Fx3 weights. Later features are orthogonal to earlier ones, and may be missing."""

        @cache
        def first(count: int) -> NDArray[np.float32]:
            root = self.effects.root[:count, :count]
            plain = solve_triangular(root, weights[:count], lower=True, trans="T")
            return np.asarray((plain @ OPPONENT).T, np.float32)

        return first
