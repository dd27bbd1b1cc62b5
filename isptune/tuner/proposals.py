"""Choosing the next setting from the trials so far."""

from collections.abc import Iterator
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from isptune.proxies.base import CAUTION
from isptune.space import Vector
from isptune.tuner.cost import Cost, restraint, restraint_cost
from isptune.tuner.criteria import SIDES, Criterion, WidestMargin
from isptune.tuner.failures import FailureModel
from isptune.tuner.grid import Grid
from isptune.tuner.history import History
from isptune.tuner.ranking import GAIN, MARGIN, Ranking
from isptune.tuner.search import CANDIDATES, Search


class Move(Enum):
    DESCEND = auto()
    """The proxy's optimum."""
    PROBE = auto()
    """The proxy's optimum, with a few axes moved to where they teach most."""
    HOP = auto()
    """The proxy's optimum while one axis is held somewhere else."""


PLAN = (Move.DESCEND, Move.PROBE, Move.PROBE, Move.DESCEND, Move.PROBE, Move.HOP)
OPENING, RADIUS = 0.13, 0.25
"""The longest move along an axis of the unit cube: in the first trials, and from the best trial later."""
TRUST, LEAST_TRUST = 0.75, 0.15
"""Each trial that gains nothing shrinks the radius by TRUST, down to the share LEAST_TRUST of it."""
MOVES = 2
"""How many axes a probe moves."""
PRICE = 1.5
"""A probe that raises the loss by 1% must teach 1.5% more."""
LEVEL = 0.7
"""While no trial meets the limits, half count only what exceeds this share of the worst violation."""
TIGHT = 30
"""Limits that so many trials have not met are sought whatever that changes. Less change is sought after."""


def opening(grid: Grid, history: History, rng: np.random.Generator) -> Iterator[Vector]:
    """Short moves of every axis from the defaults, and of fewer axes the more of them have failed."""
    size = len(grid.origin)
    for _ in range(CANDIDATES):
        # Steps of unequal length keep two axes from moving alike in every trial.
        step = rng.uniform(-OPENING, OPENING, size)
        step = np.where(rng.random(size) < RADIUS, np.copysign(np.maximum(abs(step), grid.pitch), step), step)
        # A default on a bound can only move inwards.
        step = np.where(np.abs(grid.origin + step - 0.5) > 0.5, -step * rng.random(size), step)
        yield grid.origin + step * (rng.random(size) < max(0.5 ** history.failed.sum(), 1 / size))


