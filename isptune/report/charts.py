"""The geometry of a chart. The `chart` macro in templates/parts.html draws it as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from isptune.report.words import value

LEFT, RIGHT, TOP, BOTTOM = 58, 446, 24, 226
"""The edges of the plot, in the SVG's units."""
COLOURS = ("muted", "accent", "second", "good", "bad", "warn", "ink")
MAX_POINTS = 1000
"""Longer series are thinned, so that a page's size does not grow with the budget."""


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[tuple[float, float | None]]
    mark: Literal["line", "dashed", "steps", "dots", "crosses", "links"] = "line"
    """`links` joins each two points."""
    colour: str = "accent"
    names: Sequence[str] = ()
    """A text beside each point."""
    swatches: Sequence[str] = ()
    """A CSS colour for each point, drawn as a square."""


@dataclass(frozen=True)
class Axis:
    title: str
    log: bool = False
    """Logarithmic, if the values are positive and far enough apart for that to matter."""
    top: float | None = None
    """Values above it are drawn at the edge."""
    whole: bool = False
    names: Sequence[str] = ()
    """For an axis of choices: what 0, 1, ... stand for."""
    holds: Sequence[float] = ()
    """Values that the axis reaches, whatever the points are."""


class _Scale:
    def __init__(self, axis: Axis, values: list[float], start: float, end: float) -> None:
        self.axis, self.start, self.end = axis, start, end
        values = [*values, *axis.holds]
        self.low = min(values)
        self.high = max(values) if axis.top is None else max(min(axis.top, max(values)), self.low)
        self.log = axis.log and self.low > 0 and self.high > 5 * self.low
        if self.high - self.low <= 1e-9 * abs(self.high):
            spread = 1 if axis.whole else abs(self.high) * 0.1 or 1
            self.low, self.high = self.low - spread, self.high + spread

    def __call__(self, number: float) -> float:
        low, high, at = ((math.log(x) if self.log else x) for x in (self.low, self.high, number))
        share = min(0.04 + 0.92 * (at - low) / (high - low), 1)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        if self.axis.names:
            every = [(self(n), name[:12]) for n, name in enumerate(self.axis.names)]
            return every[:: len(every) // 7 + 1]
        if self.log:
            first, last = math.floor(math.log10(self.low)), math.ceil(math.log10(self.high))
            leading = (1, 2, 3, 5) if last - first < 3 else (1, 3) if last - first < 5 else (1,)
            powers = range(first, last + 1, (last - first) // 7 + 1)
            numbers = [lead * 10.0**power for power in powers for lead in leading]
        else:
            rough = (self.high - self.low) / 6
            decade = 10.0 ** math.floor(math.log10(rough))
            step = next(lead * decade for lead in (1, 2, 5, 10) if lead * decade >= rough)
            step = max(step, 1) if self.axis.whole else step
            numbers = [n * step for n in range(math.floor(self.low / step), math.ceil(self.high / step) + 1)]
        slack = 1e-9 * self.low if self.log else 0.03 * (self.high - self.low)
        return [(self(x), value(float(x))) for x in numbers if self.low - slack <= x <= self.high + slack]


def _path(points: list[tuple[float, float]], mark: str) -> str:
    if mark == "dots":
        return "".join(f"M{x} {y}h0" for x, y in points)
    if mark == "crosses":
        return "".join(f"M{x} {y}m-3-3l6 6m0-6l-6 6" for x, y in points)
    if mark == "links":
        return "".join(f"{'L' if n % 2 else 'M'}{x} {y}" for n, (x, y) in enumerate(points))
    rest = "".join(f"H{x}V{y}" if mark == "steps" else f"L{x} {y}" for x, y in points[1:])
    return f"M{points[0][0]} {points[0][1]}{rest or 'h0'}"


class Drawn(NamedTuple):
    series: Series
    places: list[tuple[float, float]]
    path: str


class Chart(NamedTuple):
    title: str
    x: _Scale
    y: _Scale
    drawn: list[Drawn]


def chart(title: str, x: Axis, y: Axis, series: Sequence[Series], taller: int = 0) -> Chart | None:
    """None if there is no point to draw."""
    known = [(one, points) for one in series if (points := [(a, b) for a, b in one.points if b is not None])]
    if not known:
        return None
    across = _Scale(x, [a for _, points in known for a, _ in points], LEFT, RIGHT)
    up = _Scale(y, [b for _, points in known for _, b in points], BOTTOM + taller, TOP)
    drawn = []
    for one, points in known:
        kept = [*points[: -1 : len(points) // MAX_POINTS + 1], points[-1]]
        places = [(across(a), up(b)) for a, b in kept]
        drawn.append(Drawn(one, places, _path(places, one.mark)))
    return Chart(title, across, up, drawn)
