"""Slanted edges on anyone's chart: straight steps between two flat greys, whatever shape they belong to."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from isptune.alignment.geometry import Array
from isptune.chart.regions import Outline, Region, around, box, slices, within
from isptune.chart.sfr import PLATEAU, Profile, edge_profile
from isptune.chart.view import View

SIDES = (1200, 400, 250)
"""Lines are sought in the picture shrunk to these sizes."""
MOST_LINES, MOST_EDGES = 600, 48
SHORTEST, LONGEST = 24, 320
"""The length that is measured, in pixels."""
REACH, LEAST_REACH, MOST_REACH = 20, 8, 64
CONTRAST = 1.5
LEAST_SLANT, MOST_SLANT = 1.9, 42
"""Degrees from the nearer axis."""
UNEVEN = 0.1
"""As a share of the step."""
COMPANY = 4
"""A chart repeats its edges, at least this often. A scene's each have their own contrast."""
CENTRE, CORNERS = 0.3, 0.5
"""Where these places end and begin, as a share of the way from the frame's centre to a corner."""


@dataclass(frozen=True, eq=False)
class Edge:
    ends: Array
    """2x2: all of the line that was found. Going from the first end to the second, bright is on the right."""
    line: Array
    """The part that is measured."""
    reach: int
    profile: Profile
    uneven: float
    """How far its flat sides stray from the profile, beyond noise, as a share of the step."""

    @cached_property
    def length(self) -> float:
        return _length(self.line)

    @cached_property
    def slant(self) -> float:
        return float(np.degrees(np.arctan2(*np.sort(np.abs(self.line[1] - self.line[0])))))

    @cached_property
    def direction(self) -> float:
        """Degrees, from 0 to 180."""
        return float(np.degrees(np.arctan2(*_normal(self.line))) % 180)

    def radius(self, view: View) -> float:
        half = np.array([view.width, view.height]) / 2
        return float(np.hypot(*(self.line.mean(0) - half)) / np.hypot(*half))

    @cached_property
    def darkness(self) -> float:
        """The dark side's share of the bright side's light."""
        return self.profile.dark / self.profile.bright

    @cached_property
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

    def region(self, view: View) -> Region:
        outline, radius = _outline(self.line, self.reach), self.radius(view)
        line = (self.line - outline[0]).round(2).tolist()
        place = "centre" if radius < CENTRE else "midway" if radius < CORNERS else "corners"
        return {"outline": outline, "line": line, "reach": self.reach, "place": place}


def _length(line: Array) -> float:
    return math.dist(*line.tolist())


def _normal(line: Array) -> Array:
    x, y = (line[1] - line[0]) / _length(line)
    return np.array([-y, x])


def _outline(line: Array, reach: int) -> Outline:
    return around(np.array([line + sign * reach * _normal(line) for sign in (-1, 1)]))


def _lines(view: View, factor: int) -> Iterator[Array]:
    """Straight steps between two even sides."""
    codes = view.smoothed(factor)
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


