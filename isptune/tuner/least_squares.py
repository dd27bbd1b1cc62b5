"""Gauss-Newton on slopes that one probe for each parameter measures. It suits smooth controls."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from isptune.config.parameter import Params
from isptune.objectives.objective import Outcome, Term
from isptune.space import Vector
from isptune.tuner.optimizer import Optimizer

PROBE = 0.02
"""The share of its range by which a probe moves a parameter."""
RIDGE = 0.4
"""A move over a tenth of a range must earn 0.4% of the loss, so what the pictures do not show stays."""
STEPS, GAIN = 5, 0.01
"""So many steps follow the probes. If they gain this share of the loss, the slopes are measured again."""
Plan = Generator[list[Vector], Any, None]
"""Yields points, and is sent the numbers of their trials."""


class LeastSquares(Optimizer):
    """It draws no random numbers, and ends early once it gains no more."""

    _plan: Plan | None = None
    _wanted: Sequence[tuple[str, Vector]] = ()
    """The points that the plan waits for, each with its setting's key."""

    @cached_property
    def _terms(self) -> list[list[Term]]:
        """Each trial's. A failed one has none."""
        return []

    def tell(self, params: Params, outcome: Outcome | None, modelled: bool = True) -> None:
        super().tell(params, outcome, modelled)
        self._terms.append(outcome.terms if outcome else [])

    def state(self) -> None:
        """None, since the residuals are not in the history."""

    def _costs(self) -> Vector:
        history = self._history
        ridge = RIDGE * np.square(history.points - self._grid.origin).sum(axis=1)
        costs = np.log(history.losses @ history.weights + 1e-30) + ridge
        return np.where(history.allowed & ~history.failed, costs, np.inf)

    @property
    def best(self) -> int:
        return int(np.argmin(self._costs()))

    def _residual(self, trial: int) -> Vector:
        return np.concatenate([band for term in self._terms[trial] for band in term.bands])

    def _step(self, slopes: Vector, trial: int) -> Vector:
        """To the least cost within the ranges, if the trial's residual changes by these slopes."""
        from scipy.optimize import lsq_linear

        terms, point = self._terms[trial], self._history.points[trial]
        loss = sum(term.weight * term.loss for term in terms) + 1e-30
        rates = [term.weight * term.power * (term.loss + 1e-30) ** (1 - 1 / term.power) for term in terms]
        weighed = slopes * np.repeat(rates, [sum(map(len, term.bands)) for term in terms]) / loss
        root = np.linalg.cholesky(weighed @ slopes.T + RIDGE * np.eye(len(point)))
        downhill = RIDGE * (self._grid.origin - point) - weighed @ self._residual(trial)
        return np.asarray(lsq_linear(root.T, np.linalg.solve(root, downhill), (-point, 1 - point)).x)

    def _corrected(self, slopes: Vector, centre: int, trials: list[int]) -> Vector:
        """The nearest slopes that explain these trials (Broyden 1965)."""
        trials = [trial for trial in (centre, *trials) if self._terms[trial]]
        moves = self._history.points[trials] - self._history.points[centre]
        changes = np.array([*map(self._residual, trials)]) - self._residual(centre)
        return np.asarray(slopes + np.linalg.pinv(moves, 1e-6) @ (changes - moves @ slopes))

    def _descent(self, left: float) -> Plan:
        grid, history, before = self._grid, self._history, np.inf
        (best,) = yield [grid.origin]
        slopes = np.zeros((len(grid.origin), len(self._residual(best)))) if self._terms[best] else None
        while slopes is not None and self._costs()[best] < before - GAIN and left > STEPS:
            centre, before, share = history.points[best], self._costs()[best], 1.0
            moves = np.diag(np.where(centre > 0.5, -1, 1) * np.maximum(PROBE, grid.pitch))[~grid.fixed]
            probes = yield [*centre + moves[: int(min(left - STEPS, len(moves)))]]
            slopes, left = self._corrected(slopes, best, probes), left - len(probes) - STEPS
            for _ in range(STEPS):
                (trial,) = yield [history.points[best] + share * self._step(slopes, best)]
                slopes, costs = self._corrected(slopes, best, [trial]), self._costs()
                best, share = (trial, 1.0) if costs[trial] < costs[best] else (best, share / 2)

    def _proposals(self, pending: Vector, budget: float, inherited: int, closing: bool) -> Iterator[Vector]:
        told = self._history.trials
        self._plan = self._plan or self._descent(budget - 1)
        with suppress(StopIteration):
            while all(key in told for key, _ in self._wanted):
                points = self._plan.send([told[key][0] for key, _ in self._wanted] or None)
                self._wanted = [(self._history.key(self.space.decode(point)), point) for point in points]
        return (point for key, point in self._wanted if key not in told)
