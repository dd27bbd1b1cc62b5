"""The 24-patch ColorChecker Classic: its colours, and where its patches lie in a capture."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

import cv2
import numpy as np

from isptune.alignment.geometry import Array, project
from isptune.bayer import sites
from isptune.capture import Pattern
from isptune.chart.display import adapt
from isptune.chart.flats import SLOPES, WIDEST_WINDOW, Patch, is_flat
from isptune.chart.lattice import grids
from isptune.chart.regions import Outline, Region, around, box
from isptune.chart.view import View, rgb_of
from isptune.color import LINEAR_TO_XYZ, Colors
from isptune.errors import IsptuneError

Edition = Literal["after-2014", "before-2014"]

# X-Rite's published CIE L*a*b* values (D50, 2 degree observer) for charts made after and before
# November 2014, row by row from dark skin to black.
LAB: dict[Edition, list[tuple[float, float, float]]] = {
    "after-2014": [
        (37.54, 14.37, 14.92), (64.66, 19.27, 17.5), (49.32, -3.82, -22.54), (43.46, -12.74, 22.72),
        (54.94, 9.61, -24.79), (70.48, -32.26, -0.37), (62.73, 35.83, 56.5), (39.43, 10.75, -45.17),
        (50.57, 48.64, 16.67), (30.1, 22.54, -20.87), (71.77, -24.13, 58.19), (71.51, 18.24, 67.37),
        (28.37, 15.42, -49.8), (54.38, -39.72, 32.27), (42.43, 51.05, 28.62), (81.8, 2.67, 80.41),
        (50.63, 51.28, -14.12), (49.57, -29.71, -28.32), (95.19, -1.03, 2.93), (81.29, -0.57, 0.44),
        (66.89, -0.75, -0.06), (50.76, -0.13, 0.14), (35.63, -0.46, -0.48), (20.64, 0.07, -0.46),
    ],
    "before-2014": [
        (37.986, 13.555, 14.059), (65.711, 18.13, 17.81), (49.927, -4.88, -21.905),
        (43.139, -13.095, 21.905), (55.112, 8.844, -25.399), (70.719, -33.397, -0.199),
        (62.661, 36.067, 57.096), (40.02, 10.41, -45.964), (51.124, 48.239, 16.248),
        (30.325, 22.976, -21.587), (72.532, -23.709, 57.255), (71.941, 19.363, 67.857),
        (28.778, 14.179, -50.297), (55.261, -38.342, 31.37), (42.101, 53.378, 28.19),
        (81.733, 4.039, 79.819), (51.935, 49.986, -14.574), (51.038, -28.631, -28.638),
        (96.539, -0.425, 1.186), (81.257, -0.638, -0.335), (66.766, -0.734, -0.504),
        (50.867, -0.153, -0.27), (35.656, -0.421, -1.231), (20.461, -0.079, -0.973),
    ],
}  # fmt: skip
NAMES = (
    *("dark skin", "light skin", "blue sky", "foliage", "blue flower", "bluish green"),
    *("orange", "purplish blue", "moderate red", "purple", "yellow green", "orange yellow"),
    *("blue", "green", "red", "yellow", "magenta", "cyan"),
    *("white", "neutral 8", "neutral 6.5", "neutral 5", "neutral 3.5", "black"),
)
GREYS = range(19, 24)
"""The white patch is left out, since it is yellowish."""
D50 = np.array([0.96422, 1, 0.82521])
COLUMNS, ROWS = 6, 4
MIDDLE = 0.2
"""Half the side of the part of a patch that is read between stated corners, as a share of the spacing."""
LIKE = 0.7
"""The least correlation with the published colours. Real cameras give over 0.9."""
FEWEST_PATCHES = 18


@cache
def reference_colors(edition: Edition) -> Colors:
    """24x3 linear sRGB, adapted from D50. Cyan lies just outside the gamut, and is left there."""
    lightness, a, b = np.transpose(LAB[edition])
    return adapt(((lightness + 16) / 116 + [a / 500, 0 * a, -b / 200]).T ** 3 * D50, D50)


@dataclass(frozen=True)
class Checker:
    outlines: list[Outline]
    """A window in each patch, from dark skin to black."""
    clipped: list[int]
    uneven: list[int]

    @property
    def usable(self) -> list[int]:
        return [n for n in range(len(self.outlines)) if n not in self.clipped + self.uneven]

    def check(self) -> None:
        """Refuse a chart with too few patches left to tune on."""
        if len(self.usable) < FEWEST_PATCHES:
            raise IsptuneError(
                f"{len(self.clipped)} patches are clipped; shorten the exposure"
                if len(self.clipped) >= len(self.uneven)
                else f"{len(self.uneven)} patches are not flat; keep shadows and glare off the chart"
            )

    def patches(self, edition: Edition) -> list[Region]:
        colors = reference_colors(edition)
        return [
            {"outline": self.outlines[n], "color": colors[n].tolist(), "name": NAMES[n]} for n in self.usable
        ]

    def greys(self, edition: Edition) -> list[Region]:
        levels = reference_colors(edition) @ LINEAR_TO_XYZ[1]
        return [
            {"outline": _upright(self.outlines[n]), "level": float(levels[n]), "name": NAMES[n]}
            for n in GREYS
            if n in self.usable
        ]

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
    """3x24: brightness, red - green and blue - green, whatever the white balance, each of unit variance."""
    red, green, blue = np.sqrt(np.maximum(colors, 0) / colors.mean(0).clip(1e-9)).T
    axes = np.array([red + 2 * green + blue, red - green, blue - green])
    return (axes - axes.mean(1, keepdims=True)) / (axes.std(1, keepdims=True) + 1e-3)


def _readings(view: View, outlines: list[Outline]) -> dict[str, Colors]:
    """The patches' 24x3 colours by the cause that would explain them. The stated reading has none."""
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


def _recognised(view: View, placements: Iterable[Array]) -> list[Outline] | None:
    """Of some 4x6x4x2 windows, each tried four ways up, those that show the published colours best."""
    wanted = _opponents(reference_colors("after-2014"))
    numbers = np.arange(COLUMNS * ROWS).reshape(ROWS, COLUMNS)
    orders = [numbers[::down, ::along].ravel() for down in (1, -1) for along in (1, -1)]
    best, found, fault = LIKE, None, ""
    for windows in placements:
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
    """An upright square at each of 4x6 centres, well inside a patch whose flat part has this side."""
    steps = np.stack([np.gradient(centres, axis=axis) for axis in (0, 1)], 2)
    lengths = np.linalg.norm(steps, axis=3)
    share = min(0.3, 0.42 * side / float(np.median(lengths)))
    crossing = np.abs(np.linalg.det(steps))[..., None] / np.abs(steps).sum(3)
    half = np.clip(share * crossing.min(2), 1, WIDEST_WINDOW / 2 - 0.5)
    return centres[:, :, None] + half[..., None, None] * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def find_checker(view: View, attempts: Iterable[list[Patch]]) -> Checker | None:
    """The chart, if all 24 patches are in the picture, any way up or mirrored. See `flat_patches`."""
    found = []
    for patches in attempts:
        if outlines := _recognised(view, (_windows(*grid) for grid in grids(patches, COLUMNS, ROWS))):
            found.append(_checker(view, outlines))
            # A window that is not flat may just be misplaced, on a patch that this attempt did not see.
            if not found[-1].uneven or len(found) == 2 * len(SLOPES):
                break
    return min(found, key=lambda checker: len(checker.uneven), default=None)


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
