"""Where the patches of a ColorChecker, or of another card of known colours, lie in a capture."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

import cv2
import numpy as np

from isptune.alignment.geometry import Array, project
from isptune.bayer import sites
from isptune.capture import Pattern
from isptune.chart.cards import FEWEST, NAMES, Card, card_of, is_grey
from isptune.chart.flats import SLOPES, WIDEST_WINDOW, Patch, is_flat
from isptune.chart.lattice import grids, lattices
from isptune.chart.regions import Outline, Region, around, box
from isptune.chart.view import View, rgb_of
from isptune.color import LINEAR_TO_XYZ, Colors
from isptune.errors import IsptuneError

COLUMNS, ROWS = 6, 4
MIDDLE = 0.2
"""Half the side of the part of a patch that is read between stated corners, as a share of the spacing."""
LIKE = 0.7
"""The least correlation with the published colours. Real cameras give over 0.9."""
LEAST_USABLE = 0.75
COLORFUL = 0.2
"""The least deviation of a colour card's patches, in the logarithms of red / green and of blue / green."""
CLASSIC = card_of("after-2014")


@dataclass(frozen=True)
class Checker:
    outlines: list[Outline]
    """A window in each patch, in the order of the card's colours."""
    clipped: list[int]
    uneven: list[int]

    @property
    def usable(self) -> list[int]:
        return [n for n in range(len(self.outlines)) if n not in self.clipped + self.uneven]

    def check(self) -> None:
        """Refuse a chart with too few patches left to tune on."""
        if len(self.usable) < LEAST_USABLE * len(self.outlines):
            raise IsptuneError(
                f"{len(self.clipped)} patches are clipped; shorten the exposure"
                if len(self.clipped) >= len(self.uneven)
                else f"{len(self.uneven)} patches are not flat; keep shadows and glare off the chart"
            )

    def regions(self, card: Card) -> dict[str, list[Region]]:
        patches: list[Region] = [
            {"outline": self.outlines[n], "color": card.colors[n].tolist(), "name": card.names[n]}
            for n in self.usable
        ]
        levels = card.colors @ LINEAR_TO_XYZ[1]
        greys = [
            {"outline": _upright(self.outlines[n]), "level": float(levels[n]), "name": card.names[n]}
            for n in self.usable
            if is_grey(card.colors[n]) and card.names[n] != "white"
        ]
        return {"patches": patches, "greys": greys}

    @property
    def extent(self) -> Outline:
        """The rectangle around the whole chart."""
        centres = np.mean(self.outlines, axis=1)
        return around(centres, float(np.linalg.norm(centres[1] - centres[0])))


def _upright(shape: Outline) -> Outline:
    """An upright rectangle within a four-sided window."""
    ordered = np.sort(shape, axis=0)
    half = np.maximum(ordered[2] - ordered[1], (ordered[3] - ordered[0]) / 2) / 2
    return box(ordered.mean(0) - half, ordered.mean(0) + half)


def _opponents(colors: Colors) -> Colors:
    """3xN: brightness, red - green and blue - green, whatever the white balance, each of unit variance."""
    red, green, blue = np.sqrt(np.maximum(colors, 0) / colors.mean(0).clip(1e-9)).T
    axes = np.array([red + 2 * green + blue, red - green, blue - green])
    return (axes - axes.mean(1, keepdims=True)) / (axes.std(1, keepdims=True) + 1e-3)


def _readings(view: View, outlines: list[Outline]) -> dict[str, Colors]:
    """The patches' Nx3 colours by the cause that would explain them. The stated reading has none."""
    if not (raw := view.capture.raw):
        colors = np.array([view.color(shape) for shape in outlines])
        return {"": colors, "its red and blue are swapped; save it as RGB": colors[:, ::-1]}
    planes = np.array([view.samples(shape).mean(0) for shape in outlines]) - raw.black / raw.white
    readings = {}
    for pattern in get_args(Pattern):
        cause = (
            f"raw.pattern: the chart's colours show that the Bayer pattern is {pattern}, not {raw.pattern}"
        )
        order = [sites(raw.pattern).index(site) for site in sites(pattern)]
        readings["" if pattern == raw.pattern else cause] = rgb_of(planes[:, order])
    return readings


