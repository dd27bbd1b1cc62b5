"""The light that a monitor gives for each code: sRGB by assumption, or from measured patches."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from isptune.chart.rainbow import WHITE, Codes
from isptune.color import LINEAR_TO_XYZ, Colors, srgb_to_linear, transform
from isptune.errors import IsptuneError
from isptune.io.tables import Row, read_table

BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
SRGB_CURVE = srgb_to_linear(np.arange(256) / 255)
COLUMNS = ("screen", "patch", "red", "green", "blue", "x", "y", "z")
FEWEST_PATCHES = 12


def adapt(xyz: Colors, white: Colors) -> Colors:
    """XYZ seen under `white` to linear sRGB, where that white is (1, 1, 1), by the Bradford transform."""
    gains = (BRADFORD @ LINEAR_TO_XYZ.sum(1)) / (BRADFORD @ white)
    return transform(xyz, np.linalg.inv(BRADFORD @ LINEAR_TO_XYZ) @ (gains[:, None] * BRADFORD))


@dataclass(frozen=True)
class Display:
    """Linear sRGB = matrix @ curve[code]."""

    curve: Colors = field(default_factory=SRGB_CURVE.copy)
    matrix: Colors = field(default_factory=lambda: np.eye(3))
    measured: dict[tuple[int, ...], Colors] = field(default_factory=dict)
    """Linear sRGB of the codes that were measured, which overrule the model."""

    def light(self, codes: Codes) -> Colors:
        return transform(self.curve.astype(np.float32)[codes], self.matrix)

    def patch(self, codes: tuple[int, ...]) -> Colors:
        return self.measured.get(codes, self.light(np.array(codes, np.uint8)))


def fit_display(codes: Codes, xyz: Colors) -> Display:
    """A display from Nx3 codes and their XYZ in any unit. The white patch must be among them."""
    white = xyz[(codes == WHITE).all(1)].mean(0)
    colors = adapt(xyz, white) * SRGB_CURVE[WHITE]
    greys, first = np.unique(codes[np.ptp(codes, axis=1) == 0, 0], return_index=True)
    luminance = colors[np.ptp(codes, axis=1) == 0][first] @ LINEAR_TO_XYZ[1]
    # A monitor's curve is nearly straight once its gamma is undone.
    encoded = np.interp(np.arange(256), greys, np.maximum(luminance, 0) ** (1 / 2.2))
    below = np.arange(greys[0])
    encoded[below] *= below / max(greys[0], 1)
    curve = encoded**2.2
    inputs, weight = curve[codes], 1 / np.sqrt(colors.mean(1, keepdims=True).clip(0.01))
    matrix = np.linalg.lstsq(inputs * weight, colors * weight)[0].T
    return Display(
        curve, matrix, {tuple(code): color for code, color in zip(codes.tolist(), colors, strict=True)}
    )


def _display(path: Path, rows: list[Row]) -> Display:
    codes, xyz = (
        np.array([[row.number(name) for name in names] for row in rows]) for names in (COLUMNS[2:5], "xyz")
    )
    for row, code, measured in zip(rows, codes, xyz, strict=True):
        if (code % 1).any() or code.min() < 0 or code.max() > 255 or measured.min() < 0:
            raise IsptuneError(
                f"{row.where}: red, green and blue are codes from 0 to 255, and XYZ is not negative"
            )
    greys = len({code[0] for code in codes if np.ptp(code) == 0})
    if (
        len(rows) < FEWEST_PATCHES
        or min(greys, len(rows) - greys) < 4
        or not xyz[(codes == WHITE).all(1)].any()
    ):
        raise IsptuneError(
            f"{path}: measure {FEWEST_PATCHES} or more patches a screen, with 4 colours, 4 greys and white"
        )
    display = fit_display(codes.astype(np.uint8), xyz)
    errors = [
        np.abs(display.light(code) - display.patch(tuple(code))).max() for code in codes.astype(np.uint8)
    ]
    if max(errors) > 0.1:
        raise IsptuneError(
            f"{rows[int(np.argmax(errors))].where}: far from what the other patches imply; is it XYZ?"
        )
    return display


def read_displays(path: Path, screens: int) -> list[Display]:
    """Each screen's display, from the rows of the chart's colors.csv whose X, Y and Z are filled in."""
    rows = read_table(path, COLUMNS)
    if missing := [name for name in COLUMNS[2:] if not rows or name not in rows[0].header]:
        raise IsptuneError(f"{path}: there is no column {missing[0]!r}; fill in the chart's colors.csv")
    filled = [row for row in rows if row["x"] or row["y"] or row["z"]]
    return [
        _display(path, [row for row in filled if not row["screen"] or row.number("screen") == screen + 1])
        for screen in range(screens)
    ]
