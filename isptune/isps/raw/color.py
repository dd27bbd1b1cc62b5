"""White balance, colour correction and the tone curve."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from isptune.capture import RawInfo
from isptune.isps.raw.planes import Plane, f32, kernel
from isptune.isps.raw.registers import Values

Matrix = NDArray[np.float32]
CURVE_STEPS = 512
TOE = 0.055
"""sRGB's offset, so that a gamma of 2.4 gives exactly its curve."""


def white_balance(mosaic: Plane, red: Plane, blue: Plane, info: RawInfo, values: Values) -> Plane:
    """Apply the gains, and clip where the first colour saturates: beyond that, highlights would be pink."""
    r, g, b = info.gains[0] * 2 ** values["wb_red"], info.gains[1], info.gains[2] * 2 ** values["wb_blue"]
    gains = f32(g) + f32(r - g) * red + f32(b - g) * blue
    return np.minimum(mosaic * gains, f32(min(r, g, b)))


def correction(info: RawInfo, values: Values) -> Matrix:
    """Balanced camera RGB to linear sRGB, scaled so that 1 is the top of the tone curve."""
    trim = np.array([[values.get(f"ccm_{row}{column}", 0.0) for column in "rgb"] for row in "rgb"])
    trim += np.diag(1 - trim.sum(axis=1))  # Rows sum to 1, so grey stays grey.
    gain = 2 ** (values["exposure"] - values["headroom"])
    return (gain * trim @ np.reshape(info.matrix, (3, 3))).astype(f32)


@lru_cache(maxsize=16)
def tone_curve(headroom: float, gamma: float, knots: tuple[float, ...]) -> Plane:
    """Encoded values at even steps of the square root of linear light, which puts most in the shadows."""
    white = 2**headroom
    x = np.linspace(0, 1, CURVE_STEPS + 1) ** 2 * white
    x = x * (1 + x / white**2) / (1 + x)  # Reinhard's shoulder; the identity without headroom.
    joint = (TOE / (1 + TOE) / (1 - 1 / gamma)) ** gamma
    slope = (1 + TOE) / gamma * joint ** (1 / gamma - 1)
    y = np.where(x < joint, slope * x, (1 + TOE) * x ** (1 / gamma) - TOE)
    y += np.interp(y, np.linspace(0, 1, len(knots) + 1), [*knots, 0])
    return np.maximum.accumulate(y).astype(f32)


@kernel
def mix(a: Plane, b: Plane, c: Plane, matrix: Matrix, low: np.float32) -> Matrix:
    """The 3xN product of a matrix and three planes, clipped to [low, 1]."""
    out = np.empty((3, len(a)), np.float32)
    for row in range(3):
        x, y, z, result = matrix[row, 0], matrix[row, 1], matrix[row, 2], out[row]
        for i in range(len(a)):
            result[i] = min(max(x * a[i] + y * b[i] + z * c[i], low), f32(1))
    return out


@kernel
def encode(plane: Plane, curve: Plane) -> Plane:
    """Look linear values in [0, 1] up in a `tone_curve`."""
    out = np.empty_like(plane)
    for i in range(len(plane)):
        out[i] = np.sqrt(plane[i]) * f32(CURVE_STEPS)
    for i in range(len(plane)):
        step = min(np.uint32(out[i]), np.uint32(CURVE_STEPS - 1))
        below, above = curve[step], curve[step + np.uint32(1)]
        out[i] = below + (out[i] - f32(step)) * (above - below)
    return out
