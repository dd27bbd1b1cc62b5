"""Sample photos as the camera of a chart capture would have recorded them.

A chart has no black, no clouds, no skin and no grass, so a setting can suit it and still spoil them.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from isptune.alignment.geometry import Array
from isptune.bayer import mosaic
from isptune.capture import Capture
from isptune.chart.survey import Found
from isptune.chart.view import View
from isptune.color import linear_to_srgb, srgb_to_linear, transform
from isptune.datasets.samples import photos

PANELS = (("astronaut", "grass", "coffee"), ("galaxies", "hopper", "gravel"), ("cat", "rocket", "camera"))
TEXTURES = ("grass", "gravel")
"""These stay fine, and fade across their panel, since denoising takes faint texture first."""
LARGEST_PANEL, LENS_BLUR, BRIGHTEST = 300, 0.6, 1.1
GRAIN = 0.025
"""The greatest deviation of the ramp's texture, in sRGB."""


@lru_cache(maxsize=2)
def _panels(side: int) -> Array:
    """In linear sRGB."""

    def panel(name: str) -> Array:
        photo = photos()[name]()
        photo = photo[: 2 * side, : 2 * side] if name in TEXTURES else photo
        size = min(photo.shape[:2])
        square = cv2.resize(photo[:size, :size], (side, side), interpolation=cv2.INTER_AREA)
        fading = np.linspace(0.2, 0.9, side, dtype=np.float32)[:, None] * (name in TEXTURES)
        return square + fading * (square.mean((0, 1)) - square)

    light = srgb_to_linear(np.vstack([np.hstack([*map(panel, row)]) for row in PANELS]))
    return BRIGHTEST * cv2.GaussianBlur(light, (0, 0), LENS_BLUR)


def _collage(height: int, width: int) -> Array:
    light = _panels(int(np.clip(min(height, width) // 3, 16, LARGEST_PANEL)))
    return light[np.ix_(np.arange(height) % len(light), np.arange(width) % len(light))]


def _ramp(height: int, width: int) -> Array:
    """Every grey, with most room for the ends, which the photos lack. White is midway, clear of shading.

    Its top has faint grain for a flat curve or a denoiser to take. Its bottom is smooth, and hides no cast.
    """
    white = np.random.default_rng(0).standard_normal((height, width), np.float32)
    grain = cv2.GaussianBlur(white, (0, 0), 0.8)
    grain *= GRAIN / grain.std() * np.linspace(2, -1, height, dtype=np.float32).clip(0, 1)[:, None]
    greys = (1 - GRAIN) * np.sin(np.linspace(0, np.pi, width, dtype=np.float32)) ** 2
    return srgb_to_linear((greys + grain).clip(0))[..., None]


def _response(view: View, labels: dict[str, Any]) -> Array:
    """From linear sRGB to the capture's linear colours: as its patches show, or else its metadata."""
    if patches := labels.get("patches"):
        true, seen = [patch["color"] for patch in patches], [view.color(p["outline"]) for p in patches]
        matrix = np.linalg.lstsq(true, seen)[0].T
    else:
        raw, white = view.capture.raw, Found(labels).white(view)
        matrix = np.linalg.pinv(np.reshape(raw.matrix, (3, 3))) if raw else np.eye(3)
        matrix *= 1 if white is None else white[:, None]
    return matrix / max(matrix.sum(1).max(), 1)


def _noise(view: View, labels: dict[str, Any], stored: Array) -> Array:
    """The deviation that the capture's greys have at each of these stored values."""
    greys = [view.samples(grey["outline"]) for grey in labels.get("greys", [])]
    points = sorted((grey.mean(), np.diff(grey, axis=0).std() / 2**0.5) for grey in greys) or [(0, 0)]
    return np.interp(stored, *np.transpose(points)).astype(np.float32)


def stand_in(capture: Capture, labels: dict[str, Any], size: tuple[int, ...]) -> Capture:
    """A frame of this height and width, with the colours, the noise and a flat field's shading."""
    view, raw = View(capture), capture.raw
    (height, width), response = size, _response(view, labels)
    white = response.sum(1)  # The ramp reaches the sensor's white, however the chart was exposed.
    ramp = _ramp(height // 4, width) * np.float32(white / white.max())
    light = np.vstack([transform(_collage(height - len(ramp), width), response).clip(0), ramp])
    if "field" in labels:
        field = view.cells((slice(0, view.height), slice(0, view.width)), 15).astype(np.float32)
        light *= cv2.resize(field / field[7, 7], size[::-1], interpolation=cv2.INTER_CUBIC)
    if raw:
        image = raw.black / raw.white + mosaic(light, raw.pattern) * (1 - raw.black / raw.white)
    else:
        image = linear_to_srgb(light if capture.image.ndim == 3 else light[..., 1])
    image += _noise(view, labels, image) * np.random.default_rng(0).standard_normal(image.shape, np.float32)
    top = np.float32(raw.white if raw else 2 ** (capture.bits or capture.lossless_bits()) - 1)
    return replace(capture, image=np.rint(image.clip(0, 1, dtype=np.float32) * top) / top, path=None)
