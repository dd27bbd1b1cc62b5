"""Brightness and colour at four scales. Each band is blended with weights of its own.

Colour registers act on the coarse bands and denoising on the fine ones, so each band depends on few
parameters. The bands are differences of Gaussian blurs: they add up to the picture and show no block edges.
"""

from itertools import chain, pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image
from isptune.objectives.bands import OPPONENT, opponent

SIGMAS = (0.8, 2.0, 6.0)
BANDS = ((0, 1, 2, 3), (4, 4, 5, 6), (4, 4, 5, 7))
"""The band of each channel's scales, finest first."""
COUNT = 8
STRIDES = (1, 1, 2, 4)
"""How sparsely each scale can be sampled with little change in its energy."""
Planes = NDArray[np.float32]
"""CxHxW: brightness, then two of colour unless the picture is grey."""
Stack = NDArray[np.float32]
"""CxNxHxW: the `Planes` of N pictures."""


def planes(image: Image) -> Planes:
    return np.moveaxis(np.atleast_3d(opponent(np.ascontiguousarray(image, np.float32))), 2, 0)


def picture(channels: Planes) -> Image:
    """The inverse of `planes`."""
    if len(channels) == 1:
        return channels[0]
    return np.asarray(cv2.transform(cv2.merge(list(channels)), OPPONENT.T), np.float32)


def blurred(plane: Image, sigma: float) -> Image:
    side = 2 * round(2.5 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(plane, (side, side), sigma), np.float32)


def gram(stack: Stack) -> NDArray[np.float64]:
    """Bands x N x N: the mean products of N colour pictures in each band."""
    products = np.zeros((COUNT, stack.shape[1], stack.shape[1]))
    for pictures, bands in zip(stack, BANDS, strict=True):
        blurs = (np.array([blurred(plane, sigma) for plane in pictures]) for sigma in SIGMAS)
        scales = pairwise(chain([pictures], blurs, [np.zeros_like(pictures)]))
        for (finer, coarser), band, stride in zip(scales, bands, STRIDES, strict=True):
            part = (finer - coarser)[:, ::stride, ::stride].astype(float).reshape(len(pictures), -1)
            products[band] += part @ part.T * stride**2
    return products / stack[:, 0].size


def blended(stack: Stack, weights: NDArray[np.float64]) -> Planes:
    """The sum of the pictures, with bands x N weights.

    Blurring is linear, so they are summed first, and only a few sums are blurred.
    """
    channels, count, height, width = stack.shape
    result = np.empty((channels, height, width), np.float32)
    for channel, bands in enumerate(BANDS[:channels]):
        scales = np.flatnonzero(np.diff(bands, prepend=-1))
        steps = np.diff(weights[np.take(bands, scales)], axis=0, prepend=0).astype(np.float32)
        sums = (steps @ stack[channel].reshape(count, -1)).reshape(-1, height, width)
        result[channel] = sums[0]
        for scale, plane in zip(scales[1:], sums[1:], strict=True):
            result[channel] += blurred(plane, SIGMAS[scale - 1])
    return result
