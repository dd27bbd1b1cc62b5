"""The blocks in their order, run tile by tile so that a frame of any size stays in the cache."""

from functools import lru_cache
from itertools import product

import numpy as np

from isptune.bayer import linear, mosaic
from isptune.capture import Capture, Image, Pattern, RawInfo
from isptune.color import RGB_TO_YCBCR
from isptune.config.parameter import Params
from isptune.isps.raw import RawIsp, color
from isptune.isps.raw.demosaic import demosaic
from isptune.isps.raw.denoise import denoise_chroma, denoise_luma, denoise_mosaic
from isptune.isps.raw.planes import Plane, f32, view
from isptune.isps.raw.registers import Values, decode
from isptune.isps.raw.sharpen import sharpen

MARGIN = RawIsp.margin
TILE = 128
TO_YCBCR = RGB_TO_YCBCR.astype(f32)
TO_RGB = np.linalg.inv(RGB_TO_YCBCR).astype(f32)


@lru_cache(maxsize=16)
def _filters(height: int, width: int, pattern: Pattern) -> tuple[Plane, Plane]:
    """Planes that are 1 at the red and at the blue filters."""
    red, _, blue = (mosaic(np.full((height, width, 3), unit), pattern) for unit in np.eye(3, dtype=f32))
    return red.ravel(), blue.ravel()


def _render_tile(tile: Image, info: RawInfo, values: Values, out: Image) -> None:
    """Fill HxWx3 `out` from a linear mosaic that has `MARGIN` more pixels on each side."""
    height, width = tile.shape
    black = values["black_level"]
    plane = denoise_mosaic(((tile - black) / (1 - black)).ravel(), width, values)
    red, blue = (view(sites, len(plane), 0) for sites in _filters(height, width, info.pattern))
    r, g, b = demosaic(color.white_balance(plane, red, blue, info, values), red, blue, width, values)

    rgb_linear = color.mix(r, g, b, color.correction(info, values), f32(0))
    knots = tuple(values[f"tone_{knot}"] for knot in range(5))
    curve = color.tone_curve(values["headroom"], values["gamma"], knots)
    r, g, b = (color.encode(channel, curve) for channel in rgb_linear)

    luma, cb, cr = color.mix(r, g, b, TO_YCBCR, f32(-1))
    cb, cr = (values["saturation"] * denoise_chroma(chroma, luma, width, values) for chroma in (cb, cr))
    luma = sharpen(denoise_luma(luma, width, values), width, values)
    for channel, result in enumerate(color.mix(luma, cb, cr, TO_RGB, f32(0))):
        out[..., channel] = np.ndarray(out.shape[:2], f32, result, strides=(4 * width, 4))


def render_frame(capture: Capture, info: RawInfo, params: Params) -> Image:
    values = decode(params)
    # Mirroring about the edge pixel keeps the pattern. fmax also turns NaN into a dead pixel.
    frame = np.pad(np.fmin(np.fmax(linear(capture), -1), 1), MARGIN, "reflect").astype(f32, copy=False)
    height, width = capture.image.shape
    out = np.empty((height, width, 3), f32)
    for y, x in product(range(0, height, TILE), range(0, width, TILE)):
        tile = frame[y : y + TILE + 2 * MARGIN, x : x + TILE + 2 * MARGIN]
        _render_tile(tile, info, values, out[y : y + TILE, x : x + TILE])
    return out
