"""BM3D (Dabov and others 2007) and its cascade, as Tseng and others 2019 tune them.

The ranges are the extended ones of the supplement's tables 3 and 4, the defaults those of tables 1 and 2.
"""

import platform
import sys
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from isptune.capture import Capture, Image
from isptune.color import RGB_TO_YCBCR, transform
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.isps.base import Isp
from isptune.registry import resolve

OPPONENT = np.array([[1 / 3, 1 / 3, 1 / 3], [1 / 2, 0, -1 / 2], [1 / 4, -1 / 2, 1 / 4]])
COLOR_SPACES = (OPPONENT, RGB_TO_YCBCR)
WIENER_TRANSFORMS = ("dct", "dst")
MIN_SIDE = 24
"""Smaller images are padded: the package crashes on one the size of a block."""
MIN_SIGMA = 1e-6


def estimate_noise(image: Image) -> float:
    """The standard deviation of white noise, from the image's differences with itself shifted by a pixel."""
    steps = np.concatenate([np.diff(image, axis=axis).ravel() for axis in (0, 1)])
    return float(np.sqrt(np.mean(steps**2) / 2)) if steps.size else 0.0


class Shrinkage(NamedTuple):
    threshold: float
    """Of the first stage, in standard deviations of the noise."""
    wiener: float
    """Multiplies the noise's variance in the second stage."""


PUBLISHED, PACKAGED = Shrinkage(2.7, 1.0), Shrinkage(3.0, 0.4)
"""The values of the 2007 paper, and the later ones that the package takes for white noise."""


def _package() -> Any:
    try:
        return resolve("bm3d")
    except (ImportError, OSError) as error:
        system, cause = f"{sys.platform} {platform.machine()}", " ".join(str(error).split())
        raise IsptuneError(f"the bm3d package is installed, but does not load on {system}: {cause}") from None


def _profile(shrinkage: Shrinkage, n1: int, wtransform: int, neighborhood: int) -> Any:
    profile = _package().BM3DProfile()
    profile.num_threads = 1
    profile.nf = 0  # The 2007 algorithm. The package's later exact variances take seven times as long.
    profile.lambda_thr3d, profile.mu2 = shrinkage
    profile.bs_ht = profile.bs_wiener = n1
    profile.step_ht = profile.step_wiener = min(3, n1 // 2)
    profile.search_window_ht = profile.search_window_wiener = 2 * neighborhood + 1
    profile.transform_2d_ht_name = "bior1.5" if n1 == 8 else "dct"  # The wavelet fits no other size.
    profile.transform_2d_wiener_name = WIENER_TRANSFORMS[wtransform]
    return profile


def denoise(
    image: Image,
    shrinkage: Shrinkage,
    cff: float,
    n1: int,
    cspace: int,
    wtransform: int = 0,
    neighborhood: int = 8,
) -> Image:
    """One run on an HxW or HxWx3 image, which assumes `cff` times the estimated noise."""
    profile = _profile(shrinkage, n1, wtransform, neighborhood)
    sigma = cff * estimate_noise(image)
    if sigma < MIN_SIGMA:
        return image
    height, width = image.shape[:2]
    matrix = COLOR_SPACES[cspace] if image.ndim == 3 else np.eye(1)
    planes = transform(np.atleast_3d(image).astype(np.float64), matrix)
    planes = np.pad(
        planes, [(0, max(MIN_SIDE - side, 0)) for side in (height, width)] + [(0, 0)], "symmetric"
    )

    # The package fails when its first stage comes out flat. This pedestal keeps each block's mean above
    # the threshold, and its slight slope keeps those means apart.
    pedestal = (1 + 20 * sigma) * np.linspace(1, 1.001, len(planes))[:, None, None]
    sigmas = np.squeeze(sigma * np.linalg.norm(matrix, axis=1))
    planes = np.atleast_3d(_package().bm3d(planes + pedestal, sigmas, profile)) - pedestal
    return transform(planes[:height, :width], np.linalg.inv(matrix)).reshape(image.shape).astype(np.float32)


class _Denoiser(Isp):
    """Works on an image scaled so that its 99th percentile is 1, and returns it on its own scale."""

    revision = "73891b2eb6595997"
    slow = True
    shrinkage = PACKAGED

    def __init__(self) -> None:
        _package()  # A missing extra should stop a job before it reads its data.

    @abstractmethod
    def _denoise(self, image: Image, params: Params) -> Image: ...

    def render(self, capture: Capture, params: Params) -> Image:
        image = capture.image
        if not image.size or not np.isfinite(image).all():
            raise IsptuneError(f"{capture.path or 'the input'}: BM3D needs an image with finite pixels")
        scale = max(float(np.percentile(image, 99)), 1 / 255)
        result = image / scale
        step = 2 if capture.raw and image.ndim == 2 else 1  # A mosaic is four grey images.
        for y, x in np.ndindex(step, step):
            result[y::step, x::step] = self._denoise(result[y::step, x::step], params)
        return np.clip(result * scale, 0, max(image.max(), 1)).astype(np.float32, copy=False)


class Bm3d(_Denoiser):
    parameters: ClassVar[Mapping[str, Any]] = {
        "cff": {"range": [1, 20], "default": 1.5},
        "n1": {"choices": [2, 4, 8], "default": 8},
        "cspace": {"choices": [0, 1], "default": 0},
        "wtransform": {"choices": [0, 1], "default": 0},
        "neighborhood": {"range": [1, 12], "type": "int", "default": 8},
    }

    def _denoise(self, image: Image, params: Params) -> Image:
        whole = (int(params[name]) for name in ("n1", "cspace", "wtransform", "neighborhood"))
        return denoise(image, self.shrinkage, float(params["cff"]), *whole)


class Bm3dCascade(_Denoiser):
    """A run in YCbCr, then one on its result in opponent colours. `sw` is the first one's share."""

    parameters: ClassVar[Mapping[str, Any]] = {
        "cff": {"range": [1, 20], "default": 2},
        "sw": {"range": [0, 1], "default": 0.35},
        "n1": {"range": [2, 10], "type": "int", "default": 3},
    }

    def _denoise(self, image: Image, params: Params) -> Image:
        cff, share, n1 = float(params["cff"]), float(params["sw"]), int(params["n1"])
        first = denoise(image, self.shrinkage, cff, n1, cspace=1)
        return share * first + (1 - share) * denoise(first, self.shrinkage, cff, n1, cspace=0)


class PublishedBm3d(Bm3d):
    shrinkage = PUBLISHED


class PublishedCascade(Bm3dCascade):
    shrinkage = PUBLISHED
