"""Slanted edges on anyone's chart: straight steps between two flat greys."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from isptune.alignment.geometry import Array
from isptune.chart.regions import Outline, Region, around, box, slices, within
from isptune.chart.sfr import PLATEAU, Profile, edge_profile
from isptune.chart.view import View

SIDES = (1200, 400, 250)
"""Lines are sought in the picture shrunk to these sizes."""
MOST_LINES, MOST_EDGES = 300, 40
SHORTEST, LONGEST = 24, 320
"""The length that is measured, in pixels."""
REACH, LEAST_REACH, MOST_REACH = 20, 8, 64
CONTRAST = 1.5
LEAST_SLANT, MOST_SLANT = 1.9, 40
"""Degrees from the nearer axis."""
UNEVEN = 0.1
"""As a share of the step."""


@dataclass(frozen=True)
class Edge:
    ends: Array
    """2x2: all of the line that was found. Going from the first end to the second, bright is on the right."""
    line: Array
    """The part that is measured."""
    reach: int
    profile: Profile
    uneven: float
    """How far its flat sides stray from the profile, beyond noise, as a share of the step."""

    @property
    def length(self) -> float:
        return _length(self.line)

    @property
    def slant(self) -> float:
        return float(np.degrees(np.arctan2(*np.sort(np.abs(self.line[1] - self.line[0])))))

    @property
    def darkness(self) -> float:
        """The dark side's share of the bright side's light."""
        return self.profile.dark / self.profile.bright

    @property
    def usual(self) -> bool:
        """Whether it has about the contrast of 4:1 that the standard asks for."""
        return 1 / 6 < self.darkness < 1 / 2.8

    def beside(self, distance: float, side: float) -> Outline:
        """An upright square this far from the edge's middle, on the bright side if that is positive."""
        centre = self.line.mean(0) + distance * _normal(self.line)
        return box(centre - side / 2, centre + side / 2)

    def plateaus(self) -> list[Outline]:
        """A window on the dark side, and one on the bright."""
        return [self.beside(sign * 0.65 * self.reach, self.reach / 2) for sign in (-1, 1)]

    def region(self) -> Region:
        outline = _outline(self.line, self.reach)
        return {"outline": outline, "line": (self.line - outline[0]).round(2).tolist(), "reach": self.reach}


def _length(line: Array) -> float:
    return float(np.hypot(*(line[1] - line[0])))


def _normal(line: Array) -> Array:
    x, y = (line[1] - line[0]) / _length(line)
    return np.array([-y, x])


def _outline(line: Array, reach: int) -> Outline:
    return around(np.array([line + sign * reach * _normal(line) for sign in (-1, 1)]))


def _lines(view: View, factor: int) -> Iterator[Array]:
    """Straight steps between two even sides."""
    codes = cv2.GaussianBlur(view.codes(factor), (0, 0), 0.7)
    found = cv2.createLineSegmentDetector().detect(codes)[0]
    lines = [] if found is None else sorted(found.reshape(-1, 2, 2).astype(float), key=_length, reverse=True)
    for line in lines[:MOST_LINES]:
        if _length(line) >= max((SHORTEST + 6) / factor, 8):
            points = np.linspace(line[0], line[1], 9)[1:-1] + 3 * np.array([-1, 1])[:, None, None] * _normal(
                line
            )
            x, y = np.rint(points).astype(int).clip(0, np.subtract(codes.shape[::-1], 1)).T
            (left, right), spread = codes[y, x].mean(0), codes[y, x].std(0).max()
            if abs(right - left) > max(0.12 * min(left, right), 4 * spread):
                yield (line[:: 1 if right > left else -1] + 0.5) * factor - 0.5


def _unevenness(profile: Profile) -> float:
    along, across, errors = profile.misfit
    reach = profile.positions[-1]
    cells = (along * 2.99 + 3).astype(int) * 6 + (across / reach * 3 + 3).astype(int).clip(0, 5)
    counts = np.bincount(cells).clip(1)
    noise = 1.48 * np.median(np.abs(errors - np.median(errors))) / np.sqrt(counts)
    patches = np.abs(np.bincount(cells, errors) / counts) - 5 * noise
    outer = np.abs(profile.positions) > 0.8 * PLATEAU * reach
    tails = np.abs(profile.values - (profile.positions > 0))[outer] - 3 * np.median(noise)
    return float(max(patches.max(), tails.max()))


def _traced(view: View, ends: Array, line: Array, reach: int) -> Edge | None:
    outline = _outline(line, reach)
    if not view.holds(around(outline, 3)):
        return None
    profile = edge_profile(view.plane(slices(outline)), line - outline[0], reach)
    line = profile.line + outline[0]
    steps = profile.bright > max(CONTRAST * profile.dark, 0) and profile.values.any()
    if not steps or profile.bend > 0.02 * _length(line) or not view.holds(_outline(line, reach)):
        return None
    return Edge(ends, line, reach, profile, _unevenness(profile))


def _one_tint(view: View, edge: Edge) -> bool:
    dark, bright = (view.color(shape).clip(0) for shape in edge.plateaus())
    tint = np.abs(dark - bright * dark.sum() / max(bright.sum(), 1e-9)).max()
    noise = edge.profile.misfit[2].std() * 8 / edge.reach
    return bool(tint < 0.2 * dark.mean() + (0.02 + noise) * bright.mean())


