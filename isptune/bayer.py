"""Bayer mosaics. A pattern is named row by row from the top-left pixel."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Capture, Image, Pattern


def shifted(pattern: Pattern, dy: int, dx: int) -> Pattern:
    """The pattern of `mosaic[dy:, dx:]`."""
    return cast(Pattern, "".join(pattern[(y + dy) % 2 * 2 + (x + dx) % 2] for y in (0, 1) for x in (0, 1)))


def sites(pattern: Pattern) -> list[tuple[int, int]]:
    """The (row, column) of R, Gr, Gb and B in the 2x2 cell. Gr shares its row with R."""
    y, x = divmod(pattern.index("R"), 2)
    return [(y, x), (y, 1 - x), (1 - y, x), (1 - y, 1 - x)]


def mosaic(rgb: Image, pattern: Pattern) -> Image:
    """HxWx3 to HxW: keep the one colour that each pixel's filter passes."""
    result = np.empty(rgb.shape[:2], rgb.dtype)
    for (y, x), channel in zip(sites(pattern), (0, 1, 1, 2), strict=True):
        result[y::2, x::2] = rgb[y::2, x::2, channel]
    return result


def pack(mosaic: Image, pattern: Pattern) -> Image:
    """HxW to (H/2)x(W/2)x4, in the order R, Gr, Gb, B. An odd last row or column is dropped."""
    height, width = (side // 2 * 2 for side in mosaic.shape)
    return np.stack([mosaic[y:height:2, x:width:2] for y, x in sites(pattern)], axis=-1)


def bilinear(plane: Image, pattern: Pattern) -> Image:
    """An HxW mosaic to HxWx3, with each missing colour the mean of its nearest neighbours."""
    import cv2

    colours = mosaic(np.broadcast_to(np.arange(3, dtype=np.float32), (*plane.shape, 3)), pattern)
    square, cross = np.outer([1, 2, 1], [1, 2, 1]) / 4, np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    rgb: Any = [cv2.filter2D(plane * (colours == c), -1, k) for c, k in enumerate((square, cross, square))]
    return np.stack(rgb, axis=-1)


def linear(capture: Capture) -> Image:
    """The image with black at 0 and white at 1. Noise stays below 0: clipping it would lift the shadows."""
    black = np.float32(capture.raw.black / capture.raw.white if capture.raw else 0)
    return (capture.image - black) / (1 - black)


def orient(image: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Turn a stored HxW or HxWxC image upright by its EXIF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(image[::rows, ::columns])
