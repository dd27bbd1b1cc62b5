"""Colour encodings and differences, for sRGB primaries and a D65 white. Channels come last."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Colors = NDArray[Any]
"""A float array of any shape. Results keep its precision."""

LINEAR_TO_XYZ = np.array(
    [[0.4124564, 0.3575761, 0.1804375], [0.2126729, 0.7151522, 0.0721750], [0.0193339, 0.1191920, 0.9503041]]
)
RGB_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
"""BT.601 at full range, with chroma centred on 0."""


def transform(colors: Colors, matrix: Colors) -> Colors:
    """Apply a 3x3 matrix to every colour."""
    return colors @ matrix.T.astype(np.result_type(colors, np.float32))


def srgb_to_linear(srgb: Colors) -> Colors:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((np.maximum(srgb, 0) + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(linear: Colors) -> Colors:
    """Values outside [0, 1] continue the curve; they are not clipped."""
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * np.maximum(linear, 0) ** (1 / 2.4) - 0.055)


def luma(image: Colors) -> Colors:
    """HxWx3 to HxW, by BT.601. A grey HxW image is its own luma."""
    return image if image.ndim == 2 else transform(image, RGB_TO_YCBCR[0])


def linear_to_lab(linear: Colors) -> Colors:
    """CIE L*a*b*, with L* from 0 to 100 and a* = b* = 0 for every grey."""
    xyz = transform(linear, LINEAR_TO_XYZ / LINEAR_TO_XYZ.sum(axis=1, keepdims=True))
    x, y, z = np.moveaxis(np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), xyz * (841 / 108) + 4 / 29), -1, 0)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=-1)


def srgb_to_lab(srgb: Colors) -> Colors:
    return linear_to_lab(srgb_to_linear(srgb))


def delta_e76(lab1: Colors, lab2: Colors) -> Colors:
    return np.linalg.norm(lab1 - lab2, axis=-1)


def delta_e2000(lab1: Colors, lab2: Colors) -> Colors:
    """CIEDE2000 (Luo, Cui and Rigg 2001), with unit weights."""
    from skimage.color import deltaE_ciede2000

    return deltaE_ciede2000(*np.broadcast_arrays(lab1, lab2))
