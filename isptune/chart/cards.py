"""The reference colours of a card of patches: a ColorChecker Classic's, or those in its maker's file."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from isptune.chart.display import adapt
from isptune.color import LINEAR_TO_XYZ, Colors
from isptune.config.textfile import read_text
from isptune.errors import IsptuneError
from isptune.io.tables import read_table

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
D50 = np.array([0.96422, 1, 0.82521])
FEWEST, MOST = 12, 400
LAB_COLUMNS = (("l", "a", "b"), ("l*", "a*", "b*"), ("lab_l", "lab_a", "lab_b"))


def is_grey(color: Colors | list[float]) -> bool:
    return bool(np.ptp(color) < 0.1 * np.mean(color))


@dataclass(frozen=True, eq=False)
class Card:
    names: tuple[str, ...]
    """The brightest grey is `white`. It is seldom as neutral as the others."""
    colors: Colors
    """Nx3 linear sRGB, row by row or column by column. One that is outside the gamut is left there."""
    shapes: list[tuple[int, int]]
    """The columns and rows in which its patches may lie."""


def _linear(lab: list[tuple[float, float, float]] | Colors) -> Colors:
    lightness, a, b = np.transpose(lab)
    roots = ((lightness + 16) / 116 + [a / 500, 0 * a, -b / 200]).T
    return adapt(np.where(roots > 6 / 29, roots**3, (roots - 4 / 29) * 108 / 841) * D50, D50)


@cache
def reference_colors(edition: Edition) -> Colors:
    """A ColorChecker's 24x3."""
    return _linear(LAB[edition])


def _read_lab(path: Path) -> list[list[float]]:
    """From a CSV file, or from a CGATS file as chart makers and instruments write them."""
    if blocks := re.search(
        r"(?s)BEGIN_DATA_FORMAT(.*)END_DATA_FORMAT.*BEGIN_DATA(.*)END_DATA", read_text(path)
    ):
        fields = blocks[1].lower().split()
        rows = [re.findall(r'"[^"]*"|\S+', line) for line in blocks[2].replace(",", ".").splitlines()]
        try:
            columns = [fields.index(name) for name in LAB_COLUMNS[-1]]
            return [[float(row[n]) for n in columns] for row in rows if row and row[0][0] != "#"]
        except (ValueError, IndexError):
            raise IsptuneError(f"{path}: every patch needs numbers under LAB_L, LAB_A and LAB_B") from None
    table = read_table(path, [name for names in LAB_COLUMNS for name in names])
    names = max(LAB_COLUMNS, key=lambda names: bool(table and table[0][names[0]]))
    return [[row.number(name) for name in names] for row in table]


def card_of(source: Edition | Path) -> Card:
    """A ColorChecker of one edition, or the card whose L*a*b* values under D50 a file lists."""
    if not isinstance(source, Path):
        return Card(NAMES, reference_colors(source), [(6, 4)])
    lab = np.reshape(_read_lab(source), (-1, 3))
    shapes = [(n, len(lab) // n) for n in range(3, len(lab) // 3 + 1) if len(lab) % n == 0]
    if not (shapes and FEWEST <= len(lab) <= MOST):
        raise IsptuneError(
            f"{source}: its {len(lab)} patches are no grid of {FEWEST} to {MOST}; list them all"
        )
    if not ((lab[:, 0] > 0) & (np.abs(lab).max(1) < 150) & (lab[:, 0].max() > 10)).all():
        raise IsptuneError(f"{source}: these are not L*a*b* values, whose L* runs from 0 to 100")
    colors = _linear(lab)
    levels = colors @ LINEAR_TO_XYZ[1] * [*map(is_grey, colors)]
    names = ("white" if level == levels.max() > 0.7 else f"patch {n}" for n, level in enumerate(levels, 1))
    return Card(tuple(names), colors, shapes)