class Proposer:
    """The moves open to one call of `ask`. When `closing`, what the best trial leaves alone stays so."""

    def __init__(
        self,
        grid: Grid,
        history: History,
        ranking: Ranking,
        rng: np.random.Generator,
        inherited: int,
        closing: bool,
    ) -> None:
        self._grid, self._history, self._proxy, self._rng = grid, history, history.proxy, rng
        best = history.points[ranking.best]
        self._held = closing & ~grid.changed(best)[grid.owner] & grid.changed(best).any()
        """The axes that no move changes."""
        self._criterion = self._choose_criterion(ranking, closing, len(history) - inherited)
        self._worth = self._criterion.worth(self._proxy.losses(best[None], 1.0)[0])
        self._reach = self._proxy.reach(best, self._worth)
        self._restraint = restraint(grid, history, ranking.best, self._reach) * history.restrained
        merits = self._criterion.value(ranking.losses) + restraint_cost(grid, history.points, self._restraint)
        self._merits = np.where(history.failed, np.inf, merits)
        leader = ranking.best if self._held.any() else int(np.argmin(self._merits))
        self._centre = grid.settle(history.points[[leader]], self._held)[0]
        fruitless = len(history) - max(leader + 1, inherited)
        self._radius = RADIUS * max(TRUST**fruitless, LEAST_TRUST)
        lowest = np.logaddexp(np.minimum.accumulate(self._merits), np.log(ranking.floor))
        judged = len(history) - inherited > len(PLAN) and not len(history.scatter)
        self._stalled = judged and lowest[-1 - len(PLAN)] < lowest[-1] + GAIN
        """Whether the last round of the plan gained next to nothing. On a noisy rig that would be luck."""
        blamed = history.blamed
        # One failure may be a dropped capture.
        self._failures = FailureModel(grid.space, history.points, blamed) if blamed.sum() > 1 else None
        self._shrink = max(0.5 ** int(np.argmin(blamed[::-1])), LEAST_TRUST)
        """Moves get shorter with each failure in a row."""

    def _choose_criterion(self, ranking: Ranking, closing: bool, trials: int) -> Criterion:
        """The job's own; or while no trial meets the limits, one that only strives for them."""
        history, unmet = self._history, ranking.excess.min() > 0
        counted = history.binding | (not unmet or trials < TIGHT)
        margins = WidestMargin(np.where(counted[:, None], history.bounds, SIDES * np.inf), history.guards)
        if unmet and not closing and self._rng.random() < 0.5:
            # Under looser limits the worst line gains at the others' cost. The sum alone would give it up.
            worst = margins.overshoot(ranking.losses[~history.failed]).max(axis=(1, 2)).min()
            return WidestMargin(margins.bounds + SIDES * LEVEL * worst, history.guards)
        if not history.weights.any() or (unmet and self._rng.random() < 0.5):
            return margins
        return history.criterion(ranking.aim(MARGIN * self._rng.random()))

    def _cost(self, caution: float) -> Cost:
        return Cost(self._grid, self._proxy, caution, self._criterion, self._restraint, self._failures)

    def _descend(self, cost: Cost, start: Vector, radius: Vector, rng: np.random.Generator) -> Vector:
        radius = radius * self._shrink * ~self._held
        return Search(self._grid, cost, start, radius, np.minimum(self._reach, 1)).run(rng)

    def retune(self, start: Vector, held: NDArray[np.bool_]) -> Vector:
        """The proxy's optimum near `start`, with some axes held. It leaves the other moves' draws alone."""
        return self._descend(self._cost(CAUTION), start, np.where(held, 0, RADIUS), np.random.default_rng(0))

    def _scatter(self, centre: Vector, reach: Vector, moves: int) -> Vector:
        """Copies of `centre`, each with `moves` of its active axes redrawn within `reach`."""
        grid, shape = self._grid, (CANDIDATES, len(centre))
        order = (
            (self._rng.random(shape) + (self._held | ~grid.active(centre))).argsort(axis=1).argsort(axis=1)
        )
        reach = np.maximum(reach, grid.pitch)
        # Half a step beyond each end makes the outer values as likely as the others.
        half = grid.coarse / np.maximum(grid.space.levels - 1, 1) / 2
        low, high = np.maximum(centre - reach, 0) - half, np.minimum(centre + reach, 1) + half
        moved = (order < moves) & ~self._held
        return grid.settle(np.where(moved, self._rng.uniform(low, high, shape), centre), self._held)

    def _probes(self, cost: Cost, centre: Vector, pending: Vector) -> Vector:
        """Moves of a few axes, by what they teach about the optimum less their cost. Likely failures last."""
        candidates = self._scatter(centre, self._reach * self._shrink, MOVES)
        around = self._scatter(centre, np.minimum(RADIUS * self._reach, 0.5), len(centre))
        taught = np.log(self._proxy.lessons(centre, self._worth, candidates, around, pending) + 1e-300)
        return candidates[np.lexsort([PRICE * cost.values(candidates) - taught, cost.risk(candidates) > 1])]

    def _elsewhere(self, axis: int) -> list[float]:
        """An axis's other choices; or once the run has stalled, a value on either side."""
        grid, value = self._grid, self._centre[axis]
        if grid.choice[axis]:
            return [tick for tick in grid.ticks[axis] if tick != value]
        away = max(RADIUS, grid.pitch[axis])
        return [x for x in (value - away, value + away) if self._stalled and 0 <= x <= 1]

    def _hop(self) -> Iterator[Vector]:
        """Hold one axis at a value that has had few trials, and let the others follow it."""
        grid, history = self._grid, self._history
        axes = np.flatnonzero(grid.active(self._centre) & ~self._held).tolist()
        if not (places := [(axis, tick) for axis in axes for tick in self._elsewhere(axis)]):
            return
        there = np.array([abs(history.points[:, a] - x) <= RADIUS / 2 * ~grid.choice[a] for a, x in places])
        odds = 0.5 ** (there & history.failed).sum(axis=1) / (1 + there.sum(axis=1)) ** 2
        chosen = self._rng.choice(len(places), p=odds / odds.sum())
        axis, tick = places[chosen]
        held = np.arange(len(self._centre)) == axis
        tried = history.points[np.argmin(np.where(there[chosen], self._merits, np.inf))]
        starts = grid.settle(np.where(held, tick, [self._centre, tried]))
        cost = self._cost(0)
        point = self._descend(cost, starts[np.argmin(cost.values(starts))], 2 * RADIUS * ~held, self._rng)
        if self._rng.random() < np.exp(-cost.risk(point)):
            yield point

    def __call__(self, pending: Vector) -> Iterator[Vector]:
        """Proposals, best first. The caller takes the first that is new."""
        move = Move.DESCEND if self._held.any() else PLAN[(len(self._history) + len(pending)) % len(PLAN)]
        if move is Move.HOP or (move is Move.PROBE and self._stalled and self._rng.random() < 0.5):
            yield from self._hop()
        cost = self._cost(CAUTION)
        centre = self._descend(cost, self._centre, np.full(len(self._centre), self._radius), self._rng)
        # With trials in flight the optimum may be one of them, and a probe teaches what they will not.
        if move is Move.DESCEND and not len(pending):
            yield centre
        yield from self._probes(cost, centre, pending)
