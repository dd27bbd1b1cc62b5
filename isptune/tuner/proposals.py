"""Choosing the next setting from the trials so far."""

from collections.abc import Iterator
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from isptune.space import Vector
from isptune.tuner.cost import Cost, distance_cost
from isptune.tuner.criteria import SIDES, Criterion, LeastLoss, WidestMargin
from isptune.tuner.failures import FailureModel
from isptune.tuner.grid import Grid
from isptune.tuner.history import History
from isptune.tuner.ranking import FAINT, Ranking
from isptune.tuner.search import Search


class Move(Enum):
    """A kind of trial. Its value is the share of the proxy's variance that it counts as loss."""

    DESCEND = 0.4
    """The proxy's optimum."""
    PROBE = 0.2
    """The proxy's optimum, with a few axes moved to where they teach most."""
    HOP = 0.0
    """The proxy's optimum while one axis is held somewhere else."""


PLAN = (Move.DESCEND, Move.PROBE, Move.PROBE, Move.DESCEND, Move.PROBE, Move.HOP)
STALLED_PLAN = (Move.DESCEND, Move.HOP, Move.PROBE, Move.HOP, Move.HOP, Move.PROBE)
CLOSING_PLAN = (Move.DESCEND, Move.DESCEND, Move.PROBE)
PATIENCE, PROGRESS, LUCK = 6, 0.01, 2.0
"""A run has stalled when its last PATIENCE trials gained less than the share PROGRESS of the loss,
plus LUCK times the noise of a capture."""
SETTLED, BOLD = 25, 0.2
"""A run that has not stalled after SETTLED trials is far from its answer: its caution is scaled by BOLD."""

# Lengths, in the unit cube.
OPENING = 0.08
RADIUS = 0.25
NEAR = 0.15

TRUST, LEAST_TRUST = 0.75, 0.15
"""Each trial that gains nothing shrinks the radius by TRUST, down to the share LEAST_TRUST of it."""
MOVES = 2
CANDIDATES = 48
PRICE = 1.5
"""A probe that raises the loss by 1% must teach 1.5% more."""
TOLERATED = -1.5
"""Log odds of failure, about 18%."""
NARROWING = 40
"""After so many trials, an objective of few measurements is tuned without its faint parameters."""
WARY = 4
"""Trials after a failure that keep back from it."""
STRIVING = 0.7
"""While no trial meets the limits, the share that ignore the objective; once stalled, that do not."""
LEVELLING, LEVEL = 0.7, 0.7
"""Of those, the share that count only what exceeds the share LEVEL of the worst violation."""
SOLVED = 1e-6
"""A share of the first loss so small that the target has been met exactly."""


