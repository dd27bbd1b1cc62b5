"""The features whose squared distance is LPIPS."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from importlib.metadata import distribution
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, pad

from isptune.capture import Image, Mask, Sample
from isptune.objectives.backbones import SMALLEST, Backbone, Net
from isptune.objectives.base import Band
from isptune.training.devices import choose_device

BATCH_PIXELS = 2**17
CACHED_BATCHES = 4
"""Targets' features are kept between trials only for sets this small: VGG's take 500 bytes a pixel."""


class LpipsNetwork(nn.Module):
    def __init__(self, net: Net, weights: Path | None) -> None:
        super().__init__()
        self.backbone = Backbone(net, weights)
        # The authors' calibration, read from their package without its 4 s import. PyTorch's restricted
        # reader refuses so old a format, and an installed package's file is as trusted as its code.
        file = distribution("lpips").locate_file(f"lpips/weights/v0.1/{net}.pth")
        linear = torch.load(str(file), "cpu", weights_only=False)
        self.gains = nn.ParameterList(linear[f"lin{k}.model.1.weight"].sqrt() for k in range(5))
        self.requires_grad_(False)

    def forward(self, images: Tensor, mask: Tensor | None) -> list[Tensor]:
        """Five NCHW layers. Untrusted pixels and a tiny image's padding turn grey and weigh nothing."""
        trusted = torch.ones_like(images[:, :1]) if mask is None else mask.to(images.dtype)
        padding = (0, max(SMALLEST - images.shape[3], 0), 0, max(SMALLEST - images.shape[2], 0))
        images, trusted = pad(images, padding), pad(trusted, padding)
        layers = []
        for layer, gain in zip(self.backbone(images.where(trusted > 0, 0.5)), self.gains, strict=True):
            weight = adaptive_avg_pool2d(trusted, (layer.shape[2], layer.shape[3]))
            weight = weight / weight.sum((2, 3), keepdim=True).clamp_min(1e-6)
            # The offset is inside the root because a root of 0 has no gradient.
            layers.append(
                layer * gain * (weight.sqrt() / (layer.square().sum(1, keepdim=True) + 1e-20).sqrt())
            )
        return layers


def _batch(images: Iterable[Image | Mask | None]) -> Tensor:
    return torch.from_numpy(np.stack([np.atleast_3d(np.asarray(a)) for a in images])).permute(0, 3, 1, 2)


class LpipsScorer:
    """Feature differences from the samples' targets, batched where neighbours have one size."""

    def __init__(self, net: Net, weights: Path | None, samples: Sequence[Sample]) -> None:
        self.device = choose_device()
        self.network = LpipsNetwork(net, weights).to(self.device)
        self.batches: list[list[Sample]] = []
        for (height, width, *_), run in groupby(samples, lambda sample: np.shape(np.asarray(sample.target))):
            while batch := list(islice(run, max(BATCH_PIXELS // (height * width), 1))):
                self.batches.append(batch)
        self._wanted = lru_cache(CACHED_BATCHES if len(self.batches) <= CACHED_BATCHES else 0)(self._targets)

    def _features(self, images: Iterable[Image | None], index: int) -> list[Tensor]:
        batch = _batch(images).to(self.device, torch.float32)
        whole = np.ones(batch.shape[2:], dtype=bool)
        masks = _batch(whole if sample.mask is None else sample.mask for sample in self.batches[index])
        return self.network(batch, masks.to(self.device))

    def _targets(self, index: int) -> list[Tensor]:
        return self._features((sample.target for sample in self.batches[index]), index)

    def __call__(self, images: Sequence[Image]) -> Iterator[Sequence[Band]]:
        """For each sample, five flat layers whose squares sum to its LPIPS."""
        waiting = iter(images)
        for index, batch in enumerate(self.batches):
            pairs = zip(self._features(islice(waiting, len(batch)), index), self._wanted(index), strict=True)
            yield from zip(*((a - b).flatten(1).cpu().numpy() for a, b in pairs), strict=True)
