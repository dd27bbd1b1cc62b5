"""Colour profiles: making one from a file's other colour tags, and converting from one to sRGB."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.color import srgb_to_linear

D65 = (0.3127, 0.329)
SRGB = (*D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
"""The x and y of white, red, green and blue, in the order of PNG's cHRM."""
ADOBE_RGB = (*D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
PRIMARIES = {
    1: SRGB,
    2: SRGB,
    5: (*D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    6: (*D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),
    9: (*D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
    12: (*D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
"""By their code in ITU-T H.273."""
GAMMAS = {**dict.fromkeys((1, 2, 6, 13, 14, 15)), 4: 2.2, 5: 2.8, 8: 1.0}
"""By their code in H.273. None is sRGB's curve, with which viewers also show the video curves."""


@lru_cache(maxsize=16)
def make_profile(primaries: Sequence[float], gamma: float | None) -> bytes:
    """An ICC profile. Without a `gamma` it has sRGB's curve."""
    import imagecodecs

    curve = None if gamma else srgb_to_linear(np.linspace(0, 1, 4096, dtype=np.float32))
    return imagecodecs.cms_profile(
        "rgb", whitepoint=primaries[:2], primaries=primaries[2:], gamma=gamma, transferfunction=curve
    )


def coded_profile(primaries: int, transfer: int) -> bytes:
    """The profile that PNG's cICP or HEIF's nclx stands for."""
    if transfer in (16, 18):
        raise ValueError(
            f"it is HDR in {'PQ' if transfer == 16 else 'HLG'}; save it as SDR, or as linear EXR"
        )
    if primaries not in PRIMARIES or transfer not in GAMMAS:
        raise ValueError(f"its colour space (H.273 codes {primaries}/{transfer}) is unknown; save it as sRGB")
    return make_profile(PRIMARIES[primaries], GAMMAS[transfer])


def to_srgb(values: NDArray[Any], profile: bytes) -> NDArray[Any]:
    """Convert HxW or HxWx3 uint8 or float32, relative colorimetric. Floats may leave [0, 1]."""
    import imagecodecs

    grey = profile[16:20] == b"GRAY"
    stored = values.reshape(len(values), -1) if grey else np.dstack([values] * (3 if values.ndim == 2 else 1))
    try:
        colours = imagecodecs.cms_transform(
            np.ascontiguousarray(stored),
            profile,
            imagecodecs.cms_profile("srgb"),
            colorspace="gray" if grey else "rgb",
            planar=False,
            outcolorspace="rgb",
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        )
    except imagecodecs.CmsError:
        raise ValueError("its colour profile is damaged; save it again with a sound one") from None
    return colours[..., 1].reshape(values.shape) if grey or values.ndim == 2 else colours


@lru_cache(maxsize=16)
def is_srgb(profile: bytes) -> bool:
    """Whether converting would change next to nothing, as with each maker's own version of sRGB."""
    cube = np.mgrid[0.25:0.75:3j, 0.25:0.75:3j, 0.25:0.75:3j].reshape(3, -1).T
    colours = np.vstack([cube, np.linspace(np.zeros(3), 1, 32)])[None].astype(np.float32)
    return bool(np.abs(to_srgb(colours, profile) - colours).max() < 1.5 / 255)


def is_linear(profile: bytes) -> bool:
    return bool(abs(srgb_to_linear(to_srgb(np.full((1, 1), 0.25, np.float32), profile)).item() - 0.25) < 0.02)
