"""Proposals from what an earlier run learned about the ISP, for as long as they pay."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image
from isptune.config.parameter import Params
from isptune.errors import TrialError
from isptune.objectives.objective import Objective, Outcome
from isptune.proxies.transfer.corrected import CorrectedProxy, Jacobian, bands_of
from isptune.proxies.transfer.proxy import TransferProxy
from isptune.proxies.transfer.scenes import scenes_of
from isptune.proxies.transfer.view import View
from isptune.space import Space, Vector
from isptune.tuner.cost import Cost
from isptune.tuner.criteria import SIDES, WidestMargin
from isptune.tuner.failures import FailureModel
from isptune.tuner.grid import Grid
from isptune.tuner.history import History
from isptune.tuner.proposals import LEVEL
from isptune.tuner.ranking import Ranking
from isptune.tuner.search import Search

PATIENCE = 3
"""So many moves test the earlier run. It leads until so many in a row gain nothing, and then takes turns."""
RADIUS, TRUST = 0.3, 0.6
"""The longest move along an axis, and its shrinking with each trial that gains nothing."""
CAUTION, WARY = 0.4, 1.5
"""How much of the proxy's variance counts as loss, and how much while limits are still to be met."""
PRICE = 0.002
"""The least share of the loss that counts as a gain."""
NUDGE = 0.25
"""The share of a predicted change that is scored to find a slope."""
STALE = 0.01
"""Slopes are predicted again once the best pictures have changed by this RMS."""
NEAREST = 24
"""Renders that correct the slopes."""
CHANGED = "The ISP does not respond as it did in the earlier run, so only that run's values are used."


def _square(first: Sequence[Image], second: Sequence[Image]) -> float:
    return sum(float(np.square(a - b).sum()) for a, b in zip(first, second, strict=True)) / sum(
        map(np.size, first)
    )


def _progress(history: History) -> Vector:
    """Each trial's, where lower is better. Until one meets the limits, that of its worst line."""
    criterion, losses = history.criterion(history.bounds), history.losses
    values = criterion.overshoot(losses).max(axis=(1, 2)) if history.excess.min() else criterion.value(losses)
    return np.where(history.failed, np.inf, values)


def _record(history: History, inherited: int) -> str:
    """A + for each new setting that gained, and a - for each that did not."""
    values = _progress(history)
    firsts = [trials[0] for trials in history.trials.values() if trials[0] >= max(inherited, 1)]
    return "".join("+" if values[n] < values[:n].min() - PRICE else "-" for n in firsts)


def _fewer_changes(grid: Grid, cost: Cost, point: Vector) -> tuple[Vector, NDArray[np.bool_]]:
    """`point` with the parameters that earn least back at their defaults, and the axes of those."""
    owned = grid.owner == np.arange(len(grid.names))[:, None]
    order = np.argsort(cost.values(np.where(owned, grid.origin, point)), kind="stable")
    held = np.logical_or.accumulate(np.vstack([np.zeros_like(owned[0]), owned[order]]))
    points = grid.settle(np.where(held, grid.origin, point))
    chosen = np.argmin(cost.values(points) + PRICE / 2 * grid.changed(points).sum(axis=1))
    return points[chosen], held[chosen]


class _Anchor:
    """A render, and what is predicted from it."""

    def __init__(self, guide: "Guide", params: Params, images: Sequence[Image], outcome: Outcome) -> None:
        self._guide, self.params, self._outcome = guide, params, outcome
        self.images = [image.copy() for image in images]

    @cached_property
    def _view(self) -> View:
        return View(scenes_of(self._guide.objective.samples, self.images))

    def pictures(self, weights: Vector) -> list[Image]:
        return self._view.pictures(self._guide.proxy.mixing(weights))

    @cached_property
    def jacobian(self) -> Jacobian:
        guide, residual = self._guide, bands_of(self._outcome)
        slopes = guide.proxy.slopes(guide.space, self.params)
        nudged = [residual] * len(slopes.ends)
        for move in np.flatnonzero(slopes.moves.known):
            with suppress(TrialError):
                nudged[move] = bands_of(guide.objective(self.pictures(NUDGE * slopes.moves.weights[move])))
        bands = zip(residual, zip(*nudged, strict=True), strict=True)
        return Jacobian(slopes, [(np.array(after) - before) / NUDGE for before, after in bands])


