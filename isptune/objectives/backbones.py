"""Frozen ImageNet networks for perceptual losses. They load trained weights or refuse to load."""

from pathlib import Path
from typing import Literal

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from isptune.errors import IsptuneError

Net = Literal["alex", "vgg", "vgg19"]
VGG_DEPTHS = {"vgg": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
HUB = {"vgg": "timm/vgg16.tv_in1k", "vgg19": "timm/vgg19.tv_in1k"}
ALEXNET_URL = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"
SMALLEST = 32
"""The side below which the last stage has no pixel."""


def _stages(net: Net) -> list[list[nn.Module]]:
    """The layers in torchvision's order. Building them here saves importing it, and its classifiers."""
    if net == "alex":
        return [
            [nn.Conv2d(3, 64, 11, 4, 2), nn.ReLU()],
            [nn.MaxPool2d(3, 2), nn.Conv2d(64, 192, 5, 1, 2), nn.ReLU()],
            [nn.MaxPool2d(3, 2), nn.Conv2d(192, 384, 3, 1, 1), nn.ReLU()],
            [nn.Conv2d(384, 256, 3, 1, 1), nn.ReLU()],
            [nn.Conv2d(256, 256, 3, 1, 1), nn.ReLU()],
        ]
    stages: list[list[nn.Module]] = []
    channels = 3
    for depth, width in zip(VGG_DEPTHS[net], (64, 128, 256, 512, 512), strict=True):
        stages.append([nn.MaxPool2d(2)] if stages else [])
        for _ in range(depth):
            stages[-1] += [nn.Conv2d(channels, width, 3, 1, 1), nn.ReLU()]
            channels = width
    return stages


def _read(net: Net, file: Path | None) -> dict[str, Tensor]:
    if file:
        return (
            load_file(file) if file.suffix == ".safetensors" else torch.load(file, "cpu", weights_only=True)
        )
    if net == "alex":
        return torch.hub.load_state_dict_from_url(ALEXNET_URL, check_hash=True, weights_only=True)
    from huggingface_hub import hf_hub_download

    return load_file(hf_hub_download(HUB[net], "model.safetensors"))


class Backbone(nn.Module):
    """AlexNet, VGG-16 or VGG-19, from `weights` (torchvision's state dict) or else from a hub."""

    mean: Tensor
    std: Tensor

    def __init__(self, net: Net, weights: Path | None = None) -> None:
        super().__init__()
        with torch.device("meta"):
            stages = _stages(net)
        self.features = nn.Sequential(*(layer for stage in stages for layer in stage))
        self.ends = [stage[-1] for stage in stages]
        try:
            state = _read(net, weights)
            self.load_state_dict({key: state[key].float().clone() for key in self.state_dict()}, assign=True)
        except Exception as error:  # The two hubs and the two file formats share no error class.
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:120]}"
            raise IsptuneError(
                f"cannot load the {net} network from {weights or HUB.get(net, ALEXNET_URL)} ({cause}); "
                "set `weights` to a .pth or .safetensors file of torchvision's ImageNet weights"
            ) from None
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        """The last ReLU of each of five stages, for grey or RGB NCHW images in [0, 1]."""
        x = (images - self.mean) / self.std
        outputs = []
        for layer in self.features:
            x = layer(x)
            if layer in self.ends:
                outputs.append(x)
        return outputs
