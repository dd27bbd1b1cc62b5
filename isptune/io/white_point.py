"""White balance and the colour matrix from a DNG's calibration (DNG 1.7, chapter 6)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.color import LINEAR_TO_XYZ

KELVIN = {2: 4150, 3: 2850, 10: 6500, 11: 7500, 12: 6400, 13: 5050, 14: 4150, 15: 3525, 16: 2925, 17: 2850}
KELVIN |= {19: 6500, 21: 6500, 22: 7500, 23: 5000, 24: 3200}
"""By EXIF's code for a light source. The others are daylight."""
DAYLIGHT = 5500


def camera_matrix(xyz_to_camera: NDArray[Any]) -> tuple[float, ...]:
    """`RawInfo.matrix` from a DNG ColorMatrix."""
    srgb_to_camera = xyz_to_camera.reshape(3, 3) @ LINEAR_TO_XYZ
    return tuple(np.linalg.inv(srgb_to_camera / srgb_to_camera.sum(axis=1, keepdims=True)).ravel().tolist())


def balance_for(
    x: float, y: float, calibrations: Sequence[tuple[int, NDArray[Any]]]
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The gains that make a chromaticity neutral, and the matrix for daylight.

    Each calibration is a light source's code and the 3x3 matrix from XYZ to the camera under that light.
    """
    by_mireds = sorted(
        ((1e6 / KELVIN.get(code, DAYLIGHT), m) for code, m in calibrations), key=lambda c: c[0]
    )
    mireds, matrices = zip(*by_mireds, strict=True)

    def at(kelvin: float) -> NDArray[Any]:
        weights = [np.interp(1e6 / kelvin, mireds, unit) for unit in np.eye(len(mireds))]
        return np.tensordot(weights, matrices, 1)

    slope = (x - 0.332) / (0.1858 - y)
    kelvin = 449 * slope**3 + 3525 * slope**2 + 6823.3 * slope + 5520.33  # McCamy 1992.
    neutral = at(kelvin) @ [x, y, 1 - x - y]
    return tuple((neutral[1] / neutral).tolist()), camera_matrix(at(6500))