def _clear_part(view: View, ends: Array, reach: int) -> Array | None:
    """The longest part of a line that has no other shape within `reach`, clear of the corners at its ends."""
    factor, length = view.reductions(SIDES)[0], _length(ends)
    along, across = np.linspace(0, 1, 64), np.outer([-1, 1], np.linspace(0.4 * reach, reach + 1, 6)).ravel()
    points = ends[0] + along[:, None, None] * (ends[1] - ends[0]) + across[:, None] * _normal(ends)
    x, y = np.moveaxis((points + 0.5) / factor - 0.5, 2, 0).astype(np.float32)
    strip = cv2.remap(view.smoothed(factor), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    usual = np.median(strip, 0)
    strays = np.abs(strip - usual)
    clear = strays.max(1) < 0.25 * (usual[6] - usual[0]) + 3 * np.median(strays)
    corner = max(0.1, (3 if view.holds(ends, 8) else 10) / length)
    runs = np.flatnonzero(np.diff(clear, prepend=False, append=False)).reshape(-1, 2) - (0, 1)
    # Beside another shape, a little more is given up.
    spans = (along[runs] + np.array([2, -2]) / length).clip(corner, 1 - corner)
    start, end = max(spans, key=lambda span: span[1] - span[0], default=(0, 0))
    if (kept := min(end - start, LONGEST / length)) * length < SHORTEST or end - start < 0.4:
        return None
    return ends[0] + np.outer((start + end + np.array([-kept, kept])) / 2, ends[1] - ends[0])


def _edge(view: View, ends: Array) -> Edge | None:
    """The widest clean strip along a line."""
    reach = int(np.clip(_length(ends) / 12, LEAST_REACH, 24))
    line = _clear_part(view, ends, reach)
    if line is None or not (first := _traced(view, ends, line, reach)) or first.uneven > 4 * UNEVEN:
        return None
    along = (first.line[1] - first.line[0]) / first.length
    ends = first.line[0] + np.outer((ends - first.line[0]) @ along, along)
    widest = np.clip(5 * first.profile.rise, REACH, MOST_REACH)
    for reach in (round(widest), round(0.65 * widest), round(0.4 * widest)):
        line = _clear_part(view, ends, reach)
        edge = None if line is None else _traced(view, ends, line, reach)
        if edge and edge.uneven < UNEVEN and edge.profile.rise < 0.6 * reach:
            return edge if _one_tint(view, edge) else None
    return None


def _covers(edge: Edge, line: Array) -> bool:
    """Whether a line's middle lies on an edge that is known already."""
    offset = (line[0] + line[1] - edge.ends[0] - edge.ends[1]) / 2
    near = math.hypot(*offset) < (_length(edge.ends) + _length(line)) / 2.5
    return bool(near and abs(offset @ _normal(edge.ends)) < edge.reach / 2)


def _family(edge: Edge, edges: list[Edge]) -> list[Edge]:
    """The edges that may be printed with the same two greys."""
    return [
        other
        for other in edges
        if abs(edge.darkness - other.darkness) < 0.02 + 0.3 * max(edge.darkness, other.darkness)
        and 0.35 < edge.profile.bright / other.profile.bright < 1 / 0.35
    ]


def _apart(edge: Edge, other: Edge, period: float) -> float:
    """Degrees between two edges' directions, which repeat after `period`."""
    return abs((edge.direction - other.direction + period / 2) % period - period / 2)


def _repeated(edge: Edge, edges: list[Edge]) -> bool:
    """Whether others of its family run along it and across it, and are as clean as only print is."""
    square = [other for other in _family(edge, edges) if _apart(edge, other, 90) < 12]
    crossed = len(square) >= COMPANY and any(_apart(edge, other, 180) > 45 for other in square)
    return bool(crossed and np.median([other.uneven for other in square]) < UNEVEN / 6)


def _stands_alone(view: View, edge: Edge) -> bool:
    """Whether an edge that is not repeated is too long and clean to be a door's or a table's."""
    shorter = min(view.height, view.width)
    if _length(edge.ends) < max(0.1 * shorter, min(80, 0.4 * shorter)) or edge.slant > 20:
        return False
    if edge.usual and edge.uneven < UNEVEN / 20:
        return True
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
    repeated: list[Edge]
    """All that a chart repeats, slanted or not."""
    surely: bool
    """Whether some of those are slanted, which only a chart's are."""
    fault: str = ""
    """Why none is usable, where some were seen, or else why some of the slanted ones are not."""


def _printed(edges: list[Edge]) -> list[Edge]:
    """The largest family, and the edges that share its slant. Borders of patches and of paper do not."""
    families = (_family(edge, edges) for edge in edges)
    best = max(families, key=lambda family: sum(1 + edge.usual for edge in family), default=[])
    return [
        edge
        for edge in edges
        if len(best) >= COMPANY - 1
        and any(
            _apart(edge, other, 90) < 1.5 and edge.darkness >= other.darkness / 4 - 0.01 for other in best
        )
    ]


def find_edges(view: View, taken: list[Outline]) -> Edges:
    """The slanted edges that a chart repeats, or else lone ones.

    `taken` are rectangles that hold other charts. Beside one, a lone edge needs the usual contrast.
    """
    edges: list[Edge] = []
    lines = (line for factor in view.reductions(SIDES) for line in _lines(view, factor))
    # Noise breaks a line into pieces at the finer scales, so the longest of any scale goes first.
    for line in sorted(lines, key=_length, reverse=True)[:MOST_LINES]:
        known = within(line.mean(0), taken) or any(_covers(edge, line) for edge in edges)
        if not known and (edge := _edge(view, line)):
            edges.append(edge)
    repeated = [edge for edge in edges if _repeated(edge, edges)]
    slanted = _printed([edge for edge in repeated if LEAST_SLANT <= edge.slant <= MOST_SLANT])
    lone = (edge for edge in edges if (edge.usual or not taken) and _stands_alone(view, edge))
    seen = slanted or list(lone) or [edge for edge in repeated if _fault(view, edge)]
    faults = [fault for edge in seen if (fault := _fault(view, edge))]
    usable = sorted((edge for edge in seen if not _fault(view, edge)), key=lambda edge: edge.radius(view))
    which = f"{len(faults)} of its edges" if usable else "its edges"
    fault = f"{which} are {max(faults, key=faults.count)}" if faults else ""
    spread = np.linspace(0, len(usable) - 1, min(len(usable), MOST_EDGES)).round().astype(int)
    return Edges([usable[n] for n in spread], repeated, bool(slanted), fault)