def _recognised(view: View, placements: Iterable[Array], card: Card = CLASSIC) -> list[Outline] | None:
    """Of some grids of 4x2 windows, each tried four ways up, those that show the card's colours best."""
    wanted = _opponents(card.colors)
    best, found, fault = LIKE, None, ""
    for windows in placements:
        numbers = np.arange(len(card.colors)).reshape(windows.shape[:2])
        orders = [numbers[::down, ::along].ravel() for down in (1, -1) for along in (1, -1)]
        outlines: list[Outline] = np.rint(windows).astype(int).reshape(-1, 4, 2).tolist()
        for cause, colors in _readings(view, outlines).items() if view.holds(windows, 1) else ():
            for order in orders:
                if (likeness := (_opponents(colors[order]) * wanted).mean(1).min()) > best:
                    best, found, fault = likeness, [outlines[n] for n in order], cause
    if fault:
        raise IsptuneError(fault)
    return found


def _checker(view: View, outlines: list[Outline]) -> Checker:
    clipped = [n for n, shape in enumerate(outlines) if view.clipped(shape)]
    return Checker(
        outlines, clipped, [n for n, shape in enumerate(outlines) if not is_flat(view, _upright(shape))]
    )


def _windows(centres: Array, side: float) -> Array:
    """An upright square at each of a grid of centres, well inside a patch whose flat part has this side."""
    steps = np.stack([np.gradient(centres, axis=axis) for axis in (0, 1)], 2)
    lengths = np.linalg.norm(steps, axis=3)
    share = min(0.3, 0.42 * side / float(np.median(lengths)))
    crossing = np.abs(np.linalg.det(steps))[..., None] / np.abs(steps).sum(3)
    half = np.clip(share * crossing.min(2), 1, WIDEST_WINDOW / 2 - 0.5)
    return centres[:, :, None] + half[..., None, None] * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def find_checker(view: View, attempts: Iterable[list[Patch]], card: Card = CLASSIC) -> Checker | None:
    """The chart, if all of its patches are in the picture, any way up or mirrored. See `flat_patches`."""
    found = []
    for patches in attempts:
        placements = (_windows(*grid) for shape in card.shapes for grid in grids(patches, *shape))
        if outlines := _recognised(view, placements, card):
            found.append(_checker(view, outlines))
            # A window that is not flat may just be misplaced, on a patch that this attempt did not see.
            if not found[-1].uneven or len(found) == 2 * len(SLOPES):
                break
    return min(found, key=lambda checker: len(checker.uneven), default=None)


def other_card(view: View, attempts: Iterable[list[Patch]]) -> Outline | None:
    """The rectangle around a grid of patches of many colours."""
    for patches in attempts:
        for cells in lattices(patches, FEWEST):
            members = [patches[n] for n in cells.values()]
            windows = [shape for patch in members if view.holds(shape := patch.window(0.5, 16))]
            colors = np.log(np.reshape([view.color(shape) for shape in windows], (-1, 3)).clip(1e-3))
            if windows and (colors[:, ::2] - colors[:, 1:2]).std(0).min() > COLORFUL:
                return around(np.array([patch.centre for patch in members]), 1.5 * members[0].side)
    return None


def checker_between(view: View, corners: Array) -> Checker:
    """`corners` is 4x2 (x, y), in any order: the chart's way up is found from its colours."""
    if corners.min() < 0 or (corners.max(0) > (view.width, view.height)).any():
        raise IsptuneError(f"corners: give [x, y] within the picture's {view.width}x{view.height} pixels")
    ring = cv2.convexHull(corners.astype(np.float32))[:, 0]
    if len(ring) < 4 or cv2.contourArea(ring) < COLUMNS * ROWS * 8**2:
        raise IsptuneError("corners: they must span a four-sided chart of at least 48x32 pixels")
    frame = np.array([[0, 0], [COLUMNS, 0], [COLUMNS, ROWS], [0, ROWS]], np.float32)
    square = 0.5 + MIDDLE * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    cells = np.array([[np.add(square, (column, row)) for column in range(COLUMNS)] for row in range(ROWS)])
    mappings = (cv2.getPerspectiveTransform(frame, np.roll(ring, turn, 0)) for turn in (0, 1))
    advice = "give the patch grid's outer corners, or leave `corners` out to have the chart found"
    if not (outlines := _recognised(view, (project(mapping, cells) for mapping in mappings))):
        raise IsptuneError(f"corners: no ColorChecker lies between them; {advice}")
    checker = _checker(view, outlines)
    if checker.uneven:
        raise IsptuneError(
            f"corners: the window on the {NAMES[checker.uneven[0]]} patch is not flat; {advice}"
        )
    return checker
