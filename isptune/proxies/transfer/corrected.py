"""A job's losses near its best render, from predicted slopes that each real render corrects.

The residual at a step x is r + J g x + d(x). The transfer proxy predicts the slopes J. Each has a gain g,
and one render measures them all, since they differ in which pixels they change. The rest, d, is kriged.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from isptune.objectives.objective import Outcome
from isptune.proxies.base import Proxy
from isptune.proxies.transfer.proxy import COLOR_BANDS, Slopes
from isptune.space import Space, Vector

GAIN = 0.5
"""The prior's standard deviation of a gain."""
OUTPUTS = 25
"""How many independent numbers a band counts as."""
CARRIED = 0.03
"""The share of a slope's square that is lost in carrying it to other pictures."""
SPARING = 0.2
"""A band that is well under this share of every move is taken not to show in the objective."""
BEND, TWIST = 10.0, 1.0
"""How far a slope changes over the whole range of its own axis, and of another, squared."""


def bands_of(outcome: Outcome) -> list[Vector]:
    return [np.asarray(band, float) for term in outcome.terms for band in term.bands]


class Jacobian(NamedTuple):
    slopes: Slopes
    bands: list[Vector]
    """For each band of the objective, moves x its length: how its residual changes."""

    def errors(self) -> Vector:
        """Bands x moves x moves: the proxy's, in the objective's terms. An unknown move is an average one."""
        moves = self.slopes.moves
        sizes = np.einsum("bii->ib", moves.change)
        totals, errors = sizes.sum(axis=1) + 1e-12, []
        rows = np.vstack([sizes / totals[:, None], SPARING * np.eye(sizes.shape[1])])
        for band in self.bands:
            squares = np.square(band).sum(axis=1)
            # How much of each of the proxy's bands shows in this one.
            shares = nnls(rows, np.pad(squares / totals, (0, sizes.shape[1])))[0]
            own = np.diag(np.where(moves.known, CARRIED * squares, squares.mean()))
            errors.append(
                np.tensordot(shares, moves.doubt, 1) + shares[COLOR_BANDS:].mean() * moves.unexplained + own
            )
        return np.array(errors)


class CorrectedProxy(Proxy):
    """Made anew for each proposal, from all its renders. The first is the one that steps start from."""

    def __init__(self, space: Space, jacobian: Jacobian, points: Vector, outcomes: Sequence[Outcome]) -> None:
        super().__init__(space)
        terms, (starts, ends, _) = outcomes[0].terms, jacobian.slopes
        self._members = np.repeat(np.eye(len(terms)), [len(term.bands) for term in terms], axis=1)
        self._power = np.array([term.power for term in terms])
        self._centre = self._columns(points[0])
        self._to_moves = np.linalg.pinv(self._columns(ends) - self._columns(starts), 1e-6)
        self._lengths = np.linalg.norm((ends - starts) * ~space.unordered, axis=1)
        self._steps = self._moves(points[1:])
        renders = map(np.array, zip(*map(bands_of, outcomes), strict=True))
        rows = (
            np.vstack([own[0], slopes, own[1:] - own[0]])
            for slopes, own in zip(jacobian.bands, renders, strict=True)
        )
        self._gram = np.array([part @ part.T for part in rows])
        """Of each band's first residual, its slopes, and the other renders' differences from the first."""
        self._errors = jacobian.errors()
        self._sizes = np.einsum("bii->bi", self._gram[:, 1 : len(ends) + 1, 1 : len(ends) + 1] + self._errors)
        self._fit()

    def _columns(self, points: Vector) -> Vector:
        """An ordered axis as it is, and one column for each choice."""
        space = self.space
        choices = [
            np.isclose(points[..., [axis]], np.linspace(0, 1, space.levels[axis]))
            for axis in np.flatnonzero(space.unordered)
        ]
        return np.concatenate([points[..., ~space.unordered], *choices], axis=-1)

    def _moves(self, points: Vector) -> Vector:
        """Points x moves: how much of each it takes to get there."""
        return (self._columns(points) - self._centre) @ self._to_moves

    def _kernel(self, steps: Vector) -> tuple[Vector, Vector]:
        """The covariance of d between the steps and the renders, and its variance at the steps."""
        far, rendered = steps * self._lengths, self._steps * self._lengths
        erring, sized = steps @ self._errors, steps * self._sizes[:, None]
        between = erring @ self._steps.T + BEND * (sized * far) @ (self._steps * rendered).T
        between += TWIST * (sized @ self._steps.T) * (far @ rendered.T)
        bent = BEND * far**2 + TWIST * (far**2).sum(axis=1, keepdims=True)
        return between, ((erring + sized * bent) * steps).sum(axis=2)

    def _fit(self) -> None:
        steps, gram = self._steps, self._gram[:, 1:, 1:]
        count, size = steps.shape
        kernel, variance = self._kernel(steps)
        # A render that repeats the first shows the rig's noise, which the first shares with every difference.
        repeats = ~steps.any(axis=1)
        noise = np.einsum("bii->bi", gram)[:, size:] @ repeats / max(2 * repeats.sum(), 1)
        kernel += (1e-4 * variance[..., None] + 1e-18) * np.eye(count) + noise[:, None, None] * (
            np.eye(count) + 1
        )
        self._precision, self._amplitude, self._gains = (
            np.linalg.inv(kernel),
            np.ones(len(gram)),
            np.ones(size),
        )
        products = gram[:, :size, :size]
        for _ in range(2):
            weighed = OUTPUTS * self._precision @ steps / self._amplitude[:, None, None]
            normal = (steps.T @ weighed * products).sum(axis=0) + np.eye(size) / GAIN**2
            surprise = (weighed * (gram[:, size:, :size] - steps @ products)).sum(axis=(0, 1))
            self._gains = 1 + np.linalg.solve(normal, surprise)
            rest = np.hstack([-steps * self._gains, np.eye(count)])
            misfit = np.einsum("bij,bij->b", self._precision, rest @ gram @ rest.T)
            self._amplitude = (1 + np.maximum(misfit, 0)) / (1 + count)

    def add(self, trial: int, point: Vector, outcome: Outcome, best: Vector, noisy: bool) -> None:
        raise TypeError("a corrected proxy is given all its renders at once")

    def losses(self, points: Vector, caution: float) -> Vector:
        steps = self._moves(points)
        kernel, variance = self._kernel(steps)
        blend = kernel @ self._precision
        weights = np.dstack([np.ones_like(variance), (steps - blend @ self._steps) * self._gains, blend])
        doubt = self._amplitude[:, None] * np.maximum(variance - (blend * kernel).sum(axis=2), 0)
        squares = (weights @ self._gram * weights).sum(axis=2) + caution * doubt
        return np.maximum(self._members @ squares, 1e-30).T ** self._power

    def gradients(self, point: Vector, caution: float) -> tuple[Vector, Vector]:
        losses = self.losses(np.vstack([point, point + 1e-7 * np.eye(len(point))]), caution)
        return losses[0], (losses[1:] - losses[0]).T / 1e-7

    def reach(self, point: Vector, worth: Vector) -> Vector:
        totals = self._members @ self._gram[:, 0, 0] + 1e-30
        rates = worth * self._power / totals @ self._members @ self._sizes
        return np.asarray((self._moves(point + np.eye(len(point))) ** 2 @ rates + 1e-12) ** -0.5)
