"""Colours that no chart has, painted into a free part of a capture so that every trial renders them too.

A chart's darkest patch reflects 3%, and its colours are moderate. A setting can fit them all and still turn
shadows purple. The probes are a grey ramp from black to white, and the chart's own colours made darker,
brighter and more saturated. Each is {"outline", "grey", "color", "painted"}, where `color` is the true one in
linear sRGB, or None if that is not known.
"""

from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from isptune.alignment.geometry import Array
from isptune.bayer import mosaic
from isptune.capture import Capture
from isptune.chart.colorchecker import NAMES, reference_colors
from isptune.chart.regions import Region, box, slices
from isptune.chart.survey import Found
from isptune.chart.view import View
from isptune.color import LINEAR_TO_XYZ, Colors, linear_to_srgb, transform

RAMP = np.array([0, 0.002, 0.004, 0.008, 0.016, 0.03, 0.06, 0.12, 0.25, 0.45, 0.7, 0.95])
DARKER, BRIGHTER, RICHER = 0.2, 1.8, 1.25
CELLS, READ = (32, 20), 12
"""The side of a probe, and of its middle that is read."""
CLEARANCE = 16


def _varied(colors: Colors) -> Colors:
    """36x3 probes from a ColorChecker's 24x3. Each is linear in them, so it holds for camera RGB too."""
    natural, primaries = colors[:6], colors[12:18]
    greys = (reference_colors("after-2014")[12:18] @ LINEAR_TO_XYZ[1])[:, None]
    richer = 0.7 * (greys + RICHER * (primaries - greys))
    return np.concatenate(
        [np.outer(RAMP, [1, 1, 1]), DARKER * natural, DARKER * primaries, BRIGHTER * natural, richer]
    )


def _colors(view: View, found: Found, white: Array) -> tuple[Colors, list[Colors | None]]:
    """The probes in the capture's own linear colours, and their true ones."""
    true, raw = reference_colors("after-2014").copy(), view.capture.raw
    seen = transform(true, np.linalg.pinv(np.reshape(raw.matrix, (3, 3)))) if raw else true.copy()
    known = np.zeros_like(true)
    for patch in found.regions.get("patches", []):
        number = NAMES.index(patch["name"])
        seen[number], true[number], known[number] = view.color(patch["outline"]) / white, patch["color"], 1
    seen = _varied(seen) * white
    trusted = (
        np.isclose(_varied(known), _varied(np.ones_like(known))).all(1)
        & (seen.min(1) >= 0)
        & (seen.max(1) < 1)
    )
    # Dimmed as a whole where it would clip, which keeps its hue.
    seen = seen.clip(0) / np.maximum(seen.max(1, keepdims=True) / 0.98, 1)
    return seen, [
        color if trust else None for color, trust in zip(_varied(true).clip(0, 1), trusted, strict=True)
    ]


def _free_place(view: View, found: Found, count: int) -> tuple[int, int, int, int] | None:
    """Left, top, columns and cell size of the block of cells that is nearest the regions, but on none."""
    step, outlines = 8, [region["outline"] for regions in found.regions.values() for region in regions]
    busy = np.zeros((view.height // step, view.width // step), np.uint8)
    for rows, columns in map(slices, outlines):
        busy[rows.start // step : rows.stop // step + 1, columns.start // step : columns.stop // step + 1] = 1
    busy = cv2.dilate(busy, np.ones((2 * CLEARANCE // step + 1,) * 2))
    sums = cv2.integral(np.pad(busy[2:-2, 2:-2], 2, constant_values=1))
    for cell, across in product(CELLS, (6, 12, 3, 18, 2, count, 1)):
        high, wide = (-(-cells * cell // step) for cells in (count // across, across))
        covered = sums[high:, wide:] - sums[:-high, wide:] - sums[high:, :-wide] + sums[:-high, :-wide]
        if len(free := np.argwhere(covered == 0)[:, ::-1] * step):
            away = free + np.array([wide, high]) * step / 2 - np.mean(outlines, axis=(0, 1))
            left, top = free[np.square(away).sum(1).argmin()].tolist()
            return left, top, across, cell
    return None


def _stored(light: Colors, capture: Capture) -> Array:
    """HxWx3 linear light as the capture stores it, at an even place."""
    if not (raw := capture.raw):
        coded = linear_to_srgb(light)
        coded = np.rint(coded * 255) / 255 if capture.lossless_bits() == 8 else coded
        return coded if capture.image.ndim == 3 else coded[..., 1]
    black = raw.black / raw.white
    return black + mosaic(light, raw.pattern) * (1 - black)


def real_probes(regions: dict[str, list[Region]]) -> list[Region]:
    """The capture's own regions. They serve for an ISP that never gets what is painted."""
    probes = [grey | {"grey": True, "color": [grey["level"]] * 3} for grey in regions.get("greys", [])]
    probes += regions.get("patches", [])
    return [
        {
            "outline": each["outline"],
            "grey": each.get("grey", False),
            "color": each.get("color"),
            "painted": False,
        }
        for each in probes or [region for kind in regions.values() for region in kind]
    ]


def painted(capture: Capture, found: Found) -> tuple[Capture, list[Region]]:
    """The capture with probes in it, if it has room, and their regions."""
    view = View(capture)
    white = found.white(view)
    if white is None or white.min() <= 0:
        return capture, []
    seen, true = _colors(view, found, white)
    if (place := _free_place(view, found, len(seen))) is None:
        return capture, []
    left, top, across, cell = place
    block = _stored(seen.reshape(-1, across, 3).repeat(cell, 0).repeat(cell, 1), capture)
    image = capture.image.copy()
    image[top : top + block.shape[0], left : left + block.shape[1]] = block
    probes = []
    for number, color in enumerate(true):
        low = np.array([left, top]) + cell * np.array(divmod(number, across)[::-1]) + (cell - READ) // 2
        color = None if color is None else color.tolist()
        probes.append(
            {"outline": box(low, low + READ - 1), "grey": number < len(RAMP), "color": color, "painted": True}
        )
    return replace(capture, image=image), probes
