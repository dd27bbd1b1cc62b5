"""Minimising a cost over the valid settings near a point."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from isptune.space import Vector
from isptune.tuner.cost import Cost
from isptune.tuner.grid import Grid

EVALUATIONS = 30
CHANGES = 3
"""How many discrete parameters one search may change by trying their values, and how many it may round."""
CANDIDATES = 48
"""How many random points are compared at a time."""
ROUGH = 0.1
"""A step shows if it is over this share of the axis's unit."""


class Search:
    """A search within `radius` of `start`. Along each axis, `unit` changes the cost by about 1."""

    def __init__(self, grid: Grid, cost: Cost, start: Vector, radius: Vector, unit: Vector) -> None:
        self._grid, self._cost, self._start, self._unit = grid, cost, start, unit
        radius = np.where(radius > 0, np.maximum(radius, grid.pitch + 1e-9), 0)
        self._low, self._high = np.maximum(start - radius, 0), np.minimum(start + radius, 1)

    def _slide(self, start: Vector, held: NDArray[np.bool_]) -> Vector:
        """Follow the gradient, as if every axis that is not held were continuous."""
        grid = self._grid
        moving = grid.active(start) & ~held & (self._low < self._high)
        if not moving.any():
            return start
        unit = self._unit[moving]

        def place(x: Vector) -> Vector:
            point = start.copy()
            point[moving] += x * unit
            return point

        def function(x: Vector) -> tuple[float, Vector]:
            value, gradient = self._cost.gradient(place(x))
            return value, gradient[moving] * unit

        def rule(kind: str, rows: NDArray[np.bool_]) -> dict[str, Any]:
            return {
                "type": kind,
                "fun": lambda x: -grid.excess(place(x))[rows],
                "jac": lambda x: -grid.slopes(place(x))[rows][:, moving] * unit,
            }

        solver: dict[str, Any] = {"method": "L-BFGS-B", "options": {"maxfun": EVALUATIONS, "ftol": 1e-6}}
        if grid.space.constraints and (felt := grid.slopes(start)[:, moving].any(axis=1)).any():
            kinds = {"eq": felt & grid.equality, "ineq": felt & ~grid.equality}
            rules = [rule(kind, rows) for kind, rows in kinds.items() if rows.any()]
            solver = {"method": "SLSQP", "options": {"maxiter": EVALUATIONS // 2}, "constraints": rules}
        box = np.c_[np.minimum(self._low - start, 0), np.maximum(self._high - start, 0)]
        bounds = box[moving] / unit[:, None]
        return place(minimize(function, np.zeros(len(unit)), jac=True, bounds=bounds, **solver).x)

    def _least(self, options: Vector) -> Vector:
        """The cheapest of the points that are nearest to the constraints."""
        return options[np.lexsort([self._cost.values(options), self._grid.violation(options) // 1e-5])[0]]

    def _switch(self, point: Vector, rng: np.random.Generator) -> Vector:
        """The best of `point` and its neighbours that differ in one coarse axis."""
        moves = np.array(
            [
                (axis, tick)
                for axis, ticks in self._grid.ticks.items()
                for tick in ticks
                if tick != point[axis] and self._low[axis] <= tick <= self._high[axis]
            ]
        ).reshape(-1, 2)
        axes, ticks = rng.permutation(moves)[: 2 * CANDIDATES].T
        options = np.tile(point, (len(axes) + 1, 1))
        options[np.arange(len(axes)) + 1, axes.astype(int)] = ticks
        options = self._grid.settle(options, self._low == self._high)
        return self._least(options)

    def _snap(self, point: Vector) -> Vector:
        """Round the fine registers whose steps show, and let the other axes make up for it."""
        grid, held = self._grid, self._grid.coarse.copy()
        roughness = grid.pitch / self._unit * (~held & grid.active(point) & (self._low < self._high))
        for axis in np.argsort(-roughness, kind="stable")[: min((roughness > ROUGH).sum(), CHANGES)]:
            held[axis] = True
            options = grid.settle(grid.neighbours(point, int(axis)), held | (self._low == self._high))
            point = self._least(options)
        return self._slide(point, held) if held.any() else point

    def slide(self) -> Vector:
        """The optimum if every axis but the choices were continuous."""
        return self._slide(self._start, self._grid.choice)

    def run(self, rng: np.random.Generator) -> Vector:
        grid = self._grid
        point = grid.settle(self.slide()[None], self._low == self._high)[0]
        for _ in range(CHANGES * grid.coarse.any()):
            point, before = self._switch(point, rng), point
            if np.array_equal(point, before):
                break
        return self._snap(point)
