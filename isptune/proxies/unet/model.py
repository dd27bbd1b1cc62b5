"""A trained U-Net on disk, and its predictions."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from isptune.capture import Image, Sample, Window
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.io.weights import load_weights, save_weights
from isptune.proxies.ranges import Ranges
from isptune.proxies.unet.inputs import TILE, Conditions, channels_last, network_input, phase, region
from isptune.proxies.unet.network import Shape, Unet
from isptune.space import Space

KIND, VERSION = "U-Net proxy", 2
"""Version 1 has no `ranges`, and covers the whole space."""


def _axes(space: Space) -> list[Any]:
    """What gives each of the network's conditions its meaning."""
    keys = {"range", "log", "choices"}
    return [[name, parameter.model_dump(mode="json", include=keys)] for name, parameter in space.free.items()]


def save_proxy(path: Path, network: Unet, space: Space, ranges: Ranges) -> None:
    about = {"shape": asdict(network.shape), "parameters": _axes(space), "ranges": asdict(ranges)}
    save_weights(path, KIND, VERSION, network.state_dict(), about)


class Proxy:
    """A frozen U-Net that stands in for the ISP."""

    def __init__(self, path: Path, space: Space, device: torch.device) -> None:
        weights, about = load_weights(path, KIND, VERSION)
        if about["parameters"] != _axes(space):
            raise IsptuneError(f"{path}: was trained for other parameters or ranges; train it again")
        with torch.device("meta"):
            self.network = Unet(Shape(**about["shape"]))
        self.network.load_state_dict(weights, assign=True)
        self.network.requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.ranges = Ranges(**about["ranges"]) if "ranges" in about else Ranges.whole(space)
        self.conditions = Conditions(space, self.ranges).to(device)
        self.space, self.device = space, device

    def planes(self, sample: Sample, part: Window) -> torch.Tensor:
        shape = self.network.shape
        return torch.from_numpy(network_input(sample, part, shape.outputs, shape.skip))

    def render(self, sample: Sample, params: Params) -> Image:
        """The predicted output for a sample's region, clipped to [0, 1]."""
        setting = self.conditions(torch.tensor(self.space.encode(params)[None], device=self.device))
        (dy, dx), (_, _, height, width) = phase(sample), region(sample)
        halo = 8 * self.network.stride  # Wider than the network sees, so tiles meet without a seam.
        result = np.empty((self.network.shape.outputs, height + dy, width + dx), np.float32)
        for y in range(0, height + dy, TILE):
            for x in range(0, width + dx, TILE):
                top, left = max(y - halo, 0), max(x - halo, 0)
                bottom, right = min(y + TILE + halo, height + dy), min(x + TILE + halo, width + dx)
                planes = self.planes(sample, Window(top - dy, left - dx, bottom - top, right - left))
                output = self.network(planes[None].to(self.device), setting)[0, :, y - top :, x - left :]
                result[:, y : y + TILE, x : x + TILE] = output[:, :TILE, :TILE].clamp(0, 1).cpu().numpy()
        return channels_last(result[:, dy:, dx:])
