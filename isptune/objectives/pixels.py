"""Metrics that average an error over the trusted pixels: MSE, PSNR and L1."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from isptune.capture import Image, Mask, Sample
from isptune.objectives.bands import opponent, split
from isptune.objectives.base import Band, Metric, Scores, TorchLoss

if TYPE_CHECKING:
    from torch import Tensor

MSE_FLOOR = 1e-10
"""Identical images score 100 dB, since an infinite PSNR can be neither averaged nor written as JSON."""


def masked(image: Image, mask: Mask | None, fill: float = 0.0) -> Image:
    """`image` as float32, with `fill` in place of untrusted pixels."""
    image = np.asarray(image, dtype=np.float32)
    return image if mask is None else np.where(mask if image.ndim == 2 else mask[..., None], image, fill)


def masked_means(errors: "Tensor", mask: "Tensor | None") -> "Tensor":
    """The mean of each NCHW image under an N1HW mask or weight; 0 where the mask is empty."""
    if mask is None:
        return errors.mean((1, 2, 3))
    weight = mask.to(errors.dtype)
    return (errors * weight).sum((2, 3)).mean(1) / weight.sum((1, 2, 3)).clamp_min(1e-6)


class PixelMetric(Metric):
    """A metric whose residual is itself an image."""

    bounds: ClassVar[tuple[float, float]] = (0, math.inf)

    @abstractmethod
    def compare(self, image: Image, target: Image, mask: Mask | None) -> tuple[float, Image]:
        """The score and the residual (HxW, or HxWx3 with brightness first). Untrusted pixels arrive as 0."""

    def _compare(self, image: Image, sample: Sample) -> tuple[float, Image]:
        assert sample.target is not None
        return self.compare(masked(image, sample.mask), masked(sample.target, sample.mask), sample.mask)

    def share(self, score: float) -> float:
        """A sample's part of the set's loss, up to a factor."""
        return max(self.loss(score), 0)

    def scores(self, images: Sequence[Image]) -> Scores:
        return np.array([self._compare(*pair)[0] for pair in zip(images, self.samples, strict=True)])

    def measure(self, images: Sequence[Image]) -> tuple[float, list[Band]]:
        compared = [self._compare(*pair) for pair in zip(images, self.samples, strict=True)]
        residuals = (
            residual * (self.share(score) / (float(np.square(residual).sum()) or 1)) ** 0.5
            for score, residual in compared
        )
        return float(np.mean([score for score, _ in compared])), split(residuals)


def trusted_mean(errors: Image, mask: Mask | None) -> float:
    """The mean over trusted pixels of errors that are 0 elsewhere."""
    return float(errors.mean(dtype=np.float64) / (1 if mask is None else mask.mean()))


class Mse(PixelMetric):
    """Mean squared error."""

    def compare(self, image: Image, target: Image, mask: Mask | None) -> tuple[float, Image]:
        difference = image - target
        return trusted_mean(np.square(difference), mask), opponent(difference)

    @classmethod
    def differentiable(cls, options: Any) -> TorchLoss:
        return lambda image, target, mask: masked_means((image - target).square(), mask).mean()


class Psnr(Mse):
    """The mean of the images' PSNRs for a peak of 1. Its loss is the geometric mean of their MSEs."""

    higher_is_better = True
    bounds = (0, -10 * math.log10(MSE_FLOOR))

    def compare(self, image: Image, target: Image, mask: Mask | None) -> tuple[float, Image]:
        mse, residual = super().compare(image, target, mask)
        return -10 * float(np.log10(max(mse, MSE_FLOOR))), residual

    def loss(self, score: float) -> float:
        return 10 ** (-score / 10)

    def share(self, score: float) -> float:
        return float(self.loss(score) > MSE_FLOOR)

    @classmethod
    def differentiable(cls, options: Any) -> TorchLoss:
        def loss(image: "Tensor", target: "Tensor", mask: "Tensor | None") -> "Tensor":
            return masked_means((image - target).square(), mask).clamp_min(MSE_FLOOR).log().mean().exp()

        return loss


class L1(PixelMetric):
    """Mean absolute error."""

    power = 0.5

    def compare(self, image: Image, target: Image, mask: Mask | None) -> tuple[float, Image]:
        difference = image - target
        return trusted_mean(np.abs(difference), mask), opponent(difference)

    @classmethod
    def differentiable(cls, options: Any) -> TorchLoss:
        return lambda image, target, mask: masked_means((image - target).abs(), mask).mean()
