"""A space's rules for many points at once: steps, conditions and constraints, in the unit cube."""

from collections.abc import Collection, Iterator
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray

from isptune.config.parameter import Parameter
from isptune.space import Space, Vector

COARSE = 12
"""An axis with at most this many values is searched value by value; a finer one as if it were continuous."""
ENUMERATED = 100_000
PROJECTIONS = 12


def _ticks(parameter: Parameter) -> Vector:
    """The position of each value of a discrete parameter."""
    if parameter.range is None:
        return np.linspace(0, 1, parameter.levels)
    values = parameter.range[0] + parameter.spacing * np.arange(parameter.levels)
    return np.array([parameter.encode(parameter.nearest(value)) for value in values])


def _numbers(parameter: Parameter, positions: Vector) -> Vector:
    """A numeric parameter's values, without rounding."""
    if parameter.range is None:
        return np.interp(positions, _ticks(parameter), np.array(parameter.choices, dtype=float))
    low, high = parameter.range
    return low * (high / low) ** positions if parameter.log else low + positions * (high - low)


class Grid:
    """Points are rows. Those that it returns are close to valid; `Space.decode` has the last word."""

    def __init__(self, space: Space, fixed: Collection[str] = ()) -> None:
        self.space = space
        self.origin = space.origin
        self.names = space.tuned
        numbers = {name: number for number, name in enumerate(self.names)}
        self.owner = np.array([numbers[name] for name in space.owners])
        """Each axis's parameter, as an index into `names`."""
        self.fixed = np.isin(space.owners, list(fixed))
        """Axes that stay at their defaults, though the trials that are told may have moved them."""
        self._axes = list(space.free.values())
        self.choice = space.unordered | (space.levels == 2)
        """Axes with no "in between"."""
        self.coarse = self.choice | (space.levels > 0) & (space.levels <= COARSE)
        self.ticks = {int(axis): _ticks(self._axes[axis]) for axis in np.flatnonzero(self.coarse)}
        self.pitch = np.where(self.choice, 1, (space.levels > 0) / np.maximum(space.levels - 1, 1))
        """The shortest move along each axis."""
        parents = {name for parameter in self._axes for name in parameter.when}
        parents |= {name for parameter in space.parameters.values() for name in parameter.when}
        self._parents = {name: axis for axis, name in enumerate(space.free) if name in parents}
        rules = space.constraints
        self._weights = np.array([[c.weights.get(name, 0.0) for name in space.free] for c in rules])
        self._offsets = np.array([c.offset for c in rules])
        self._bound = np.flatnonzero(np.any(self._weights, axis=0))
        self.equality = np.array([c.relation == "==" for c in rules], dtype=bool)
        # Constraints are measured in lengths of the cube, and a strict one keeps a step of room.
        self._lengths, self._room = np.ones(len(rules)), np.zeros(len(rules))
        if rules:
            self._lengths = np.linalg.norm(slopes := self.slopes(self.origin), axis=1) + 1e-30
            step = np.where(slopes != 0, np.abs(slopes) * self.pitch, np.inf).min(axis=1) / self._lengths
            self._room = np.where([c.relation == "<" for c in rules], np.clip(step, 1e-5, 1), 0)

    def active(self, points: Vector) -> NDArray[np.bool_]:
        """Which axes matter at each point, by the parameters' `when`. A fixed one never does."""
        if not self._parents:
            return np.broadcast_to(~self.fixed, points.shape)
        rows = []
        for point in np.atleast_2d(points):
            switches = {name: self._axes[axis].decode(point[axis]) for name, axis in self._parents.items()}
            idle = self.space.inactive(self.space.defaults | switches)
            rows.append([name not in idle for name in self.space.owners])
        return np.reshape(rows, points.shape) & ~self.fixed

    def changed(self, points: Vector) -> NDArray[np.bool_]:
        """Which parameters differ from their defaults at each point."""
        return np.logical_or.reduceat(
            points != self.origin, np.flatnonzero(np.diff(self.owner, prepend=-1)), -1
        )

    def strayed(self, points: Vector) -> NDArray[np.bool_]:
        """Whether each point has moved a fixed axis."""
        return np.asarray((points != self.origin)[..., self.fixed].any(axis=-1))

    def tied(self, axis: int) -> NDArray[np.bool_]:
        """The axes that equalities join to this one, directly or not."""
        tied = np.arange(len(self.origin)) == axis
        rows = [row != 0 for row in self._weights[self.equality]]
        for _ in rows:
            tied = np.any([tied, *(row for row in rows if row[tied].any())], axis=0)
        return tied

    def _values(self, points: Vector) -> Vector:
        values = np.zeros(points.shape)
        for axis in self._bound:
            values[..., axis] = _numbers(self._axes[axis], points[..., axis])
        return values

    def excess(self, points: Vector) -> Vector:
        """Points x constraints: at most 0 where an inequality holds, and 0 where an equality does."""
        return (self._values(points) @ self._weights.T + self._offsets) / self._lengths + self._room

    def slopes(self, points: Vector) -> Vector:
        """Points x constraints x axes: the derivative of `excess`."""
        rates = (self._values(points + 1e-6) - self._values(points - 1e-6)) / 2e-6
        return rates[..., None, :] * self._weights / self._lengths[:, None]

    def violation(self, points: Vector) -> Vector:
        if not self.space.constraints:
            return np.zeros(len(points))
        excess = self.excess(points)
        return np.where(self.equality, np.abs(excess), np.maximum(excess, 0)).sum(axis=1)

    def _project(self, points: Vector, movable: NDArray[np.bool_]) -> Vector:
        """Step onto each broken constraint in turn."""
        for _ in range(PROJECTIONS):
            if self.violation(points).max() < 1e-7:
                break
            slopes = self.slopes(points) * movable[:, None]
            for row, equality in enumerate(self.equality):
                excess = self.excess(points)[:, row, None]
                push = -slopes[:, row] * (excess if equality else np.maximum(excess, 0))
                slope = slopes[:, row] * np.where(push > 0, points < 1, points > 0)
                points = np.clip(points + push / ((slope**2).sum(axis=1, keepdims=True) + 1e-12), 0, 1)
        return points

    def neighbours(self, point: Vector, axis: int) -> Vector:
        """Two copies of a point, with an axis at the values just below and above its position."""
        parameter, half = self._axes[axis], self.pitch[axis] / 2
        points = np.tile(point, (2, 1))
        points[:, axis] = [parameter.encode(parameter.decode(point[axis] + side)) for side in (-half, half)]
        return points

    def _round(self, points: Vector) -> Vector:
        points = np.clip(points, 0, 1)
        for axis, ticks in self.ticks.items():
            points[:, axis] = ticks[np.abs(points[:, axis, None] - ticks).argmin(axis=1)]
        return points

    def settle(self, points: Vector, held: NDArray[np.bool_] | None = None) -> Vector:
        """Coarse axes on their values, inactive ones at their defaults, and the constraints nearly met.

        Axes that are `held` do not move for a constraint.
        """
        points = self._round(points)
        active = self.active(points)
        points = np.where(active, points, self.origin)
        if self.space.constraints:
            movable = active if held is None else active & ~held
            points = self._round(self._project(points, movable & ~self.choice))
            points = self._project(points, movable & ~self.coarse)
        return points

    def everything(self) -> Iterator[Vector]:
        """The valid points of a finite space, for when random draws find no new one."""
        if not self.space.levels.all() or self.space.levels.max() > ENUMERATED:
            return
        grid = islice(product(*map(_ticks, self._axes)), ENUMERATED)
        while batch := list(islice(grid, 1000)):
            points = np.array(batch)
            # Without the room that strict constraints keep, which may exceed a step; decoding checks them.
            yield from points[self.violation(points) <= self._room.sum() + 1e-7]
