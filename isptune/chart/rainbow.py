"""The Rainbow chart of Tseng and others 2019, in a layout of our own."""

from colorsys import hsv_to_rgb
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from isptune.color import linear_to_srgb

Codes = NDArray[np.uint8]
Box = tuple[int, int, int, int]
"""Left, top, right and bottom in display pixels, the last two exclusive."""

WHITE, BACKGROUND = 240, 110
"""Display codes. White stays below 255, where monitors and cameras clip."""
HUES, STEPS = 12, 16
WEDGE_CYCLES = 5
"""Line pairs on each side of a wedge's axis."""
FINEST_PERIOD = 2.5


@dataclass(frozen=True)
class Regions:
    ellipses: Box
    wedges: list[Box]
    patches: list[Box]
    """24 colours, then 16 grey steps."""
    colors: list[tuple[int, int, int]]
    """Each patch's display codes."""


@dataclass(frozen=True)
class Chart:
    picture: Codes
    """HxWx3, to be shown pixel for pixel."""
    regions: Regions


def _cells(size: tuple[int, int], area: tuple[float, ...], columns: int, rows: int) -> list[Box]:
    """Divide `area` (left, top, right, bottom as shares of the display) into boxes with gaps between."""
    gap = max(min(size) // 200, 1)
    xs = np.linspace(area[0], area[2], columns + 1) * size[0]
    ys = np.linspace(area[1], area[3], rows + 1) * size[1]
    return [
        (int(xs[i]) + gap, int(ys[j]) + gap, int(xs[i + 1]) - gap, int(ys[j + 1]) - gap)
        for j in range(rows)
        for i in range(columns)
    ]


def _ellipses(height: int, width: int, rng: np.random.Generator) -> Codes:
    """Dead leaves: radii that fall off as r^-3 give a photo's spectrum and edges (Lee and others 2001)."""
    smallest, largest = max(min(height, width) / 150, 2), min(height, width) / 4
    count = int(1.2 * height * width / (smallest**2 * np.log(largest / smallest)))
    radii = (smallest**-2 - rng.random(count) * (smallest**-2 - largest**-2)) ** -0.5
    centres = rng.random((count, 2)) * (width, height)
    # Neighbours share part of their colour, which gives shadows and faint texture besides bold edges.
    tone, contrast, red, blue = (
        cv2.resize(rng.random((4, 5)), (width, height))[centres[:, 1].astype(int), centres[:, 0].astype(int)]
        for _ in range(4)
    )
    own = rng.normal(0, 1, (count, 3)) * (0.02 + 0.25 * contrast**2)[:, None]
    brightness = 0.05 + 0.85 * tone + own[:, 0]
    tints = np.stack([red - 0.5 + own[:, 1], np.zeros(count), blue - 0.55 + own[:, 2]], 1)
    colors = np.clip(255 * brightness[:, None] * (1 + 0.8 * tints), 6, WHITE).round()
    picture = np.full((height, width, 3), BACKGROUND, np.uint8)
    for centre, radius, color in zip(centres.tolist(), radii.tolist(), colors.tolist(), strict=True):
        axes = 2 * radius, 2 * radius * rng.uniform(0.3, 1)
        cv2.ellipse(picture, (centre, axes, rng.uniform(0, 180)), color, cv2.FILLED, cv2.LINE_AA)
    return picture


def _wedge(height: int, width: int, degrees: float) -> Codes:
    """Lines whose frequency rises linearly along the wedge, which makes its outline a hyperbola."""
    y, x = (np.mgrid[: 3 * height, : 3 * width].astype(np.float32) + 0.5) / 3
    x, y, angle, side = x - width / 2, y - height / 2, float(np.radians(degrees)), min(height, width)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    lowest = 2.2 * WEDGE_CYCLES / side
    cycles = across * (lowest + np.clip(along / side + 0.5, 0, 1) * (1 / FINEST_PERIOD - lowest))
    dark = (np.abs(cycles) < WEDGE_CYCLES + 0.25) & (np.cos(2 * np.pi * cycles) > 0)
    light = cv2.resize(np.where(dark, 0.03, 0.7), (width, height), interpolation=cv2.INTER_AREA)
    return np.rint(255 * linear_to_srgb(light)).astype(np.uint8)[..., None]


def _patch_colors(rng: np.random.Generator) -> list[tuple[int, int, int]]:
    hues = (np.arange(HUES) + rng.random()) / HUES
    colors = [
        hsv_to_rgb(hue, saturation + rng.uniform(-0.08, 0.08), value + rng.uniform(-0.12, 0.12))
        for saturation, value in ((0.7, 0.75), (0.38, 0.58))
        for hue in hues
    ]
    greys = np.linspace(rng.uniform(8, 20), WHITE, STEPS)[:: rng.choice([1, -1])]
    codes = np.vstack([255 * np.array(colors), np.repeat(greys[:, None], 3, 1)])
    return [(red, green, blue) for red, green, blue in np.rint(codes).astype(int).tolist()]


def draw_chart(size: tuple[int, int], seed: int, screen: int = 0) -> Chart:
    """The chart for a display of (width, height). The seed changes every ellipse, colour and angle."""
    rng = np.random.default_rng([seed, screen])
    regions = Regions(
        ellipses=_cells(size, (0.02, 0.03, 0.62, 0.66), 1, 1)[0],
        wedges=_cells(size, (0.62, 0.03, 0.98, 0.66), 2, 2),
        patches=_cells(size, (0.02, 0.66, 0.98, 0.87), HUES, 2)
        + _cells(size, (0.02, 0.87, 0.98, 0.975), STEPS, 1),
        colors=_patch_colors(rng),
    )
    picture = np.full((size[1], size[0], 3), BACKGROUND, np.uint8)

    def part(box: Box) -> Codes:
        return picture[box[1] : box[3], box[0] : box[2]]

    leaves = part(regions.ellipses)
    leaves[:] = _ellipses(leaves.shape[0], leaves.shape[1], rng)
    for box, degrees in zip(regions.wedges, (0, 45, 135, 90), strict=True):
        part(box)[:] = _wedge(box[3] - box[1], box[2] - box[0], degrees + rng.uniform(-4, 4))
    for box, color in zip(regions.patches, regions.colors, strict=True):
        part(box)[:] = color
    return Chart(picture, regions)
