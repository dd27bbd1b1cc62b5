"""Frozen ImageNet networks for perceptual losses. They load trained weights or refuse to load."""

from pathlib import Path
from typing import Literal

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models import get_model

from isptune.errors import IsptuneError

Net = Literal["alex", "vgg", "vgg19"]
MODELS = {"alex": "alexnet", "vgg": "vgg16", "vgg19": "vgg19"}
ENDS = {"alex": (1, 4, 7, 9, 11), "vgg": (3, 8, 15, 22, 29), "vgg19": (3, 8, 17, 26, 35)}
"""Where the last ReLU of each stage lies among torchvision's layers."""
HUB = {"vgg": "timm/vgg16.tv_in1k", "vgg19": "timm/vgg19.tv_in1k"}
ALEXNET_URL = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"
SMALLEST = 32
"""The side below which the last stage has no pixel."""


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
            self.features = get_model(MODELS[net]).features[:-1]
        self.ends = ENDS[net]
        try:
            state = _read(net, weights)
            self.load_state_dict({key: state[key].float().clone() for key in self.state_dict()}, assign=True)
        except Exception as error:  # The two hubs and the two file formats share no error class.
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:120]}"
            raise IsptuneError(
                f"cannot load the {net} network from {weights or HUB.get(net, ALEXNET_URL)} ({cause}); "
                "set `weights` to torchvision's ImageNet weights, as .safetensors or as a .pth file "
                "that PyTorch 1.6 or later has saved"
            ) from None
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        """The last ReLU of each of five stages, for grey or RGB NCHW images in [0, 1]."""
        x = (images - self.mean) / self.std
        outputs = []
        for index, layer in enumerate(self.features):
            x = layer(x)
            if index in self.ends:
                outputs.append(x)
        return outputs
