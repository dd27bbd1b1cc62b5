"""Everything that can be measured in one capture, found once."""

from dataclasses import dataclass, field
from itertools import islice, tee

import numpy as np

from isptune.alignment.geometry import Array
from isptune.bayer import shifted
from isptune.chart.colorchecker import Checker, Edition, find_checker
from isptune.chart.edges import Edges, find_edges
from isptune.chart.field import find_field
from isptune.chart.flats import SLOPES, WIDEST_WINDOW, flat_patches, is_flat
from isptune.chart.greys import beside_edges, grey_steps
from isptune.chart.page import PAPER, SMALLEST_LEAVES, Page, find_page
from isptune.chart.regions import MID_GREY, Outline, Region, box, truest
from isptune.chart.tone import Tone, scale_of
from isptune.chart.view import View
from isptune.color import LINEAR_TO_XYZ
from isptune.errors import IsptuneError

NO_CHART = "no chart was found in it (a whole ColorChecker, slanted edges, a grey scale or a flat field)"


@dataclass(frozen=True)
class Found:
    regions: dict[str, list[Region]]
    """By their kind; see `isptune.chart.regions`. A kind that is absent has no entry."""
    checker: Checker | None = None
    faults: dict[str, str] = field(default_factory=dict)
    """Why a kind that the chart surely has cannot be measured."""
    hints: dict[str, str] = field(default_factory=dict)
    """The same, for what may be no part of a chart."""

    def white(self, view: View) -> Array | None:
        """The linear colour that a grey of level 1 has in the capture."""
        greys = truest(self.regions.get("greys", []))
        if not (greys := [grey for grey in greys if grey["level"] > 0.1] or greys):
            return None
        total = np.sum([view.color(grey["outline"]) for grey in greys], 0)
        return total / sum(grey["level"] for grey in greys)


def checker_regions(checker: Checker, edition: Edition) -> dict[str, list[Region]]:
    return {"patches": checker.patches(edition), "greys": checker.greys(edition)}


def _check_greens(view: View) -> None:
    """The two greens of a mosaic's cell agree. Without a ColorChecker, nothing else shows its pattern."""
    if (raw := view.capture.raw) and (factors := view.reductions((100,))):
        red, first, second, blue = np.moveaxis(view.stored(factors[0]), 2, 0)
        greens, others = np.abs(first - second).mean(), np.abs(red - blue).mean()
        if greens > 3 * others + 0.02 * max(first.mean() - raw.black / raw.white, 0.01):
            patterns = " or ".join(shifted(raw.pattern, *by) for by in ((0, 1), (1, 0)))
            raise IsptuneError(
                f"raw.pattern: the greens show that the Bayer pattern is {patterns}, not {raw.pattern}"
            )


def _gain(view: View, windows: list[Outline], level: float) -> float:
    """What would bring the brightest of a mosaic's windows up to `level`. A picture is exposed already."""
    brightest = max([view.color(shape)[1] for shape in windows], default=1)
    return max(level / brightest, 1) if view.capture.raw else 1


def _levelled(view: View, windows: list[Outline], gain: float) -> list[Region]:
    """Greys of unknown reflectance, but for those that are nearly black."""
    weights = (0, 1, 0) if view.capture.raw else LINEAR_TO_XYZ[1]
    greys: list[Region] = [
        {"outline": shape, "level": float(gain * view.color(shape) @ weights)} for shape in windows
    ]
    return [grey for grey in greys if grey["level"] > 0.01]


def _flat_field(view: View, whole: Region, flaws: list[str]) -> Found:
    middle, half = (
        np.mean(whole["outline"], 0),
        np.clip(min(view.height, view.width) / 16, 12, WIDEST_WINDOW) / 2,
    )
    centre = box(middle - half, middle + half - 1)
    if view.clipped(centre):
        return Found({}, faults={"field": "the flat field is clipped; shorten the exposure"})
    greys = _levelled(view, [centre], _gain(view, [centre], MID_GREY))
    hints = {"field": f"the flat field has {' and '.join(flaws)}, which shading leaves out"} if flaws else {}
    return Found({"field": [whole], "greys": greys}, hints=hints)


def _reflectances(view: View, greys: list[Region], known: list[Region]) -> list[Region]:
    """A finished picture's greys, with its tone curve undone by those whose `level` is known."""
    tone = Tone(
        [grey["level"] for grey in known], [view.color(g["outline"]) @ LINEAR_TO_XYZ[1] for g in known]
    )
    return [grey | {"level": float(tone.level(grey["level"]))} for grey in greys]


def _greys(
    view: View, windows: list[Outline], edges: Edges, checker: Found, page: Page | None
) -> list[Region]:
    """A grey scale's windows, or else those beside edges."""
    if page and windows and view.holds(paper := page.paper()) and not view.clipped(paper):
        windows = windows + [paper] * is_flat(view, paper)
    windows = windows or beside_edges(view, edges.usable or edges.squares)
    if view.capture.raw:
        bright, white = [edge.plateaus()[1] for edge in edges.usable] or windows, checker.white(view)
        return _levelled(view, windows, _gain(view, bright, PAPER) if white is None else 1 / white[1])
    printed = [
        {"outline": each, "level": level} for each in windows if page and (level := page.printed(each))
    ]
    return _reflectances(view, _levelled(view, windows, 1), scale_of(checker.regions) or printed)


def survey(view: View, edition: Edition = "after-2014") -> Found:
    """Raises IsptuneError, without the file's name, if the capture's colours are not as stated."""
    for_checker, for_greys = tee(flat_patches(view))
    checker = find_checker(view, for_checker)
    _check_greens(view)
    page = find_page(view)
    taken = [chart.extent for chart in (checker, page) if chart]
    edges = find_edges(view, taken)
    regions = checker_regions(checker, edition) if checker else {"greys": []}
    steps = []
    if page or not checker:
        steps = grey_steps(view, islice(for_greys, 3 * len(SLOPES)), taken)
        regions["greys"] += _greys(view, steps, edges, Found(regions), page)
    regions |= {"edges": [edge.region() for edge in edges.usable], "leaves": page.leaves if page else []}
    if not (taken or edges.fault or any(regions.values())) and (flat := find_field(view)):
        return _flat_field(view, *flat)
    found = Found({kind: each for kind, each in regions.items() if each}, checker)
    if edges.fault:
        for_its_edges = edges.surely or page or (edges.squares and not (checker or steps))
        (found.faults if for_its_edges else found.hints)["edges"] = edges.fault
    if page and not page.leaves:
        found.faults["leaves"] = f"its dead leaves are blurred, hidden or under {SMALLEST_LEAVES} pixels wide"
    return found


def why_empty(found: Found) -> str:
    hint = "".join(f"; if it shows one, {hint}" for hint in found.hints.values())
    return next(iter(found.faults.values()), NO_CHART + hint)
