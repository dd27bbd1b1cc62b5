"""Pixel grids, homographies and warps. Pixel centres lie on whole coordinates, in the order (x, y)."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from isptune.capture import Mask

Array = NDArray[Any]
Shape = tuple[int, ...]


def grid(shape: Shape) -> Array:
    """HxWx2: each pixel's own position."""
    positions = np.empty((*shape[:2], 2), np.float32)
    positions[..., 0] = np.arange(shape[1], dtype=np.float32)
    positions[..., 1] = np.arange(shape[0], dtype=np.float32)[:, None]
    return positions


def scaling(source: Shape, target: Shape) -> Array:
    """The homography from an image's pixels to those of its resized copy."""
    sx, sy = target[1] / source[1], target[0] / source[0]
    return np.array([[sx, 0, (sx - 1) / 2], [0, sy, (sy - 1) / 2], [0, 0, 1]])


def translation(dx: float, dy: float) -> Array:
    return np.array([[1.0, 0, dx], [0, 1, dy], [0, 0, 1]])


def project(homography: Array, points: Array) -> Array:
    """Map an array of (x, y) of any shape."""
    return cv2.perspectiveTransform(points.reshape(-1, 1, 2), homography).reshape(points.shape)


def jacobian(homography: Array, point: Array) -> Array:
    """The 2x2 linear map that `homography` is near `point`."""
    ends = project(homography, np.asarray(point, np.float64) + np.array([[0, 0], [1, 0], [0, 1]]))
    return (ends[1:] - ends[0]).T


def scaled(shape: Shape, factor: float) -> tuple[int, int]:
    return max(round(shape[0] * factor), 1), max(round(shape[1] * factor), 1)


def resize(image: Array, shape: Shape) -> Array:
    """Average when shrinking, and interpolate when growing."""
    if image.shape[:2] == shape[:2]:
        return image
    method = cv2.INTER_AREA if shape[0] * shape[1] < image.shape[0] * image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image, (shape[1], shape[0]), interpolation=method)


def fit_within(image: Array, pixels: float) -> Array:
    """Shrink `image` to at most about `pixels` pixels."""
    return resize(image, scaled(image.shape, min((pixels / (image.shape[0] * image.shape[1])) ** 0.5, 1)))


def resize_flow(flow: Array, shape: Shape) -> Array:
    factors = (shape[1] / flow.shape[1], shape[0] / flow.shape[0], 1, 1)
    return cv2.multiply(resize(flow, shape), np.array(factors))


def sample(
    image: Array, positions: Array, method: int = cv2.INTER_LINEAR, border: int = cv2.BORDER_REPLICATE
) -> Array:
    """`image` at HxWx2 `positions`."""
    no_second_map: Any = None
    return cv2.remap(image, positions, no_second_map, method, borderMode=border)


def inside(positions: Array, shape: Shape, slack: float = 0.5) -> Mask:
    """Which positions lie at most `slack` beyond the outermost pixel centres of a frame."""
    low, high = np.full(2, -slack), np.array([shape[1] - 1 + slack, shape[0] - 1 + slack])
    return cv2.inRange(positions, low, high) > 0


def blur(image: Array, sigma: float) -> Array:
    """A Gaussian blur whose cost does not grow with `sigma`."""
    if sigma > 4:
        small = resize(image, scaled(image.shape, 2 / sigma))
        return resize(blur(small, 2), image.shape)
    return cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE) if sigma > 0.2 else image


def length(vectors: Array) -> Array:
    return np.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)


def grow(mask: Mask, radius: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0
