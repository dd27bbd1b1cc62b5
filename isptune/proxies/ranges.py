"""The part of the settings that a network is trained on, and finding one in which renders are usable.

Among dozens of parameters, nearly every uniformly random setting spoils the picture. A network then learns
the few large effects, and misses the small ones that the tuning is about.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import lsq_linear

from isptune.config.parameter import Parameter, Params, flat
from isptune.space import Space, Vector

SPREAD = 1.4
"""All axes at the ends of their ranges change the picture by about this many times its error."""
WIDEST = 0.25
"""The most that a range reaches to each side, as a share of its parameter's."""
FIRST_PROBE = 0.1
STRIDE = 0.3
"""The most that a round moves the centre along an axis."""
RESTRAINT = 0.01
"""A move of `STRIDE` along one axis has to remove this share of the squared error."""
WORTHWHILE = 0.9
"""The centre moves only if that leaves less than this share of the squared error."""
PROBED_SHARE = 0.45
"""Of the renders, the most that go to finding the ranges."""
GRID = 1024
"""Positions are rounded to these parts, so that another processor's last digits give the same settings."""
Residuals = Callable[[Sequence[Params]], list[Vector | None]]
"""Renders settings, and gives each one's difference from the targets. None where the ISP failed."""


@dataclass(frozen=True)
class Ranges:
    """A box in the unit cube. All its fields are JSON."""

    low: list[float]
    high: list[float]
    choices: list[list[float] | None]
    """The positions that are allowed on each axis, where those are not all between `low` and `high`."""
    centre: list[float] | None = None
    """The usable setting that the ranges were found around."""

    @classmethod
    def between(cls, low: Vector, high: Vector) -> Self:
        return cls(low.clip(0, 1).tolist(), high.clip(0, 1).tolist(), [None] * len(low))

    @classmethod
    def whole(cls, space: Space) -> Self:
        return cls.between(np.zeros(len(space.free)), np.ones(len(space.free)))

    @classmethod
    def declared(cls, space: Space, narrower: Mapping[str, Parameter]) -> Self:
        """Where the values of `narrower`, which are the space's parameters with other ranges, lie in it."""
        stops: list[list[float]] = []
        choices: list[list[float] | None] = []
        for axis, owner in zip(space.free.values(), space.owners, strict=True):
            own = narrower[owner]
            values: Any = own.choices or own.range if own.free else flat(own.start)
            stops.append([float(np.clip(axis.encode(value), 0, 1)) for value in values])
            choices.append(stops[-1] if axis.unordered else None)
        return cls([*map(min, stops)], [*map(max, stops)], choices)

    def including(self, points: Vector) -> Self:
        """Widened to the NxD points, which constraints and conditions may have moved outside."""
        low, high = np.minimum(self.low, points.min(axis=0)), np.maximum(self.high, points.max(axis=0))
        return replace(self, low=low.tolist(), high=high.tolist())

    def nearest(self, point: Vector) -> Vector:
        point = np.clip(point, self.low, self.high)
        for axis, stops in enumerate(self.choices):
            if stops:
                point[axis] = stops[np.abs(np.subtract(stops, point[axis])).argmin()]
        return point

    def holds(self, point: Vector) -> bool:
        return bool(np.allclose(self.nearest(point), point))

    def sample(self, space: Space, rng: np.random.Generator) -> Params:
        """A uniformly random setting. The values at the ends are as likely as the others."""
        half = _steps(space) / 2
        return space.decode(self.nearest(rng.uniform(self.low - half, self.high + half)))


def _steps(space: Space) -> Vector:
    """The mean distance between neighbouring values on each axis; 0 where it is continuous."""
    return (space.levels > 0) / np.maximum(space.levels - 1, 1)


def _rounded(values: Vector) -> Vector:
    return np.rint(values * GRID) / GRID


def _probe(
    space: Space, centre: Vector, reach: Vector, groups: list[Any], residuals: Residuals
) -> tuple[Vector, list[Vector | None]]:
    """Move each group of axes in turn. Returns the moves that were made, a row each, and the residuals."""
    step = np.maximum(reach, _steps(space)) * np.where(centre > 0.5, -1, 1)
    axes = np.arange(len(centre))
    settings = [space.decode(centre + step * np.isin(axes, group)) for group in groups]
    return np.array([space.encode(setting) - centre for setting in settings]), residuals(settings)


def _better_centre(centre: Vector, residual: Vector, moves: Vector, changes: Vector) -> tuple[Vector, float]:
    """A damped Gauss-Newton step, as a blend of the probes, and the squared error that it should leave."""
    lengths = np.abs(moves).max(axis=1).clip(1e-9)
    damping = np.diag(np.sqrt(RESTRAINT * residual @ residual) * lengths / STRIDE)
    ends = [(np.where(moves * sign > 0, 1, 0) - centre) for sign in (-1, 1)]
    room = [
        np.where(moves != 0, np.abs(end), STRIDE).min(axis=1).clip(1e-9, STRIDE) / lengths for end in ends
    ]
    basis, triangle = np.linalg.qr(np.vstack([changes.T, damping]))
    shares = lsq_linear(triangle, -residual @ basis[: len(residual)], (-room[0], room[1])).x
    return _rounded(centre + shares @ moves), float(np.square(residual + shares @ changes).sum())


def find_ranges(space: Space, residuals: Residuals, renders: int) -> Ranges:
    """Ranges around a usable setting, in which each axis changes the picture about equally.

    That centre starts at the defaults, and moves towards the targets for as long as that clearly helps.
    """
    count, allowed = len(space.free), int(PROBED_SHARE * renders)
    groups = np.array_split(np.arange(count), max(min(count, allowed - 2), 1))
    centre, reach = space.origin, np.full(count, FIRST_PROBE)
    (residual,) = residuals([space.decode(centre)])
    for left in reversed(range(max(allowed // (len(groups) + 1), 1))):
        if residual is None:
            break
        moves, found = _probe(space, centre, reach, groups, residuals)
        changes = np.array([0 * residual if own is None else own - residual for own in found])
        # The least change of all stands for a rig's own noise.
        energies = np.square(changes).sum(axis=1)
        energies -= min((e for e in energies if e), default=0) * (np.count_nonzero(energies) > 4)
        moved, expected = _better_centre(centre, residual, moves, changes)
        error = residual @ residual
        nearer = residuals([space.decode(moved)])[0] if expected < WORTHWHILE * error else None
        if improved := nearer is not None and nearer @ nearer < error:
            centre, residual = space.encode(space.decode(moved)), nearer
        for group, move, energy, own in zip(groups, moves, energies, found, strict=True):
            size = np.abs(move[group])
            ratio = SPREAD * np.sqrt(residual @ residual / len(groups) / max(energy, 1e-30))
            reach[group] = np.where(size > 0, size * (0.5 if own is None else ratio), WIDEST)
        reach = _rounded(reach).clip(1 / GRID, WIDEST)
        if not (improved and left):
            break
    reach = np.where(space.unordered, 1, np.maximum(reach, _steps(space)))
    return replace(Ranges.between(centre - reach, centre + reach), centre=centre.tolist())
