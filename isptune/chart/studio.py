"""A simulated capture of the printable page and a ColorChecker, side by side on a grey wall."""

from functools import cache

import cv2
import numpy as np

from isptune.capture import Capture, Image
from isptune.chart.cards import reference_colors
from isptune.chart.colorchecker import COLUMNS, ROWS
from isptune.chart.page import HEIGHT, WIDTH, draw_page
from isptune.sensor import PHONE, expose

SIZE = (1200, 720)
PAGE_WIDTH, PITCH, GAP = 840, 66, 10
WALL, FRAME = 0.3, 0.03
BLUR = 0.7
"""The lens's, in pixels."""
EXPOSURE = 0.8
WAVELENGTHS = np.array([610e-9, 545e-9, 460e-9])
"""Where the sensor's red, green and blue are most sensitive."""


def _checker() -> Image:
    cell = np.pad(np.ones((PITCH - GAP,) * 2), GAP // 2)
    colors = reference_colors("after-2014").reshape(ROWS, COLUMNS, 3)
    patches = np.kron(colors - FRAME, cell[..., None]) + FRAME
    return np.rot90(np.pad(patches, ((GAP, GAP), (GAP, GAP), (0, 0)), constant_values=FRAME)).astype(
        np.float32
    )


@cache
def scene() -> Image:
    """HxWx3 linear sRGB, as the lens projects it."""
    light = np.full((*SIZE[::-1], 3), WALL, np.float32)
    page = cv2.resize(draw_page(), (PAGE_WIDTH, PAGE_WIDTH * HEIGHT // WIDTH), interpolation=cv2.INTER_AREA)
    for part, left, top in ((page[..., None], 30, 66), (_checker(), 894, 30)):
        light[top : top + part.shape[0], left : left + part.shape[1]] = part
    return np.asarray(cv2.GaussianBlur(light, (0, 0), BLUR))


def _cast(cct: float) -> Image:
    """What a black body gives the sensor's three colours, against one at 6500 K, with green at 1."""
    radiance = np.expm1(0.014388 / WAVELENGTHS / 6500) / np.expm1(0.014388 / WAVELENGTHS / cct)
    return radiance / radiance[1]


def simulated_shot(iso: float, cct: float = 6500, seed: int = 0) -> Capture:
    """Its metadata has daylight's white balance, whatever the light."""
    to_srgb = PHONE.to_linear_srgb
    lit = scene() @ (to_srgb @ np.diag(EXPOSURE * _cast(cct)) @ np.linalg.inv(to_srgb)).T.astype(np.float32)
    return expose(lit, iso, np.random.default_rng([seed, round(iso), round(cct)]))
