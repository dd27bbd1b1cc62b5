"""What no chart has, painted into a free part of a capture so that every trial renders it too.

A chart's darkest patch reflects 3%, its colours are moderate, and its edges are strong. A setting can suit
them all, and still turn shadows purple or smear grass. The probes are a grey ramp from black to white, the
chart's own colours made darker, brighter and more saturated, and a faint texture. Each is {"outline",
"grey", "color", "painted"}, where `color` is the true one in linear sRGB, or None if that is not known. The
last has "texture".
"""

from dataclasses import replace
from functools import cache
from itertools import product

import cv2
import numpy as np

from isptune.alignment.geometry import Array
from isptune.bayer import mosaic
from isptune.capture import Capture
from isptune.chart.cards import NAMES, reference_colors
from isptune.chart.regions import Outline, Region, box, slices
from isptune.chart.survey import Found
from isptune.chart.view import View
from isptune.color import LINEAR_TO_XYZ, Colors, linear_to_srgb, transform

RAMP = np.array([0, 0.002, 0.004, 0.008, 0.016, 0.03, 0.06, 0.12, 0.25, 0.45, 0.7, 0.95])
DARKER, BRIGHTER, RICHER = 0.2, 1.8, 1.25
CELLS, READ = (32, 20), 12
"""The side of a probe, and of its middle that is read."""
CLEARANCE = 16
TEXTURE, TEXTURE_LEVEL, TEXTURE_CONTRAST = 64, 0.12, 0.15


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


@cache
def fine_texture() -> Array:
    """Like grass through a lens: TEXTURE x TEXTURE, with mean 0 and deviation 1."""
    f = np.hypot(np.fft.fftfreq(TEXTURE)[:, None], np.fft.rfftfreq(TEXTURE))
    phases = np.random.default_rng(0).random(f.shape)
    texture = np.fft.irfft2((f > 0.04) / np.maximum(f, 0.04) * np.exp(-10 * f**2 + 2j * np.pi * phases))
    return texture / texture.std()


def _free_place(view: View, taken: list[Outline], width: int, height: int) -> Array | None:
    """The even [left, top] of a block that is as near to the regions `taken` as can be, but on none."""
    step = 8
    busy = np.zeros((view.height // step, view.width // step), np.uint8)
    for rows, columns in map(slices, taken):
        busy[rows.start // step : rows.stop // step + 1, columns.start // step : columns.stop // step + 1] = 1
    busy = cv2.dilate(busy, np.ones((2 * CLEARANCE // step + 1,) * 2))
    sums = cv2.integral(np.pad(busy[2:-2, 2:-2], 2, constant_values=1))
    high, wide = -(-height // step), -(-width // step)
    covered = sums[high:, wide:] - sums[:-high, wide:] - sums[high:, :-wide] + sums[:-high, :-wide]
    if not len(free := np.argwhere(covered == 0)[:, ::-1] * step):
        return None
    return free[np.square(free + np.array([width, height]) / 2 - np.mean(taken, axis=(0, 1))).sum(1).argmin()]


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


def _probe(low: Array, side: int, grey: bool, color: Colors | None) -> Region:
    true = None if color is None else color.tolist()
    return {"outline": box(low, low + side - 1), "grey": grey, "color": true, "painted": True}


def painted(capture: Capture, found: Found) -> tuple[Capture, list[Region]]:
    """The capture with the probes that it has room for, and their regions."""
    view = View(capture)
    white = found.white(view)
    if white is None or white.min() <= 0:
        return capture, []
    image, probes = capture.image.copy(), []
    taken = [region["outline"] for regions in found.regions.values() for region in regions]

    def paint(light: Colors) -> Array | None:
        height, width = light.shape[:2]
        if (at := _free_place(view, taken, width, height)) is not None:
            taken.append(box(at, at + np.array([width, height]) - 1))
            image[slices(taken[-1])] = _stored(light, capture)
        return at

    seen, true = _colors(view, found, white)
    for cell, across in product(CELLS, (6, 12, 3, 18, 2, len(seen), 1)):
        if (at := paint(seen.reshape(-1, across, 3).repeat(cell, 0).repeat(cell, 1))) is not None:
            for number, color in enumerate(true):
                low = at + cell * np.array(divmod(number, across)[::-1]) + (cell - READ) // 2
                probes.append(_probe(low, READ, number < len(RAMP), color))
            break
    texture = np.pad(TEXTURE_LEVEL * np.exp(TEXTURE_CONTRAST * fine_texture()), 8, "wrap")
    if (at := paint(texture[..., None] * white)) is not None:
        probes.append(_probe(at + 8, TEXTURE, False, None) | {"texture": True})
    return replace(capture, image=image), probes
