"""Which of the trials to recommend."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from isptune.space import Vector
from isptune.tuner.cost import restraint_cost
from isptune.tuner.criteria import SIDES, TINY, Criterion, LeastLoss
from isptune.tuner.grid import Grid
from isptune.tuner.history import History

CAUTION = 0.3
"""Averaging renders removes noise, so the proxy underestimates a loss. This share of variance is added."""
CONTENDERS = 100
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
NUDGE = 0.3
"""The move in the cube by which the parameters' strengths are compared."""
FAINT, CHANCE_PRICE = 0.07, 6.0
"""On few measurements, a parameter below this strength must also earn so many times what chance gives."""
NIL, PROOF = 0.007, 0.3
"""An effect is unproven below the strength NIL, or if faint with a square below PROOF of its variance."""
LUCK_PRICE = 0.03
"""What such a parameter must also earn on a noisy rig."""
AMPLE = 0.1
"""In a spec, losses well below this share of their limit count as equal."""
EXACT = 1e-4
"""Losses that are small beside this share of the first trial's count as equal."""


class Ranking:
    """The trials of a history in which at least one was rendered."""

    def __init__(self, grid: Grid, history: History) -> None:
        self._grid, self._history = grid, history
        self.margin: Vector = MARGIN + SIGMAS * history.noise
        self.floor = EXACT * float(history.losses[np.argmin(history.failed)] @ history.weights) + 1e-30
        self.criterion: Criterion = history.criterion(history.bounds)
        self.losses, self.excess = history.losses, history.excess
        """Each trial's. While none meets the limits on a noisy rig, the proxy's estimates stand in."""
        if len(history.scatter) and history.excess.min() > 0:
            self.losses = history.proxy.losses(history.points, CAUTION)
            outside = np.expm1(np.maximum(self.criterion.overshoot(self.losses), 0)).sum(axis=(1, 2))
            self.excess = np.where(history.failed, np.inf, outside + TINY)
        self.merits = np.where(history.failed, np.inf, self.merit(history.points, self.losses))
        """Each trial's; lower is better."""
        if (allowed := history.allowed & ~history.failed).any():
            self.excess = np.where(allowed, self.excess, np.inf)
        else:
            self.excess = np.where(np.arange(len(history)) == np.argmin(history.failed), self.excess, np.inf)
        excess = self.excess
        self.nearest = int(np.argmin(excess))
        """A trial that is as near to the limits as any."""
        least = excess[self.nearest]
        broken = (self.criterion.overshoot(self.losses) > 0).sum(axis=(1, 2))
        self.eligible = excess <= least + min(least, NEARLY * (1 + least))
        self.eligible &= (broken <= broken[self.nearest]) | (excess == least)

    def merit(self, points: Vector, losses: Vector) -> Vector:
        """The log objective, its restraint and the price of missing margin; with no objective, (13)."""
        if not isinstance(self.criterion, LeastLoss):
            limits = np.nan_to_num(np.exp(self.criterion.bounds[:, 1]), posinf=0)
            return self.criterion.value(np.hypot(losses, AMPLE * limits))
        margin = self.margin[:, None]
        missing = np.clip(self.criterion.overshoot(losses) + margin, 0, margin).sum(axis=(-2, -1))
        restraint = restraint_cost(self._grid, points, self._history.restraint)
        return np.log(losses @ self.criterion.weights + self.floor) + restraint + MARGIN_PRICE * missing

    @cached_property
    def _changes(self) -> tuple[Vector, Vector]:
        """How each parameter changes the image near the least merit: as seen, and perhaps unseen."""
        grid, history, trial = self._grid, self._history, next(iter(self.contenders))
        centre = history.points[trial]
        moves = np.where(centre < 0.5, 1, -1) * np.maximum(NUDGE, grid.pitch)
        shares = self.criterion.worth(history.losses[trial]) * ~history.guards
        seen, unseen = history.proxy.changes(centre, shares, (centre + np.diag(moves)).clip(0, 1))
        return np.bincount(grid.owner, seen).astype(float), np.bincount(grid.owner, unseen).astype(float)

    @property
    def strengths(self) -> Vector:
        """How much each parameter may change the image, relative to the strongest."""
        lengths = np.sqrt(np.add(*self._changes))
        return lengths / (lengths.max() or 1)

    @property
    def unproven(self) -> NDArray[np.bool_]:
        """The parameters that show no effect, or a faint one that is well within the proxy's uncertainty."""
        seen, unseen = self._changes
        return self.strengths < np.where(seen < PROOF * unseen, FAINT, NIL)

    def _surcharge(self, points: Vector) -> Vector:
        """The price of the changes whose gain may be an accident of the measurements."""
        history, prices = self._history, np.zeros(len(self._grid.names))
        if history.chance:
            prices += CHANCE_PRICE * history.chance * (self.strengths < FAINT)
        if len(history.scatter):
            prices += LUCK_PRICE * self.unproven
        return self._grid.changed(points) @ prices

    def price(self, points: Vector) -> Vector:
        """What the changes from the defaults must earn."""
        return PRICE * self._grid.changed(points).sum(axis=-1) + self._surcharge(points)

    @property
    def _most_surcharge(self) -> float:
        return 2 * (CHANCE_PRICE * self._history.chance + LUCK_PRICE * bool(len(self._history.scatter)))

    def ceiling(self, points: Vector) -> Vector:
        """The highest merit at which each point could still be recommended."""
        trial, least = next(iter(self.contenders.items()))
        saved = self._surcharge(self._history.points[trial]) - self._surcharge(points)
        return least + SLACK + np.clip(saved, 0, self._most_surcharge)

    def aim(self, extra: float) -> Vector:
        """Log bounds that are inside the limits by the margin and `extra`.

        A limit that the nearest trial breaks is moved out to where a trial would still be eligible.
        """
        history = self._history
        overshoot = self.criterion.overshoot(self.losses[self.nearest])
        margin = np.minimum(self.margin + extra, np.diff(history.bounds)[:, 0] / 2)[:, None]
        allowance = min(self.excess[self.nearest], NEARLY) / max((overshoot > 0).sum(), 1) / 2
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
            trials = trials[merits <= merits[0] + luck + SLACK + self._most_surcharge][:CONTENDERS]
            points = history.points[trials]
            merits = self.merit(points, history.proxy.losses(points, CAUTION))
        return {int(trials[i]): float(merits[i]) for i in np.argsort(merits, kind="stable")}

    @cached_property
    def best(self) -> int:
        """Of the trials under their ceiling, the best once its changes are paid for."""
        trials, merits = list(self.contenders), np.array(list(self.contenders.values()))
        points = self._history.points[trials[: np.sum(merits <= merits[0] + SLACK + self._most_surcharge)]]
        merits = merits[: len(points)]
        return trials[
            np.argmin(np.where(merits <= self.ceiling(points), merits + self.price(points), np.inf))
        ]
