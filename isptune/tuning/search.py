"""Minimising a proxy's prediction over the valid settings of a space."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from isptune.space import Space, Vector

EVALUATIONS = 30
COARSE = 12


class Cost(Protocol):
    def values(self, points: Vector) -> Vector: ...
    def gradient(self, point: Vector) -> tuple[float, Vector]: ...


class Search:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.size = len(space.free)
        self.choice = space.unordered | (space.levels == 2)
        self.coarse = (space.levels > 0) & (space.levels <= COARSE) | self.choice
        self._ticks = {
            axis: np.unique(
                [p.encode(p.decode(x)) for x in np.linspace(0, 1, p.levels * (20 if p.log else 1))]
            )
            for axis, p in enumerate(space.free.values())
            if self.coarse[axis]
        }

    def snap(self, point: Vector) -> Vector:
        return self.space.encode(self.space.decode(point))

    def round(self, points: Vector) -> Vector:
        points = np.clip(points, 0, 1)
        for axis, ticks in self._ticks.items():
            points[..., axis] = ticks[np.abs(points[..., axis, None] - ticks).argmin(axis=-1)]
        return points

    def active(self, point: Vector) -> NDArray[np.bool_]:
        idle = self.space.inactive(self.space.decode(point))
        return np.array([name not in idle for name in self.space.free])

    def _slide(
        self, cost: Cost, start: Vector, moving: NDArray[np.bool_], low: Vector, high: Vector, unit: Vector
    ) -> Vector:
        if not moving.any():
            return start
        unit = unit[moving]

        def place(x: Vector) -> Vector:
            point = start.copy()
            point[moving] += x * unit
            return point

        def function(x: Vector) -> tuple[float, Vector]:
            value, gradient = cost.gradient(place(x))
            return value, gradient[moving] * unit

        bounds = np.c_[np.minimum(low - start, 0)[moving] / unit, np.maximum(high - start, 0)[moving] / unit]
        return place(
            minimize(
                function,
                np.zeros(len(unit)),
                jac=True,
                method="L-BFGS-B",
                bounds=bounds,
                options={"maxfun": EVALUATIONS, "ftol": 1e-6},
            ).x
        )

    def minimise(self, cost: Cost, start: Vector, radius: Vector, unit: Vector) -> Vector:
        low, high = np.maximum(start - radius, 0), np.minimum(start + radius, 1)
        point = self.round(self._slide(cost, start, self.active(start) & ~self.choice, low, high, unit))
        if self._ticks:
            for _ in range(3):
                moves = [
                    (axis, tick)
                    for axis, ticks in self._ticks.items()
                    for tick in ticks
                    if self.choice[axis]
                    or abs(tick - start[axis]) <= max(radius[axis], 1.01 / (len(ticks) - 1))
                ]
                options = np.tile(point, (len(moves) + 1, 1))
                axes, ticks = np.array(moves).T
                options[np.arange(len(moves)) + 1, axes.astype(int)] = ticks
                chosen = int(np.argmin(cost.values(options)))
                if np.array_equal(options[chosen], point):
                    break
                point = options[chosen]
            point = self._slide(cost, point, self.active(point) & ~self.coarse, low, high, unit)
        return point
