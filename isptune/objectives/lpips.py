"""LPIPS 0.1 (Zhang, Isola, Efros, Shechtman and Wang 2018)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from isptune.capture import Image, Sample
from isptune.config.base import File, Section
from isptune.objectives.base import Band, Metric, Scores, TorchLoss

if TYPE_CHECKING:
    from torch import Tensor


class LpipsOptions(Section):
    shorthand = "net"

    net: Literal["alex", "vgg"] = "alex"
    weights: File | None = None
    """torchvision's ImageNet weights for `net`, as .pth or .safetensors. Without it they are downloaded."""


class Lpips(Metric):
    Options = LpipsOptions
    bounds = (0, np.inf)

    def __init__(self, samples: Sequence[Sample], options: LpipsOptions) -> None:
        from isptune.objectives.lpips_network import LpipsScorer

        super().__init__(samples, options)
        self._scorer = LpipsScorer(options.net, options.weights, samples)

    def scores(self, images: Sequence[Image]) -> Scores:
        return np.array([sum(np.square(a).sum() for a in layers) for layers in self._scorer(images)], float)

    def measure(self, images: Sequence[Image]) -> tuple[float, list[Band]]:
        each = [[first, second, np.concatenate(deep)] for first, second, *deep in self._scorer(images)]
        bands = [np.concatenate(band) for band in zip(*each, strict=True)]
        return sum(float(np.square(band).sum()) for band in bands) / len(images), bands

    @classmethod
    def differentiable(cls, options: Any) -> TorchLoss:
        from isptune.objectives.lpips_network import LpipsNetwork

        network = LpipsNetwork(options.net, options.weights)

        def loss(image: "Tensor", target: "Tensor", mask: "Tensor | None") -> "Tensor":
            network.to(image.device)
            pairs = zip(network(image, mask), network(target, mask), strict=True)
            return sum(((a - b).square().sum() for a, b in pairs), image.new_zeros(())) / len(image)

        return loss
