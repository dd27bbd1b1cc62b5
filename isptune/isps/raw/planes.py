"""The form in which blocks pass pixels: one colour of a tile, flattened row by row.

A neighbour is then a constant offset, and every filter is one long loop that the compiler vectorises.
A filter returns only the middle of its input, where it had all its neighbours. Planes of different
lengths therefore share their centre, and `view` lines them up.
"""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.float32]
F = TypeVar("F", bound=Callable[..., object])
f32 = np.float32
"""Marks constants, since one Python float would turn a whole loop into double precision."""


def kernel(function: F) -> F:
    return cast(F, numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")(function))


@kernel
def inner(plane: Plane, width: int, reach: int) -> int:
    """The length of what a filter that looks `reach` pixels to each side leaves of a plane."""
    return len(plane) - 2 * reach * (width + 1)


@kernel
def view(plane: Plane, length: int, offset: int) -> Plane:
    """The middle `length` pixels, each replaced by its neighbour `offset` = dy * width + dx further on."""
    start = (len(plane) - length) // 2 + offset
    return plane[start : start + length]


@kernel
def around(plane: Plane, length: int, offset: int) -> tuple[Plane, Plane, Plane]:
    """The middle `length` pixels, between their neighbours at -offset and +offset."""
    return view(plane, length, -offset), view(plane, length, 0), view(plane, length, offset)


@kernel
def _blur_along(plane: Plane, offset: int) -> Plane:
    out = np.empty(len(plane) - 2 * offset, np.float32)
    before, centre, after = around(plane, len(out), offset)
    for i in range(len(out)):
        out[i] = f32(0.25) * (before[i] + after[i]) + f32(0.5) * centre[i]
    return out


def blur(plane: Plane, width: int) -> Plane:
    """The 3x3 binomial filter. On a mosaic it gives (R + 2 G + B) / 4 at every pixel."""
    return _blur_along(_blur_along(plane, 1), width)


@kernel
def _extreme_along(plane: Plane, offset: int, sign: np.float32) -> Plane:
    out = np.empty(len(plane) - 2 * offset, np.float32)
    before, centre, after = around(plane, len(out), offset)
    for i in range(len(out)):
        out[i] = sign * max(sign * before[i], sign * centre[i], sign * after[i])
    return out


def extremes(plane: Plane, width: int) -> tuple[Plane, Plane]:
    """The least and the greatest of each 3x3 neighbourhood."""
    low, high = (_extreme_along(_extreme_along(plane, 1, f32(s)), width, f32(s)) for s in (-1, 1))
    return low, high
