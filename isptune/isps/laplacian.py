"""The local Laplacian filter (Paris and others 2011), in the fast form that samples a few intensities.

Its pyramid, borders and colour handling are those of the Halide application that Tseng and others tune.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, ClassVar

import cv2
import numpy as np

from isptune.capture import Capture, Image
from isptune.color import LINEAR_TO_XYZ, linear_to_srgb, luma, transform
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.io.images import LINEAR_SUFFIXES
from isptune.isps.base import Isp

DEPTH = 8
RIM = 2
"""Every level keeps this many pixels outside the image. Further out it repeats them exactly."""
EPSILON = 0.01
STOPS = 14
"""The range of an HDR image that is spread over the intensities, down from its highlights."""


def _down(level: Image) -> Image:
    """Halve with the filter [1, 3, 3, 1] / 8."""
    below, right = (RIM + side % 2 for side in level.shape)
    padded = cv2.copyMakeBorder(level, RIM, below, RIM, right, cv2.BORDER_REPLICATE)
    blurred = cv2.GaussianBlur(padded, (3, 3), 0, borderType=cv2.BORDER_REPLICATE)
    return np.asarray(cv2.resize(blurred, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


def _up(level: Image, like: Image) -> Image:
    doubled = np.asarray(cv2.resize(level, None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR), np.float32)
    return doubled[RIM : RIM + like.shape[0], RIM : RIM + like.shape[1]]


def _gaussian(image: Image) -> list[Image]:
    pyramid = [image]
    while len(pyramid) < DEPTH:
        pyramid.append(_down(pyramid[-1]))
    return pyramid


def _bands(pyramid: list[Image]) -> list[Image]:
    """The Laplacian pyramid of a Gaussian one, without the coarsest level."""
    return [fine - _up(coarse, fine) for fine, coarse in pairwise(pyramid)]


def local_laplacian(grey: Image, levels: int, alpha: float, beta: float) -> Image:
    """Filter an HxW image. Around each of `levels` intensities g, with t = (I - g)(levels - 1), it is
    remapped to g + beta (I - g) + alpha t exp(-t^2 / 2): `alpha` adds detail and `beta` scales edges."""
    pyramid = _gaussian(np.pad(grey.astype(np.float32), RIM, "edge"))
    # The remapping's first two terms are linear, so only the third needs a pyramid per intensity.
    result = [beta * band for band in _bands(pyramid)] + [pyramid[-1].copy()]
    scaled = pyramid[0] * (levels - 1)
    positions = [np.clip(level, 0, 1) * (levels - 1) for level in pyramid]
    for k in range(levels):
        t = np.clip(scaled - k, -8, 8)  # Beyond that the term is zero, and denormal numbers are slow.
        detail = _gaussian(alpha * t * np.exp(-0.5 * t * t))
        for total, band, position in zip(result, [*_bands(detail), detail[-1]], positions, strict=True):
            total += np.maximum(1 - np.abs(position - k), 0) * band
    image = result.pop()
    for band in reversed(result):
        image = band + _up(image, band)
    return image[RIM:-RIM, RIM:-RIM]


def _scaled(image: Image, gain: Image) -> Image:
    return image * (gain if image.ndim == 2 else gain[..., None])


def _tone_map(light: Image, levels: int, alpha: float, beta: float) -> Image:
    """Filter the logarithm of linear luminance, expose so that 1% is white, and encode as sRGB."""
    luminance = light if light.ndim == 2 else transform(light, LINEAR_TO_XYZ[1])
    top = float(np.percentile(luminance, 99.9) or luminance.max() or 1)
    relative: Any = np.maximum(luminance / top, 2.0**-STOPS)
    filtered = local_laplacian(1 + np.log2(relative) / STOPS, levels, alpha, beta)
    exposed: Any = np.exp2(np.minimum(STOPS * (filtered - float(np.percentile(filtered, 99))), STOPS))
    return linear_to_srgb(np.minimum(_scaled(light / top, exposed / relative), 1))


class LocalLaplacian(Isp):
    """Filters luminance and keeps colour ratios. An HDR file or a value above 1 marks linear light."""

    parameters: ClassVar[Mapping[str, Any]] = {
        "levels": {"range": [2, 16], "type": "int", "default": 8},
        "alpha": {"range": [-0.1, 0.5], "default": 0.05},
        "beta": {"range": [0, 2], "default": 1},
        "encoding": {"choices": ["auto", "display", "linear"], "default": "auto", "frozen": True},
    }
    revision = "47e4263ac50b3c96"
    whole_frames = True

    def render(self, capture: Capture, params: Params) -> Image:
        if capture.raw or not capture.image.size or not np.isfinite(capture.image).all():
            raise IsptuneError(
                f"{capture.path or 'the input'}: the local Laplacian filter needs a developed image "
                "with finite pixels, not a Bayer mosaic"
            )
        image = np.maximum(capture.image, 0).astype(np.float32, copy=False)
        setting = int(params["levels"]), float(params["alpha"]), float(params["beta"])
        encoding = params.get("encoding", "auto")
        hdr = image.max() > 1 or (capture.path and capture.path.suffix.lower() in LINEAR_SUFFIXES)
        if encoding == "linear" or (encoding == "auto" and hdr):
            return _tone_map(image, *setting)
        grey = luma(image)
        return np.clip(_scaled(image, (local_laplacian(grey, *setting) + EPSILON) / (grey + EPSILON)), 0, 1)
