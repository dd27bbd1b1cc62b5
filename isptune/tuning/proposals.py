"""Choosing the next setting from the trials so far."""

from collections.abc import Iterator

import numpy as np

from isptune.proxies.kernel import KernelProxy
from isptune.space import Vector
from isptune.tuning.cost import Cost
from isptune.tuning.failures import FailureModel
from isptune.tuning.history import History
from isptune.tuning.lattice import Lattice
from isptune.tuning.search import Search

FIRST = 0.08
RADIUS = 0.25
CAUTION = (0.2, 0.4, 0.0)
MOVES = 2
CANDIDATES = 48
REACH = 1.0
REFERENCE = 0.3
PRICE = 3.0
TOLERATED = -1.5
WARY = 4
PULL = 1.3e-4
PATIENCE = 12
PROGRESS = 0.005
PLAN = "beebeh"
STALLED = "bhehhe"


def opening(lattice: Lattice, history: History, rng: np.random.Generator) -> Iterator[Vector]:
    """Short moves of every axis from the defaults, and of fewer axes the more of them have failed."""
    size = len(lattice.origin)
    for _ in range(20):
        # Steps of unequal length keep two axes from moving alike in every trial.
        step = np.maximum(FIRST * rng.uniform(0.2, 1.5, size), lattice.pitch * (rng.random(size) < 0.3))
        step *= rng.choice([-1, 1], size)
        # A default on a bound can only move inwards.
        step = np.where(np.abs(lattice.origin + step - 0.5) > 0.5, -step * rng.random(size), step)
        yield lattice.origin + step * (rng.random(size) < max(0.6 ** history.failed.sum(), 1 / size))


class Proposer:
    """The moves open to one call of `ask`."""

    def __init__(
        self, lattice: Lattice, history: History, proxy: KernelProxy, rng: np.random.Generator
    ) -> None:
        self._lattice, self._history, self._proxy, self._rng = lattice, history, proxy, rng
        best = history.points[history.best()]
        self._reach = proxy.reach(best)
        self._pull = PULL * len(best) * ~lattice.choice
        self._merit = history.logs + (history.points - lattice.origin) ** 2 @ self._pull
        self._centre = best if history.scatter else history.points[history.lowest(self._merit)]
        failed = history.failed
        self._failures = FailureModel(history.embedding, history.points, failed) if failed.any() else None
        self._shrink = 0.6 ** min(int(np.argmin(failed[::-1])), 6)

    def _cost(self, kind: int) -> Cost:
        tolerated = TOLERATED
        # The centre is known to work, whatever the model makes of it; but after a failure, keep back.
        if self._failures and not self._history.failed[-WARY:].any():
            tolerated = max(tolerated, float(self._failures.odds(self._centre)))
        margin = 10 ** self._rng.uniform(-2.5, -1.5)
        return Cost(
            self._proxy, CAUTION[kind], margin, self._failures, tolerated, self._lattice.origin, self._pull
        )

    def _descend(self, cost: Cost, start: Vector, radius: Vector | float = RADIUS) -> Vector:
        radius = np.broadcast_to(radius * self._shrink, start.shape)
        return Search(self._lattice, cost, start, radius, np.minimum(self._reach, 1)).run(self._rng)

    def _scatter(self, centre: Vector, reach: Vector, moves: int) -> Vector:
        """Copies of `centre`, each with `moves` of its active axes redrawn within `reach`."""
        lattice, shape = self._lattice, (CANDIDATES, len(centre))
        order = (self._rng.random(shape) + ~lattice.active(centre)).argsort(axis=1).argsort(axis=1)
        reach = np.maximum(reach, lattice.pitch)
        # Half a step beyond each end makes the outer values as likely as the others.
        half = lattice.coarse / np.maximum(lattice.space.levels - 1, 1) / 2
        values = self._rng.uniform(
            np.maximum(centre - reach, 0) - half, np.minimum(centre + reach, 1) + half, shape
        )
        return lattice.settle(np.where(order < moves, values, centre))

    def _lessons(self, cost: Cost, centre: Vector, pending: Vector) -> Vector:
        """Moves of a few axes, ordered by what they teach about where the optimum may be, less their cost."""
        candidates = self._scatter(centre, REACH * self._reach * self._shrink, MOVES)
        references = self._scatter(centre, np.minimum(REFERENCE * self._reach, 0.5), len(centre))
        taught = np.log(self._proxy.lessons(centre, candidates, references, pending) + 1e-300)
        return candidates[np.argsort(PRICE * cost.values(candidates) - taught, kind="stable")]

    def _hop(self, anywhere: bool) -> Iterator[Vector]:
        """Hold one axis at a value that has had few trials, and optimise the others around it."""
        lattice, history, rng = self._lattice, self._history, self._rng
        fine = anywhere and not lattice.coarse.all() and (not lattice.coarse.any() or rng.random() < 0.5)
        if fine:
            options = [
                (axis, rng.random()) for axis in rng.choice(np.flatnonzero(~lattice.coarse), CANDIDATES)
            ]
        else:
            options = [
                (axis, tick)
                for axis, ticks in lattice.ticks.items()
                for tick in ticks
                if anywhere or lattice.choice[axis]
            ]
        active = lattice.active(self._centre)
        width = 0.15 if fine else 1e-9
        options = [(axis, x) for axis, x in options if active[axis] and abs(x - self._centre[axis]) > width]
        if not options:
            return
        near = np.array([np.abs(history.points[:, axis] - x) <= width for axis, x in options])
        # A value that has only failed soon stops being drawn.
        odds = (1 + near @ np.where(history.failed, 5, 1)) ** -1.0 * 0.2 ** np.minimum(
            near.sum(axis=1) * ~(near @ ~history.failed), 20
        )
        chosen = rng.choice(len(options), p=odds / odds.sum())
        axis, value = options[chosen]
        held = np.arange(len(active)) == axis
        tried = history.points[np.argmin(np.where(near[chosen], self._merit, np.inf))]
        starts = lattice.settle(np.where(held, value, [self._centre, tried]))
        cost = self._cost(2)
        point = self._descend(cost, starts[np.argmin(cost.values(starts))], np.where(held, 0, 2 * RADIUS))
        # Now and then a likely failure is tried all the same, in case the model blames the wrong axis.
        if rng.random() < max(np.exp(-cost.risk(point)), 0.1):
            yield point

    def __call__(self, pending: Vector) -> Iterator[Vector]:
        """Proposals, best first. The caller takes the first that is new."""
        logs = np.where(self._history.excess > self._history.excess.min(), np.inf, self._history.logs)
        stalled = logs[:-PATIENCE].min(initial=np.inf) - logs.min() < PROGRESS
        plan = STALLED if stalled else PLAN
        move = plan[(len(logs) + len(pending)) % len(plan)]
        if move == "h":
            yield from self._hop(stalled)
        exploit = move == "b" and len(pending) == 0
        cost = self._cost(int(exploit))
        centre = self._descend(cost, self._centre)
        if exploit:
            yield centre
        yield from self._lessons(cost, centre, pending)