def opening(grid: Grid, history: History, rng: np.random.Generator) -> Iterator[Vector]:
    """Short moves of every axis from the defaults, and of fewer axes the more of them have failed."""
    size = len(grid.origin)
    for _ in range(20):
        # Steps of unequal length keep two axes from moving alike in every trial.
        step = np.maximum(OPENING * rng.uniform(0.2, 1.5, size), grid.pitch * (rng.random(size) < 0.3))
        step *= rng.choice([-1, 1], size)
        # A default on a bound can only move inwards.
        step = np.where(np.abs(grid.origin + step - 0.5) > 0.5, -step * rng.random(size), step)
        yield grid.origin + step * (rng.random(size) < max(0.6 ** history.failed.sum(), 1 / size))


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
        self._resting = self._held
        """Those, and the axes that only a probe changes."""
        values = np.where(history.failed, np.inf, ranking.criterion.value(ranking.losses))
        # While every trial breaks a limit, progress means coming closer to it.
        progress = ranking.excess if ranking.excess.min() else np.where(ranking.excess, np.inf, values)
        self._luck = LUCK * history.noise @ (history.weights > 0)
        self._stalled = self._has_stalled(progress)
        self._onward = self._beyond_breakthrough(progress)
        self._criterion = self._choose_criterion(ranking)
        self._restraint = history.restraint * isinstance(self._criterion, LeastLoss)
        self._merit = values + distance_cost(grid, history.points, self._restraint)
        centre = best if self._held.any() else history.points[np.lexsort([self._merit, ~ranking.eligible])[0]]
        if not closing and (levelled := self._levelled(ranking)):
            self._criterion = levelled
            self._merit = progress = np.where(history.failed, np.inf, levelled.value(ranking.losses))
            centre = history.points[np.argmin(progress)]
        if history.chance and len(history) >= NARROWING and not self._held.any():
            self._resting = (ranking.strengths < FAINT)[grid.owner]
            centre = grid.settle(np.where(self._resting, grid.origin, centre)[None])[0]
        self._centre = centre.clip(0, 1)
        self._radius = RADIUS * max(
            TRUST ** (len(history) - max(int(np.argmin(progress)) + 1, inherited)), LEAST_TRUST
        )
        self._worth = self._criterion.worth(self._proxy.losses(best[None], 1.0)[0])
        self._reach = self._proxy.reach(best, self._worth)
        blamed = history.blamed
        # One failure may be a dropped capture.
        self._failures = FailureModel(grid.space, history.points, blamed) if blamed.sum() > 1 else None
        self._shrink = 0.6 ** min(int(np.argmin(blamed[::-1])), 6)
        """Moves get shorter with each failure in a row."""

    def _has_stalled(self, progress: Vector) -> bool:
        before, now = (float(part.min(initial=np.inf)) for part in (progress[:-PATIENCE], progress))
        return bool(before - now < PROGRESS + self._luck)

    def _beyond_breakthrough(self, progress: Vector) -> Vector | None:
        """The last move again, if it ended a stall on a noisy rig. The proxy may take its gain for luck."""
        if self._stalled or not self._luck or not self._has_stalled(progress[:-1]):
            return None
        points = self._history.points
        return self._grid.settle(2 * points[-1:] - points[np.argmin(progress[:-1])])[0]

    def _choose_criterion(self, ranking: Ranking) -> Criterion:
        history, rng = self._history, self._rng
        striving = history.excess.min() > 0 and (rng.random() < STRIVING) != self._stalled
        if striving or not history.weights.any():
            return WidestMargin(history.bounds, history.guards)
        return history.criterion(ranking.aim(10 ** rng.uniform(-2.7, -1.7)))

    def _levelled(self, ranking: Ranking) -> Criterion | None:
        """Looser limits, under which the worst line gains at the others' cost. The sum alone gives it up."""
        history, criterion = self._history, self._criterion
        if not (
            isinstance(criterion, WidestMargin) and ranking.excess.min() and self._rng.random() < LEVELLING
        ):
            return None
        worst = criterion.overshoot(ranking.losses[~history.failed]).max(axis=(1, 2)).min()
        return WidestMargin(history.bounds + SIDES * LEVEL * worst, history.guards)

    def _cost(self, move: Move) -> Cost:
        tolerated = TOLERATED
        # The centre is known to work, whatever the model makes of it; but after a failure, keep back.
        if self._failures and not self._history.failed[-WARY:].any():
            tolerated = max(tolerated, float(self._failures.odds(self._centre)))
        far = len(self._history) > SETTLED and not self._stalled and isinstance(self._criterion, LeastLoss)
        caution = move.value * (BOLD if far else 1)
        return Cost(
            self._grid, self._proxy, caution, self._criterion, self._restraint, self._failures, tolerated
        )

    def _descend(self, cost: Cost, start: Vector, radius: Vector) -> Vector:
        radius = radius * self._shrink * ~self._resting
        return Search(self._grid, cost, start, radius, np.minimum(self._reach, 1)).run(self._rng)

    def retune(self, start: Vector, held: NDArray[np.bool_]) -> Vector:
        """The proxy's optimum near `start`, with some axes held. It leaves the other moves' draws alone."""
        radius = np.where(held, 0, NEAR)
        search = Search(self._grid, self._cost(Move.DESCEND), start, radius, np.minimum(self._reach, 1))
        return search.run(np.random.default_rng(0))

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
        history, reach, price = self._history, self._reach, PRICE
        losses = history.losses[~history.failed] @ history.weights
        if losses.min() < SOLVED * losses[0]:
            # Nothing is left to gain. Long moves now tell apart the axes that have only moved together.
            reach, price = np.maximum(reach, NEAR), 0
        candidates = self._scatter(centre, reach * self._shrink, MOVES)
        around = self._scatter(centre, np.minimum(0.3 * reach, 0.5), len(centre))
        taught = np.log(self._proxy.lessons(centre, self._worth, candidates, around, pending) + 1e-300)
        return candidates[np.lexsort([price * cost.values(candidates) - taught, cost.risk(candidates) > 1])]

    def _elsewhere(self) -> list[tuple[int, float, float]]:
        """(axis, value, width) of places to hop to: other choices, and once stalled any other value."""
        grid, rng, stalled = self._grid, self._rng, self._stalled
        fine = np.flatnonzero(~grid.coarse)
        if stalled and len(fine) and (not grid.ticks or rng.random() < 0.5):
            # On a noisy rig it is the slopes nearby that are in doubt.
            far = 2 * NEAR if self._luck else 1
            low, high = np.maximum(self._centre - far, 0), np.minimum(self._centre + far, 1)
            places = [(int(a), rng.uniform(low[a], high[a]), NEAR) for a in rng.choice(fine, CANDIDATES)]
        else:
            axes = [axis for axis in grid.ticks if stalled or grid.choice[axis]]
            places = [(axis, tick, 1e-9) for axis in axes for tick in grid.ticks[axis]]
        active = grid.active(self._centre) & ~self._resting
        return [(a, x, width) for a, x, width in places if active[a] and abs(x - self._centre[a]) > width]

    def _hop(self) -> Iterator[Vector]:
        """Hold one axis at a value that has had few trials, and let the others follow it."""
        history, rng = self._history, self._rng
        if not (places := self._elsewhere()):
            return
        near = np.array([np.abs(history.points[:, axis] - x) <= width for axis, x, width in places])
        worked, failed = (near & ~history.failed).sum(axis=1), (near & history.failed).sum(axis=1)
        odds = 0.2 ** np.minimum(failed * (worked == 0), 20) / (1 + worked + 5 * failed)
        chosen = rng.choice(len(places), p=odds / odds.sum())
        axis, value, _ = places[chosen]
        held = np.arange(len(self._centre)) == axis
        tried = history.points[np.argmin(np.where(near[chosen], self._merit, np.inf))]
        starts = np.where(self._resting, self._centre, [self._centre, tried])
        starts = self._grid.settle(np.where(held, value, starts), self._held)
        cost = self._cost(Move.HOP)
        point = self._descend(cost, starts[np.argmin(cost.values(starts))], np.where(held, 0, 2 * RADIUS))
        # Now and then a likely failure is tried all the same, in case the model blames the wrong axis.
        if rng.random() < max(float(np.exp(-cost.risk(point))), 0.1):
            yield point

    def __call__(self, pending: Vector) -> Iterator[Vector]:
        """Proposals, best first. The caller takes the first that is new."""
        if self._onward is not None and not self._held.any():
            yield self._onward
        plan = CLOSING_PLAN if self._held.any() else STALLED_PLAN if self._stalled else PLAN
        move = plan[(len(self._history) + len(pending)) % len(plan)]
        if move is Move.HOP:
            yield from self._hop()
        # With trials in flight the optimum may be one of them, and a probe teaches what they will not.
        if move is Move.HOP or len(pending):
            move = Move.PROBE
        cost = self._cost(move)
        centre = self._descend(cost, self._centre, np.full(len(self._centre), self._radius))
        if move is Move.DESCEND:
            yield centre
        yield from self._probes(cost, centre, pending)
