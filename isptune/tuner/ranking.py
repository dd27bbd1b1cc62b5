"""Which of the trials to recommend."""

from functools import cached_property

import numpy as np

from isptune.space import Vector
from isptune.tuner.criteria import SIDES, Criterion, LeastLoss
from isptune.tuner.grid import Grid
from isptune.tuner.history import History

CAUTION = 0.3
"""Averaging renders removes noise, so the proxy underestimates a loss. This share of variance is added."""
CONTENDERS = 30
"""The most trials that the proxy chooses the best from."""

# Shares of a loss.
MARGIN, SIGMAS = 0.015, 2.5
"""A result should be inside each limit by MARGIN, and by SIGMAS times the noise of a capture."""
MARGIN_PRICE = 30.0
"""The objective given up for margin: 30% for 1%."""
NEARLY = 0.01
"""When no trial meets the limits, those within this of the nearest are judged by the objective."""
PRICE, SLACK = 0.002, 0.01
"""What a parameter must earn to be changed, and the most that is given up in all to change fewer."""
CHANCE_PRICE, CHANCE_SLACK = 6.0, 12.0
"""The same for a faint parameter, in multiples of what it earns by chance, if that is more."""
FAINT, NUDGE = 0.07, 0.3
"""In a move of NUDGE, a faint parameter changes the image less than FAINT times as much as the strongest."""
EXACT = 1e-4
"""Losses that are small beside this share of the first trial's count as equal."""


class Ranking:
    """The trials of a history in which at least one was rendered."""

    def __init__(self, grid: Grid, history: History) -> None:
        self._grid, self._history = grid, history
        self.margin: Vector = MARGIN + SIGMAS * history.noise
        self.slack = max(SLACK, CHANCE_SLACK * history.chance)
        self.floor = EXACT * float(history.losses[np.argmin(history.failed)] @ history.weights) + 1e-30
        self.criterion: Criterion = history.criterion(history.bounds)
        self.merits = np.where(history.failed, np.inf, self.merit(history.losses))
        """Each trial's; lower is better."""
        excess = history.excess.copy()
        if not grid.valid_baseline:
            baseline = history.trials.get(history.key(grid.space.defaults), [])
            if np.isfinite(np.delete(excess, baseline)).any():
                excess[baseline] = np.inf
        self.nearest = int(np.argmin(excess))
        """A trial that is as near to the limits as any."""
        least = excess[self.nearest]
        broken = (self.criterion.overshoot(history.losses) > 0).sum(axis=(1, 2))
        self.eligible = excess <= least + min(least, NEARLY * (1 + least))
        self.eligible &= (broken <= broken[self.nearest]) | (excess == least)

    def merit(self, losses: Vector) -> Vector:
        """The log objective plus the price of any missing margin; without an objective, the criterion."""
        if not isinstance(self.criterion, LeastLoss):
            return self.criterion.value(losses)
        margin = self.margin[:, None]
        missing = np.clip(self.criterion.overshoot(losses) + margin, 0, margin).sum(axis=(-2, -1))
        return np.log(losses @ self.criterion.weights + self.floor) + MARGIN_PRICE * missing

    @cached_property
    def strengths(self) -> Vector:
        """How much each parameter may change the image near the least merit, relative to the strongest."""
        grid, history, trial = self._grid, self._history, next(iter(self.contenders))
        centre = history.points[trial]
        moves = np.where(centre < 0.5, 1, -1) * np.maximum(NUDGE, grid.pitch)
        shares = self.criterion.worth(history.losses[trial]) * ~history.guards
        seen, unseen = history.proxy.changes(centre, shares, (centre + np.diag(moves)).clip(0, 1))
        lengths = np.sqrt(np.bincount(grid.owner, seen + unseen))
        return lengths / (lengths.max() or 1)

    def price(self, points: Vector) -> Vector:
        """What the changes from the defaults must earn."""
        prices = np.full(len(self._grid.names), PRICE)
        if chance := self._history.chance:
            prices[self.strengths < FAINT] = max(PRICE, CHANCE_PRICE * chance)
        return self._grid.changed(points) @ prices

    def aim(self, extra: float) -> Vector:
        """Log bounds that are inside the limits by the margin and `extra`.

        A limit that the nearest trial breaks is moved out to where a trial would still be eligible.
        """
        history = self._history
        overshoot = self.criterion.overshoot(history.losses[self.nearest])
        margin = np.minimum(self.margin + extra, np.diff(history.bounds)[:, 0] / 2)[:, None]
        allowance = min(history.excess[self.nearest], NEARLY) / max((overshoot > 0).sum(), 1) / 2
        return history.bounds + SIDES * np.where(overshoot > 0, overshoot + allowance, -margin)

    @cached_property
    def contenders(self) -> dict[int, float]:
        """The merits of the eligible trials, least first.

        On a noisy rig they are the proxy's, for the trials that are within the noise of the least.
        """
        history = self._history
        trials = np.flatnonzero(self.eligible)
        trials = trials[np.argsort(self.merits[trials], kind="stable")]
        merits = self.merits[trials]
        if len(history.scatter):
            priced = MARGIN_PRICE * self.criterion.limited * history.weights.any()
            luck = 4 * np.max(history.noise * (1 + priced))
            trials = trials[merits <= merits[0] + luck + self.slack][:CONTENDERS]
            merits = self.merit(history.proxy.losses(history.points[trials], CAUTION))
        return {int(trials[i]): float(merits[i]) for i in np.argsort(merits, kind="stable")}

    @cached_property
    def best(self) -> int:
        """Of the trials within the slack of the least merit, the best once its changes are paid for."""
        least = min(self.contenders.values())
        close = {trial: merit for trial, merit in self.contenders.items() if merit <= least + self.slack}
        return list(close)[np.argmin(list(close.values()) + self.price(self._history.points[list(close)]))]