class Guide:
    """Like the optimiser's, its proposals depend on nothing but the trials that it was told."""

    def __init__(self, proxy: TransferProxy, space: Space, objective: Objective) -> None:
        self.proxy, self.space, self.objective = proxy, space, objective
        self.misled = False
        """Whether the ISP has turned out to differ from the earlier run's."""
        self._anchor: _Anchor | None = None
        self._outcomes: dict[int, Outcome] = {}
        self._tests: list[float] = []

    def _test(self, anchor: _Anchor, params: Params, images: Sequence[Image]) -> None:
        """A sound prediction is nearer to the render than no change at all is. Noise adds alike to both."""
        moves = self.proxy.moves(anchor.params, [(anchor.params, params)])
        if moves.known[0]:
            missed = _square(anchor.pictures(moves.weights[0]), images)
            self._tests.append(missed - _square(anchor.images, images) - moves.error.item())
            self.misled = sum(self._tests) > 0

    def tell(self, trial: int, params: Params, images: Sequence[Image], outcome: Outcome, best: bool) -> None:
        if self.misled:
            return
        self._outcomes[trial], anchor = outcome, self._anchor
        if anchor and params != anchor.params and len(self._tests) < PATIENCE:
            self._test(anchor, params, images)
        if not anchor or (best and _square(anchor.images, images) > STALE**2):
            self._anchor = _Anchor(self, params, images, outcome)

    def leading(self, history: History, inherited: int) -> bool:
        """Whether the next trial is the guide's, and should wait for those before it."""
        if self.misled or not history.rendered:
            return not self.misled and not len(history)
        patience = PATIENCE * (2 if history.excess.min() else 1)
        return "-" * patience not in _record(history, inherited)

    def _corrected(self, anchor: _Anchor, history: History, best: int) -> CorrectedProxy:
        away = np.linalg.norm(history.points - history.points[best], axis=1)
        near = sorted(self._outcomes, key=lambda trial: (trial != best, away[trial]))[:NEAREST]
        outcomes = [self._outcomes[trial] for trial in near]
        return CorrectedProxy(self.space, anchor.jacobian, history.points[near], outcomes)

    def proposals(self, grid: Grid, history: History, ranking: Ranking, inherited: int) -> Iterator[Vector]:
        """The predicted optimum if it is the guide's turn and promises a gain. Failures shorten the step."""
        turn = self.leading(history, inherited) or len(history) % (PATIENCE + 1) == 0
        if self.misled or not self._anchor or not turn:
            return
        best, bounds = ranking.best, ranking.aim(PRICE) if history.weights.any() else history.bounds
        criterion, caution = history.criterion(bounds), WARY if history.excess.min() else CAUTION
        if history.excess.min():
            # Under looser limits the worst line gains at the others' cost. The sum alone would give it up.
            best = int(np.argmin(worst := _progress(history)))
            criterion = WidestMargin(history.bounds + SIDES * LEVEL * worst[best], history.guards)
        record, centre = _record(history, inherited), history.points[best].clip(0, 1)
        radius = RADIUS * TRUST ** min(len(record) - len(record.rstrip("-")), PATIENCE)
        proxy = self._corrected(self._anchor, history, best)
        blamed = history.blamed
        failures = FailureModel(self.space, history.points, blamed) if blamed.sum() > 1 else None
        cost = Cost(grid, proxy, caution, criterion, np.zeros(len(centre)), failures)
        unit = np.minimum(proxy.reach(centre, criterion.worth(history.losses[best])), 1)
        rng = np.random.default_rng(len(history))
        point = Search(grid, cost, centre, np.full(len(centre), radius), unit).run(rng)
        point, held = _fewer_changes(grid, cost, point)
        point = Search(grid, cost, point, np.where(held, 0, radius / 2), unit).run(rng)
        before, after = cost.values(np.array([centre, point]))
        if after < before - PRICE:
            step = (point - centre) / 2 ** np.argmin(blamed[::-1])
            yield from (centre + step, centre + step / 2)
