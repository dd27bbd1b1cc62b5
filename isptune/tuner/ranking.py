"""Which of the trials to recommend."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from isptune.proxies.base import CAUTION
from isptune.space import Vector
from isptune.tuner.cost import restraint, restraint_cost
from isptune.tuner.criteria import SIDES, TINY, Criterion, LeastLoss
from isptune.tuner.grid import Grid
from isptune.tuner.history import History

# Shares of a loss.
MARGIN, SIGMAS = 0.015, 2.5
"""A result should be inside each limit by MARGIN, and by SIGMAS times the noise of a capture."""
MARGIN_PRICE = 30.0
"""The objective given up for margin: 30% for 1%."""
NEARLY = 0.01
"""When no trial meets the limits, those within this of the nearest are judged by the objective."""
GAIN = 0.01
"""The least gain that counts. Changing n parameters must earn GAIN log(1 + n)."""
FAINT, CHANCE_PRICE = 0.07, 6.0
"""A parameter below the strength FAINT must also earn so many times what chance gives."""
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
        if not (allowed := history.allowed & ~history.failed).any():
            allowed = np.arange(len(history)) == np.argmin(history.failed)
        self.excess = excess = np.where(allowed, self.excess, np.inf)
        self.nearest = int(np.argmin(excess))
        """A trial that is as near to the limits as any."""
        least = excess[self.nearest]
        broken = (self.criterion.overshoot(self.losses) > 0).sum(axis=(1, 2))
        eligible = excess <= least + min(least, NEARLY * (1 + least))
        self._eligible = np.flatnonzero(eligible & ((broken <= broken[self.nearest]) | (excess == least)))
        self._lowest = int(self._eligible[np.argmin(self.criterion.value(self.losses[self._eligible]))])
        self._worth = self.criterion.worth(history.losses[self._lowest])
        reach = history.proxy.reach(history.points[self._lowest], self._worth)
        self._restraint = restraint(grid, history, self._lowest, reach) * history.restrained

    def merit(self, points: Vector, losses: Vector) -> Vector:
        """The log objective, its restraint and the price of missing margin; with no objective, (13)."""
        if not isinstance(self.criterion, LeastLoss):
            limits = np.nan_to_num(np.exp(self.criterion.bounds[:, 1]), posinf=0)
            return self.criterion.value(np.hypot(losses, AMPLE * limits))
        margin = self.margin[:, None]
        missing = np.clip(self.criterion.overshoot(losses) + margin, 0, margin).sum(axis=(-2, -1))
        distance = restraint_cost(self._grid, points, self._restraint)
        return np.log(losses @ self.criterion.weights + self.floor) + distance + MARGIN_PRICE * missing

    @cached_property
    def _changes(self) -> Vector:
        """2 x parameters: the squared change of the image over half a range, as seen and perhaps unseen."""
        grid, history = self._grid, self._history
        centre = history.points[self._lowest]
        moves = np.where(centre < 0.5, 1, -1) * np.maximum(0.5, grid.pitch)
        points = (centre + np.diag(moves)).clip(0, 1)
        changes = history.proxy.changes(centre, self._worth * ~history.guards, points)
        return np.array([np.bincount(grid.owner, each) for each in changes])

    @property
    def strengths(self) -> Vector:
        """How much each parameter may change the image, relative to the strongest."""
        lengths = np.sqrt(self._changes.sum(axis=0))
        return lengths / (lengths.max() or 1)

    @property
    def unproven(self) -> NDArray[np.bool_]:
        """The faint parameters whose effect is within the proxy's uncertainty, or too small to matter."""
        seen, unseen = self._changes
        return self.strengths < np.where(seen < unseen, FAINT, FAINT**2)

    def price(self, points: Vector) -> Vector:
        """What the changes from the defaults must earn (16). A gain that may be an accident counts less."""
        history, changed = self._history, self._grid.changed(points)
        price = GAIN * np.log1p(changed.sum(axis=-1))
        if history.chance:
            price += CHANCE_PRICE * history.chance * np.log1p(changed @ (1.0 * (self.strengths < FAINT)))
        if len(history.scatter):
            price += CHANCE_PRICE * GAIN * np.tanh(changed @ (0.5 * self.unproven))
        return np.asarray(price)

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
    def best(self) -> int:
        """The eligible trial of least merit, once its changes are paid for."""
        history, trials = self._history, self._eligible
        points, losses = history.points[trials], self.losses[trials]
        if len(history.scatter):
            # The proxy has averaged the noise, and is believed as far as that noise can explain.
            spread = np.exp(SIGMAS * (history.noise + GAIN))
            losses = np.clip(history.proxy.losses(points, CAUTION), losses / spread, losses * spread)
        return int(trials[np.argmin(self.merit(points, losses) + self.price(points))])