def _edge(view: View, ends: Array) -> Edge | None:
    """The widest clean strip along a line, clear of the corners at its ends."""
    length = _length(ends)
    kept = min(length - 2 * max(0.1 * length, 3 if view.holds(ends, 8) else 10), LONGEST)
    if kept < SHORTEST:
        return None
    line = ends.mean(0) + (ends - ends.mean(0)) * kept / length
    first = _traced(view, ends, line, int(np.clip(length / 12, LEAST_REACH, 24)))
    if first is None or first.uneven > 4 * UNEVEN:
        return None
    widest = np.clip(5 * first.profile.rise, REACH, MOST_REACH)
    for reach in (round(widest), round(0.65 * widest), round(0.4 * widest)):
        edge = _traced(view, ends, first.line, reach)
        if edge and edge.uneven < UNEVEN and edge.profile.rise < 0.6 * reach:
            return edge if _one_tint(view, edge) else None
    return None


def _covers(edge: Edge, line: Array) -> bool:
    """Whether a line's middle lies on an edge that is known already."""
    offset = line.mean(0) - edge.ends.mean(0)
    across = abs(offset @ _normal(edge.ends))
    return bool(across < edge.reach / 2 and np.hypot(*offset) < (_length(edge.ends) + _length(line)) / 2.5)


def _follows(edge: Edge, other: Edge) -> bool:
    """Whether `other` is the next side of the same square."""
    short, long = sorted((_length(edge.ends), _length(other.ends)))
    near = np.hypot(*(other.ends[0] - edge.ends[1])) < 0.3 * short and long < 2.5 * short
    alike = abs(edge.darkness - other.darkness) < 0.01 + 0.3 * max(edge.darkness, other.darkness)
    return bool(near and alike and abs(_normal(edge.ends) @ _normal(other.ends)) < 0.5)


def _sides_of_squares(edges: list[Edge]) -> list[Edge]:
    if not edges:
        return []
    steps = np.array([[_follows(edge, other) for other in edges] for edge in edges], int)
    closed = np.linalg.matrix_power(steps, 4).diagonal()
    return [edge for edge, ring in zip(edges, closed, strict=True) if ring]


def _stands_alone(view: View, edge: Edge) -> bool:
    """Whether an edge that is no side of a square is too long and clean to be a door's or a table's."""
    shorter = min(view.height, view.width)
    if _length(edge.ends) < max(0.1 * shorter, min(80, 0.4 * shorter)) or edge.slant > 20:
        return False
    clear = min(max(2 * edge.reach, 0.04 * shorter), 0.15 * shorter)
    wide = _traced(view, edge.ends, edge.line, round(clear)) if clear > edge.reach else edge
    return wide is not None and max(edge.uneven, wide.uneven) < UNEVEN / 4


def _fault(view: View, edge: Edge) -> str:
    dark, bright = edge.plateaus()
    if view.clipped(bright, 0.6):
        return "clipped on the bright side; shorten the exposure"
    if (view.samples(dark) <= 0).mean() > 0.5:
        return "clipped on the dark side; use a chart of about 4:1 contrast"
    if edge.slant < LEAST_SLANT or edge.length * np.tan(np.radians(edge.slant)) < 1.5:
        return "not slanted; turn the chart by about 5 degrees"
    return "too near the diagonal; slant them by about 5 degrees" if edge.slant > MOST_SLANT else ""


@dataclass(frozen=True)
class Edges:
    usable: list[Edge]
    squares: list[Edge]
    """All sides of squares, slanted or not."""
    surely: bool
    """Whether slanted squares were seen, which only a chart has."""
    fault: str = ""
    """Why none is usable, where some were seen."""


def find_edges(view: View, taken: list[Outline]) -> Edges:
    """The sides of slanted squares, or else lone edges.

    `taken` are rectangles that hold other charts. Beside one, a lone edge needs the usual contrast.
    """
    edges: list[Edge] = []
    lines = (line for factor in view.reductions(SIDES) for line in _lines(view, factor))
    # Noise breaks a line into pieces at the finer scales, so the longest of any scale goes first.
    for line in sorted(lines, key=_length, reverse=True)[:MOST_LINES]:
        known = within(line.mean(0), taken) or any(_covers(edge, line) for edge in edges)
        if not known and (edge := _edge(view, line)):
            edges.append(edge)
    squares = _sides_of_squares(edges)
    slanted = [edge for edge in squares if edge.slant >= LEAST_SLANT]
    # The borders of grey patches have any contrast.
    slanted = [edge for edge in slanted if edge.usual] or slanted
    lone = (edge for edge in edges if (edge.usual or not taken) and _stands_alone(view, edge))
    seen = slanted or list(lone) or squares
    faults = [_fault(view, edge) for edge in seen]
    usable = [edge for edge, fault in zip(seen, faults, strict=True) if not fault][:MOST_EDGES]
    fault = "" if usable or not faults else f"its edges are {max(faults, key=faults.count)}"
    return Edges(usable, squares, bool(slanted), fault)
