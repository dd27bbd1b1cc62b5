"""Structural similarity (Wang, Bovik, Sheikh and Simoncelli 2004), with their Gaussian window."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from isptune.capture import Image, Mask
from isptune.objectives.bands import opponent
from isptune.objectives.base import TorchLoss
from isptune.objectives.pixels import PixelMetric, masked_means

if TYPE_CHECKING:
    from torch import Tensor

RADIUS, SIGMA = 5, 1.5
WINDOW = cv2.getGaussianKernel(2 * RADIUS + 1, SIGMA).ravel()
C1, C2 = 0.01**2, 0.03**2
LARGE = 3_000_000
"""Over so many values, the rounding errors of single precision average out."""


def _parts(x: Any, y: Any, trusted: Any, blur: Callable[[Any], Any]) -> tuple[Any, Any, Any, Any]:
    """For arrays or tensors: the SSIM map, the local mean of x - y, and the two denominators.

    A window weighs only trusted pixels inside the image, so nothing leaks from under a mask.
    """
    total = blur(trusted) + 1e-12
    mean_x, mean_y, squares, product = (blur(a * trusted) / total for a in (x, y, x * x + y * y, x * y))
    brightness = mean_x**2 + mean_y**2
    contrast = squares - brightness + C2
    covariance = product - mean_x * mean_y
    similarity = (2 * mean_x * mean_y + C1) * (2 * covariance + C2) / ((brightness + C1) * contrast)
    return similarity, mean_x - mean_y, brightness + C1, contrast


def _inside(height: int, width: int) -> tuple[slice, slice]:
    """Where the whole window fits; everywhere along an axis that is shorter than the window."""
    rows, columns = (slice(RADIUS, -RADIUS) if n > 2 * RADIUS else slice(None) for n in (height, width))
    return rows, columns


def _blur(image: Any) -> Any:
    return cv2.sepFilter2D(image, -1, WINDOW, WINDOW, borderType=cv2.BORDER_CONSTANT).reshape(image.shape)


class Ssim(PixelMetric):
    """An 11x11 window of sigma 1.5, population covariance, range 1, and the mean over channels."""

    higher_is_better = True
    bounds = (-1, 1)

    def compare(self, image: Image, target: Image, mask: Mask | None) -> tuple[float, Image]:
        kind: Any = np.float64 if image.size < LARGE else np.float32
        x, y = (np.atleast_3d(a).astype(kind, copy=False) for a in (image, target))
        trusted = np.ones(x.shape[:2], dtype=bool) if mask is None else mask
        weight = np.ascontiguousarray(np.broadcast_to(trusted[..., None], x.shape), kind)
        similarity, shift, brightness, contrast = _parts(x, y, weight, _blur)
        inside = _inside(*trusted.shape)
        scored = similarity[inside]
        if mask is not None:
            scored = scored[mask[inside]] if mask[inside].any() else similarity[mask]
        # To second order, 1 - SSIM is the local mean square of this.
        residual = weight * ((x - y - shift) / np.sqrt(contrast) + shift / np.sqrt(brightness))
        return float(scored.mean(dtype=np.float64)), opponent(
            residual.astype(np.float32).reshape(image.shape)
        )

    @classmethod
    def differentiable(cls, options: Any) -> TorchLoss:
        import torch
        from torch.nn.functional import conv2d

        def blur(images: "Tensor") -> "Tensor":
            channels = images.shape[1]
            # Built where it is used: a CUDA graph cannot hold a copy from the host.
            offsets = torch.arange(-RADIUS, RADIUS + 1, device=images.device, dtype=images.dtype)
            window = (-((offsets / SIGMA) ** 2) / 2).softmax(0).expand(channels, 1, 1, -1)
            rows = conv2d(images, window, padding=(0, RADIUS), groups=channels)
            return conv2d(rows, window.transpose(2, 3), padding=(RADIUS, 0), groups=channels)

        def loss(image: "Tensor", target: "Tensor", mask: "Tensor | None") -> "Tensor":
            trusted = image.new_ones(1, 1, *image.shape[2:]) if mask is None else mask.to(image.dtype)
            inside = (..., *_inside(*image.shape[2:]))
            return masked_means(1 - _parts(image, target, trusted, blur)[0][inside], trusted[inside]).mean()

        return loss
