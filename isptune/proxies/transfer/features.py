"""What describes a pixel. A change of setting changes it by a weighted sum of these planes."""

from enum import IntEnum
from itertools import combinations_with_replacement, pairwise, permutations

import cv2
import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image
from isptune.objectives.bands import opponent

Planes = NDArray[np.float32]
"""FxHxW."""

SIGMAS = (0.7, 1.5, 3.5)
"""The blurs whose differences are the bands of detail."""
MARGIN = 16
"""Pixels beyond which a picture hardly affects a pixel's features."""
KNOTS = 8
"""Of the curve that each channel may follow."""
CONTRASTS = (0.012, 0.04)
"""Local contrasts below which a band counts as flat, as it does to a denoiser."""
CORES = (0.03, 0.08, 0.2)
"""Amplitudes of detail at which a sharpener may begin or cease to act."""
DETAIL_GAIN = 4
"""Detail is faint beside colour. Scaled up, it is held back no more by the regression's penalty."""


class Group(IntEnum):
    """Where each kind of feature ends. Any first few groups can do without the others."""

    LINEAR = 4
    COLOR = LINEAR + 15 + 3 * (KNOTS - 1)
    LUMA = COLOR + 4 * len(SIGMAS) + 11
    CHROMA = LUMA + 4 * len(SIGMAS) + 2
    SOURCE_LUMA = CHROMA + 4 * len(SIGMAS) + 1
    SOURCE_CHROMA = SOURCE_LUMA + 4 * len(SIGMAS)


def blurred(image: Image, sigma: float) -> Image:
    side = 2 * round(2.5 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(image, (side, side), sigma), np.float32)


def as_rgb(image: Image) -> Image:
    return np.ascontiguousarray(np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], 3)), np.float32)


def _color(picture: Image) -> list[Image]:
    """Enough for a curve on each channel, and for a matrix and an offset, coded or in linear light."""
    rgb = np.array(cv2.split(picture))
    inside = rgb.clip(0, 1)
    light = inside**2
    slopes = (0.1 / (inside + 0.1)) * np.minimum(8 * (1 - inside), 1)
    return [
        np.ones_like(rgb[0]),
        *rgb,
        *(inside[a] * inside[b] for a, b in combinations_with_replacement(range(3), 2)),
        *slopes,
        *(4 * slopes[a] * (light[b] - light[a]) for a, b in permutations(range(3), 2)),
        *(
            np.maximum(1 - np.abs(KNOTS * plane - knot), 0) / KNOTS
            for plane in inside
            for knot in range(1, KNOTS)
        ),
    ]


def _bands(planes: Image) -> list[Planes]:
    scales = [planes, *(blurred(planes, sigma) for sigma in SIGMAS)]
    return [np.array(cv2.split(finer - coarser)) for finer, coarser in pairwise(scales)]


def _gated(bands: list[Planes], flats: list[Image], luma: Image) -> tuple[list[Image], list[Image]]:
    """Each band of luma and of chroma: as it is, and where the picture is flat or bright."""
    return (
        [plane for y, _, _ in bands for plane in (y, y * flats[0], y * flats[1], y * luma)],
        [plane for _, u, v in bands for plane in (u, v, u * flats[1], v * flats[1])],
    )


def _sharpened(luma: Image) -> list[Image]:
    """What sharpening adds, with coring, and where it may not overshoot a pixel's neighbours."""
    detail, square = luma - blurred(luma, 1.0), np.ones((3, 3), np.uint8)
    below, above = (np.subtract(extreme(luma, square), luma) for extreme in (cv2.erode, cv2.dilate))
    cores = [detail.clip(-core, core) for core in CORES]
    held = [
        np.minimum(np.maximum(part, below), above)
        for part in (2 * detail, detail - cores[0], detail - cores[1])
    ]
    return [*cores, *held, below, above, np.abs(detail)]


def _denoised(planes: Image, width: int, contrast: float) -> Image:
    return np.asarray(cv2.bilateralFilter(planes, width, contrast, 0.4 * width), np.float32)


def color_features(picture: Image) -> Planes:
    """Those of an HxWx3 picture that need no neighbours, and so hold at any scale."""
    return np.array(_color(picture))


def features(picture: Image, unfiltered: Image | None = None) -> Planes:
    """Those of an HxWx3 picture.

    `unfiltered` is the picture with its source's noise and detail, of which an ISP may let more through.
    Without it, the features end with the picture's own.
    """
    planes = opponent(picture)
    luma, bands = np.ascontiguousarray(planes[..., 0]), _bands(planes)
    energy = blurred(np.square(bands[0][0] + bands[1][0]), SIGMAS[1])
    flats = [contrast**2 / (contrast**2 + energy) for contrast in CONTRASTS]
    level = blurred(luma, SIGMAS[1]) / np.float32(2)
    lumas, chromas = _gated(bands, flats, level)
    y, u, v = cv2.split(_denoised(planes, 7, 0.12) - planes)
    detail = [*lumas, *_sharpened(luma), _denoised(luma, 5, 0.03) - luma, y, *chromas, u, v]
    if unfiltered is not None:
        source = opponent(unfiltered)
        lumas, chromas = _gated(_bands(source - planes), flats, level)
        detail += [*lumas, _denoised(np.ascontiguousarray(source[..., 0]), 5, 0.08) - luma, *chromas]
    stack = np.array(_color(picture) + detail, np.float32)
    stack[Group.COLOR :] *= DETAIL_GAIN
    return stack
