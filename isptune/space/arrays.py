"""Array parameters, each searched through a few of its own entries.

Those entries are the array's axes. The others follow from them, so encoding an array is reading them back.
"""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.config.parameter import Parameter, Value, dimensions, flat, nested, size_text

Vector = NDArray[np.float64]
CURVE_KNOTS, GRID_KNOTS = 6, 3
KNOWN_GRIDS = {192: 16, 221: 17, 289: 17}
"""The widths of common shading tables, by their number of entries."""
LEAST_SLOPE = 0.2
"""No step of a rising curve shrinks below this share of its segment's scale, since a flat part posterises."""


def grid_columns(values: Sequence[float]) -> int | None:
    """The width of the smooth grid that a list holds, or None if it is a curve."""
    table = np.array(values, dtype=float)
    if not np.ptp(table):
        return KNOWN_GRIDS.get(len(table))
    widths = [width for width in range(4, len(table) // 4 + 1) if len(table) % width == 0]
    # In a curve, entries a row apart differ about `width` times as much as neighbours do; in a grid, alike.
    apart = {width: np.abs(table[width:] - table[:-width]).mean() for width in widths}
    width = min(apart, key=lambda width: apart[width], default=0)
    monotonic = abs(table[-1] - table[0]) > 0.5 * np.abs(np.diff(table)).sum()
    return width if width and not monotonic and apart[width] < 2.5 * np.abs(np.diff(table)).mean() else None


class Array:
    """`shape: free`: each entry that moves is an axis. Raises ValueError if the default does not fit."""

    def __init__(self, parameter: Parameter, named: Collection[int] = ()) -> None:
        """`named` are entries that constraints name. They become axes where that is possible."""
        self.parameter = parameter
        self.default = parameter.start
        self._entries = flat(self.default)
        if parameter.pairs and len(self._entries) % 2:
            raise ValueError(f"`pairs` needs an even number of entries, not {len(self._entries)}")
        self._moving = range(len(self._entries))[parameter.moving]
        self._knots = self._lay_out([self._moving.index(i) for i in named if i in self._moving])
        self.axes = [self._moving[knot] for knot in self._knots]
        """The `flat` index of each axis's entry."""

    def _lay_out(self, named: list[int]) -> Sequence[int]:
        """Which of the moving entries are axes."""
        return range(len(self._moving))

    def _follow(self, knots: list[Any]) -> list[Any]:
        """All the moving entries, from those that are axes."""
        return knots

    def _slopes(self, moving: int) -> dict[int, float]:
        return {moving: 1.0}

    def slopes(self, index: int) -> dict[int, float]:
        """How far an entry moves with each axis, by the axes' `flat` indices."""
        if index not in self._moving:
            return {}
        return {self.axes[axis]: slope for axis, slope in self._slopes(self._moving.index(index)).items()}

    def exact(self, index: int) -> bool:
        """Whether `slopes` gives the entry with no rounding."""
        return True

    def check(self, value: Value) -> None:
        """Raise ValueError if an array of the right size does not have the shape."""
        if self.parameter.pairs and flat(value)[::2] != self._entries[::2]:
            raise ValueError("its x values differ from the default's; only the y values move")

    def build(self, knots: list[Any]) -> Value:
        """The array with these values at its axes, or the nearest that has the shape."""
        if knots == [self._entries[index] for index in self.axes]:
            try:
                return self.parameter.checked(self.default)
            except ValueError:
                pass
        entries = list(self._entries)
        entries[self.parameter.moving] = self._follow(knots)
        return nested(entries, self.default)


class Matrix(Array):
    """The entries off the diagonal are axes, and the diagonal keeps each row's sum.

    A file may hold each row under a key of its own. Such a row's largest entry is the diagonal's.
    """

    def _lay_out(self, named: list[int]) -> Sequence[int]:
        if dimensions(self.default) not in ((9,), (3, 3), (3,)) or self.parameter.pairs:
            raise ValueError(
                f"`shape: matrix` needs 3x3 entries, nested or flat, not {size_text(self.default)}"
            )
        entries = self._entries
        self._diagonal = [0, 4, 8] if len(entries) == 9 else [entries.index(max(entries))]
        self._sums = [sum(entries[start : start + 3]) for start in range(0, len(entries), 3)]
        assert self.parameter.range
        low, high = self.parameter.range
        for total in self._sums:
            if not 3 * low <= total <= 3 * high:
                raise ValueError(f"no row within the range [{low:g}, {high:g}] has the sum {total:g}")
        return [index for index in range(len(entries)) if index not in self._diagonal]

    def _follow(self, knots: list[Any]) -> list[Any]:
        assert self.parameter.range
        low, high = self.parameter.range
        entries = []
        for row, (total, index) in enumerate(zip(self._sums, self._diagonal, strict=True)):
            others = knots[2 * row : 2 * row + 2]
            # What the diagonal cannot take within the range goes back to the others: half, then the rest.
            for which, share in ((0, 0.5), (1, 1), (0, 1)):
                rest = total - sum(others)
                if abs(excess := rest - min(max(rest, low), high)) > 1e-9 * (high - low):
                    others[which] = self.parameter.decode(
                        self.parameter.encode(others[which] + share * excess)
                    )
            rest, own = total - sum(others), self._entries[index]
            others.insert(
                index % 3, self.parameter.nearest(own if abs(rest - own) < 1e-12 else round(rest, 12))
            )
            entries += others
        return entries

    def _slopes(self, moving: int) -> dict[int, float]:
        if moving in self._knots:
            return {self._knots.index(moving): 1.0}
        return {moving // 3 * 2: -1.0, moving // 3 * 2 + 1: -1.0}

    def check(self, value: Value) -> None:
        for row, total in enumerate(self._sums):
            entries = flat(value)[row * 3 : row * 3 + 3]
            if abs(sum(entries) - total) > 1e-3 * sum(map(abs, entries)):
                raise ValueError(f"row {row} has the sum {sum(entries):g}, where the default's has {total:g}")


def _spline(places: Vector, count: int, named: Collection[int]) -> tuple[list[int], Vector]:
    """Knots spread evenly over rising `places`, and the weight of each at every place."""
    from scipy.interpolate import CubicSpline

    knots = set(named)
    wanted = list(np.linspace(places[0], places[-1], count)) if count > 1 else [places.mean()]
    for index in named:  # A named entry stands in for a knot near it, but never for an end.
        distances = np.abs(np.array(wanted) - places[index])
        near = int(distances.argmin()) if wanted else 0
        if wanted and (wanted[near] not in (places[0], places[-1]) or not distances[near]):
            del wanted[near]
    for place in sorted(wanted, key=lambda place: np.abs(places - place).min())[: len(places) - len(knots)]:
        knots.add(next(int(i) for i in np.abs(places - place).argsort(kind="stable") if i not in knots))
    order = sorted(knots)
    if len(order) == 1:
        return order, np.ones((len(places), 1))
    return order, CubicSpline(places[order], np.eye(len(order)))(places)


class Smooth(Array):
    """The default plus a spline through the changes at a few knots, along a curve or over a grid."""

    def _positions(self) -> Vector:
        """Where the entries of a curve stand, from 0 to 1."""
        if not self.parameter.pairs:
            return np.linspace(0, 1, len(self._moving))
        given = self._entries[::2]
        if any(isinstance(x, str) for x in given):
            raise ValueError("with `pairs`, the x values must be numbers")
        for number, (a, b) in enumerate(pairwise(given), 1):
            if b <= a:
                raise ValueError(
                    f"with `pairs` the x values must rise, but entry {2 * number} is {b} after {a}"
                )
        x = np.array(given, dtype=float)
        return (x - x[0]) / (np.ptp(x) or 1)

    def _sides(self) -> list[Vector]:
        """The places of the entries along each dimension."""
        parameter, size = self.parameter, len(self._moving)
        sides = [side for side in dimensions(self.default) if side > 1]
        if len(sides) > 2:
            raise ValueError(f"`shape: smooth` needs a curve or a grid, not {size_text(self.default)}")
        if parameter.pairs:
            return [self._positions()]
        if len(sides) < 2 and (columns := parameter.columns or grid_columns(self._entries)):
            if size % columns:
                raise ValueError(f"{size} entries do not fill rows of {columns} columns")
            sides = [side for side in (size // columns, columns) if side > 1]
        return [np.linspace(0, 1, side) for side in sides or [1]]

    def _lay_out(self, named: list[int]) -> Sequence[int]:
        self._values = np.array(self._entries[self.parameter.moving], dtype=float)
        sides = self._sides()
        self.sides = [len(side) for side in sides]
        count = self.parameter.knots or (CURVE_KNOTS if len(sides) == 1 else GRID_KNOTS)
        pinned = np.unravel_index(np.array(named, dtype=int), self.sides)
        splines = [_spline(side, count, set(own.tolist())) for side, own in zip(sides, pinned, strict=True)]
        self._weights = np.kron(splines[0][1], splines[1][1] if len(sides) > 1 else 1)
        grid = np.arange(len(self._values)).reshape(self.sides)
        return grid[np.ix_(*(knots for knots, _ in splines))].ravel().tolist()

    def _curve(self, knots: list[Any]) -> Vector:
        # A plain sum, since a matrix product's last digit depends on the processor.
        return self._values + (self._weights * (knots - self._values[self._knots])).sum(axis=1)

    def _rounded(self, curve: Vector, knots: list[Any] | None = None) -> Vector:
        parameter = self.parameter
        assert parameter.range
        low, high = parameter.range
        if parameter.spacing:
            curve = np.round(low + np.rint((curve - low) / parameter.spacing) * parameter.spacing, 12)
        else:
            curve = np.round(curve, 6 - math.floor(math.log10(low if parameter.log else high - low)))
        curve = np.clip(curve, low, parameter.nearest(high))
        if knots:
            curve[self._knots] = knots
        return curve

    def _listed(self, curve: Vector) -> list[Any]:
        return (curve.astype(int) if self.parameter.type == "int" else curve + 0.0).tolist()

    def _follow(self, knots: list[Any]) -> list[Any]:
        return self._listed(self._rounded(self._curve(knots), knots))

    def entries(self, value: Value) -> Vector:
        """Those of an array that move."""
        return np.array(flat(value)[self.parameter.moving], dtype=float)

    def with_entries(self, moving: Vector) -> list[Any]:
        """All the `flat` entries of the allowed array that is nearest to these, at its full resolution."""
        entries = list(self._entries)
        entries[self.parameter.moving] = self._listed(self._rounded(moving))
        return entries

    def _slopes(self, moving: int) -> dict[int, float]:
        return {axis: float(w) for axis, w in enumerate(self._weights[moving]) if abs(w) > 1e-9}

    def exact(self, index: int) -> bool:
        return index in self.axes or index not in self._moving


class Rising(Smooth):
    """A smooth change of a curve that never falls."""

    def _sides(self) -> list[Vector]:
        if sum(side > 1 for side in dimensions(self.default)) > 1 and not self.parameter.pairs:
            raise ValueError(f"`shape: rising` needs one curve, not {size_text(self.default)}")
        self.check(self.default)
        x, span = self._positions(), np.ptp(self._values)
        # Knots lie closer in the shadows, where tone curves bend most, and where the curve is steep.
        return [(np.sqrt(x) + (self._values - self._values[0]) / span) / 2 if span else x]

    def check(self, value: Value) -> None:
        super().check(value)
        for index, (a, b) in zip(self._moving[1:], pairwise(flat(value)[self.parameter.moving]), strict=True):
            if b < a:
                advice = "" if self.parameter.pairs else " (x, y pairs need `pairs: true`)"
                raise ValueError(f"it is not `rising`: entry {index} falls from {a} to {b}{advice}")

    def with_entries(self, moving: Vector) -> list[Any]:
        from scipy.optimize import isotonic_regression

        assert self.parameter.range
        low, high = self.parameter.range
        scale = min(np.ptp(moving.clip(low, high)) / (np.ptp(self._values) or 1), 1)
        least = LEAST_SLOPE * scale * (self._values - self._values[0])
        return super().with_entries(least + isotonic_regression(moving - least).x.clip(low, high - least[-1]))

    def _follow(self, knots: list[Any]) -> list[Any]:
        if knots != sorted(knots):
            middle = (np.maximum.accumulate(knots) + np.minimum.accumulate(knots[::-1])[::-1]) / 2
            knots = sorted(self.parameter.decode(self.parameter.encode(value)) for value in middle)
        curve, own = self._curve(knots), np.diff(self._values)
        steps = np.diff(curve)
        segments = list(zip(pairwise(self._knots), pairwise(knots), strict=True))
        for (first, last), (low, high) in segments:
            scale = (high - low) / (own[first:last].sum() or np.inf)
            climbed = np.maximum(steps[first:last], LEAST_SLOPE * scale * own[first:last]).cumsum()
            curve[first + 1 : last + 1] = low + (high - low) * climbed / (climbed[-1] or 1)
        curve = self._rounded(curve, knots)
        for (first, last), (low, high) in segments:  # The knots have more digits than the rest.
            curve[first:last] = np.clip(curve[first:last], low, high)
        return self._listed(np.maximum.accumulate(curve))


SHAPES: dict[str, type[Array]] = {"free": Array, "matrix": Matrix, "smooth": Smooth, "rising": Rising}


def array_of(parameter: Parameter, named: Collection[int] = ()) -> Array:
    if parameter.shape != "free" and not parameter.range:
        raise ValueError(f"`shape: {parameter.shape}` needs a range")
    return SHAPES[parameter.shape](parameter, named)
