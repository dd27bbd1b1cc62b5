"""Everything that can be measured in one capture, found once."""

from dataclasses import dataclass, field, replace
from itertools import islice, tee

import numpy as np

from isptune.alignment.geometry import Array
from isptune.bayer import shifted
from isptune.capture import Capture
from isptune.chart.cards import Card
from isptune.chart.colorchecker import CLASSIC, Checker, find_checker, other_card
from isptune.chart.edges import Edges, find_edges
from isptune.chart.field import find_field
from isptune.chart.flats import SLOPES, WIDEST_WINDOW, flat_patches, is_flat
from isptune.chart.greys import beside_edges, grey_steps
from isptune.chart.page import PAPER, SMALLEST_LEAVES, Page, find_page
from isptune.chart.regions import MID_GREY, Outline, Region, around, box, truest
from isptune.chart.sensor import dark_levels, other_black
from isptune.chart.tone import Tone, scale_of
from isptune.chart.view import View
from isptune.color import LINEAR_TO_XYZ
from isptune.errors import IsptuneError

NO_CHART = (
    "no chart was found in it (a whole colour card, a grey scale, a flat field, or slanted edges 40 pixels"
    " long between two greys of 2:1 or more)"
)
LEAST_GAIN = 1.02
"""A chart is only ever brightened: less gain would leave its clipped highlights below white, and pink.

A flat field has none, and needs room for shading tables that are too strong."""
VISIBLE_CAST = 0.05
BALANCED = (
    "The ISP was given the white balance that the chart's greys show, which is not the capture's own. "
    "The scores hold for a camera that finds it; `as_captured: true` keeps the capture's."
)
UNKNOWN_CARD = (
    "its colour card is not all in the frame, or is not the one expected (by default a ColorChecker Classic);"
    " give another make's reference values as `card`"
)


@dataclass(frozen=True)
class Found:
    regions: dict[str, list[Region]]
    """By their kind; see `isptune.chart.regions`. A kind that is absent has no entry."""
    checker: Checker | None = None
    faults: dict[str, str] = field(default_factory=dict)
    """Why a kind that the chart surely has cannot be measured."""
    hints: dict[str, str] = field(default_factory=dict)
    """The same, for what may be no part of a chart, and for what is measured in spite of a flaw."""
    black: list[float] | None = None
    """The counts of R, Gr, Gb and B in a dark frame, or where a card's greys contradict the stated ones."""

    def with_black(self, capture: Capture) -> Capture:
        """The capture with the black level that its card shows."""
        if not (self.black and self.checker and capture.raw):
            return capture
        raw, notes = replace(capture.raw, black=self.black[0]), (*capture.notes, self.hints["black"])
        return replace(capture, raw=raw, notes=notes)

    def white(self, view: View) -> Array | None:
        """The linear colour that a grey of level 1 has in the capture."""
        greys = truest(self.regions.get("greys", []))
        if not (greys := [grey for grey in greys if grey["level"] > 0.1] or greys):
            return None
        total = np.sum([view.color(grey["outline"]) for grey in greys], 0)
        return total / sum(grey["level"] for grey in greys)

    def controlled(self, capture: Capture, balance: bool = True) -> Capture:
        """With the white balance and exposure that a camera's automatic control would give a mosaic.

        A tuning file has to serve every light, so it should not learn one shot's cast or darkness.
        """
        capture = self.with_black(capture)
        white = self.white(View(capture)) if capture.raw else None
        if not (raw := capture.raw) or white is None or white.min() <= 0:
            return capture
        if balance:
            if not np.allclose(gains := (white[1] / white).round(4), raw.gains, rtol=VISIBLE_CAST):
                capture = replace(capture, notes=(*capture.notes, BALANCED))
            raw = replace(raw, gains=tuple(gains.tolist()))
        if (gain := round(float(1 / white[1]), 4)) < LEAST_GAIN and "field" not in self.regions:
            return replace(capture, raw=raw)
        black = np.float32(raw.black / raw.white)
        image = np.clip((capture.image - black) * np.float32(gain) + black, 0, 1)
        noise = raw.noise and (raw.noise[0] * gain, raw.noise[1] * gain**2)
        return replace(capture, image=image, raw=replace(raw, digital_gain=gain, noise=noise))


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
    greys = [{"outline": centre, "level": MID_GREY}] if view.capture.raw else _levelled(view, [centre], 1)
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
    windows = windows or beside_edges(view, edges.usable or edges.repeated)
    if view.capture.raw:
        bright, white = [edge.plateaus()[1] for edge in edges.usable] or windows, checker.white(view)
        paper_level = max([view.color(shape)[1] for shape in bright], default=1)
        return _levelled(view, windows, max(PAPER / paper_level, 1) if white is None else 1 / white[1])
    printed = [
        {"outline": each, "level": level} for each in windows if page and (level := page.printed(each))
    ]
    greys = _reflectances(view, _levelled(view, windows, 1), scale_of(checker.regions) or printed)
    return [grey | {"printed": True} if page and page.printed(grey["outline"]) else grey for grey in greys]


def _with_black(view: View, found: Found) -> Found:
    if not (raw := view.capture.raw) or (black := other_black(view, found.regions["greys"])) is None:
        return found
    note = (
        f"the chart's greys show a black level of about {black:g}, which is used in place of the stated"
        f" {raw.black:g}; a dark frame gives it exactly"
    )
    return replace(found, hints={"black": note}, black=[black] * 4)


def survey(view: View, card: Card = CLASSIC) -> Found:
    """Raises IsptuneError, without the file's name, if the capture's colours are not as stated."""
    if dark := dark_levels(view):
        return Found({}, black=dark)
    for_checker, for_others, for_greys = tee(flat_patches(view), 3)
    checker = find_checker(view, for_checker, card)
    _check_greens(view)
    page = find_page(view)
    taken = [chart.extent for chart in (checker, page) if chart]
    unknown = None if checker else other_card(view, islice(for_others, 2 * len(SLOPES)))
    steps = grey_steps(view, islice(for_greys, 3 * len(SLOPES)), taken) if page or not checker else []
    borders = [around(step.corners, 0.2 * step.side) for step in steps] + ([unknown] if unknown else [])
    edges = find_edges(view, taken + borders)
    regions = checker.regions(card) if checker else {"greys": []}
    card_only = _with_black(view, Found(regions, checker))
    view = View(card_only.with_black(view.capture)) if card_only.black else view
    if page or not checker:
        regions["greys"] += _greys(view, [step.window() for step in steps], edges, card_only, page)
    regions |= {"edges": [edge.region(view) for edge in edges.usable], "leaves": page.leaves if page else []}
    if not (taken or edges.fault or any(regions.values())) and (flat := find_field(view)):
        return _flat_field(view, *flat)
    found = replace(card_only, regions={kind: each for kind, each in regions.items() if each})
    if unknown:
        found.hints["patches"] = UNKNOWN_CARD
    if edges.fault:
        for_its_edges = edges.surely or page or (edges.repeated and not (checker or steps or unknown))
        (found.faults if for_its_edges and not edges.usable else found.hints)["edges"] = edges.fault
    if page and not page.leaves:
        found.faults["leaves"] = f"its dead leaves are blurred, hidden or under {SMALLEST_LEAVES} pixels wide"
    return found


def why_empty(found: Found) -> str:
    if found.black:
        return (
            "it is a dark frame, with no chart to tune on; keep it in another folder, and name that as `dark`"
        )
    hint = "".join(f"; if it shows one, {hint}" for hint in found.hints.values())
    return next(iter(found.faults.values()), NO_CHART + hint)
