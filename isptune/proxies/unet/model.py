"""A trained U-Net on disk, and its predictions."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from isptune.capture import Image, Sample, Window
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.io.weights import load_weights, save_weights
from isptune.proxies.ranges import Ranges
from isptune.proxies.unet.inputs import TILE, Conditions, channels_last, network_input, whole
from isptune.proxies.unet.network import Shape, Unet
from isptune.proxies.unet.trend import Trend, trend_key, with_trend
from isptune.space import Space
from isptune.training import choose_device

KIND, VERSION = "U-Net proxy", 3
"""Version 1 has no `ranges`, and covers the whole space. Neither it nor version 2 has a trend."""
TREND = "trend/"


def _axes(space: Space) -> list[Any]:
    """What gives each of the network's conditions its meaning."""
    keys = {"range", "log", "choices"}
    return [[name, parameter.model_dump(mode="json", include=keys)] for name, parameter in space.free.items()]


def save_proxy(path: Path, network: Unet, space: Space, ranges: Ranges, trend: Trend | None = None) -> None:
    about: dict[str, Any] = {
        "shape": asdict(network.shape),
        "parameters": _axes(space),
        "ranges": asdict(ranges),
    }
    halves = {TREND + key: images.half() for key, images in trend.images.items()} if trend else {}
    about |= {"terms": trend.terms} if trend else {}
    save_weights(path, KIND, VERSION, network.state_dict() | halves, about)


class Proxy:
    """A frozen U-Net that stands in for the ISP."""

    def __init__(self, path: Path, space: Space, placement: str = "cpu") -> None:
        device = choose_device(placement)
        weights, about = load_weights(path, KIND, VERSION)
        if about["parameters"] != _axes(space):
            raise IsptuneError(f"{path}: was trained for other parameters or ranges; train it again")
        images = {name.removeprefix(TREND): weights.pop(name) for name in [*weights] if TREND in name}
        self.trend = Trend(about["terms"], images) if images else None
        with torch.device("meta"):
            self.network = Unet(Shape(**about["shape"]))
        self.network.load_state_dict(weights, assign=True)
        self.network.requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.ranges = Ranges(**about["ranges"]) if "ranges" in about else Ranges.whole(space)
        self.conditions = Conditions(space, self.ranges).to(device)
        self.space, self.device = space, device

    def planes(self, sample: Sample, part: Window) -> Tensor:
        """For a part of a sample's region: the network's input, then any trend's images."""
        shape = self.network.shape
        planes = torch.from_numpy(network_input(sample, part, shape.outputs, shape.skip))
        if not self.trend:
            return planes
        if (images := self.trend.images.get(trend_key(sample))) is None:
            raise IsptuneError(f"{sample.name}: the U-Net was trained on other crops; train it again")
        top, left = max(part.top, 0), max(part.left, 0)
        images = images.flatten(0, 1)[:, top : part.top + part.height, left : part.left + part.width]
        if (top, left) != part[:2]:
            images = functional.pad(images, (left - part.left, 0, top - part.top, 0), "replicate")
        return torch.cat([planes, images])

    def predict(self, planes: Tensor, points: Tensor) -> Tensor:
        """The PxNxCxHxW outputs for N `planes` at P points of the unit cube, clipped to [0, 1]."""
        settings, shape = self.conditions(points), self.network.shape
        own = shape.inputs - shape.outputs * bool(self.trend)
        inputs = planes[:, :own].expand(len(points), -1, -1, -1, -1)
        if self.trend:
            images = planes[:, own:].unflatten(1, (-1, shape.outputs))
            with torch.autocast(points.device.type, enabled=False):
                fitted = self.trend.values(settings) @ images.flatten(2)
            inputs = with_trend(inputs, fitted.unflatten(2, images.shape[2:]).transpose(0, 1))
        outputs = self.network(inputs.flatten(0, 1), settings.repeat_interleave(len(planes), dim=0))
        return outputs.clamp(0, 1).unflatten(0, (len(points), -1))

    def points(self, settings: Sequence[Params]) -> Tensor:
        return torch.tensor(np.array([*map(self.space.encode, settings)]), device=self.device)

    def render(self, sample: Sample, params: Params) -> Image:
        """The predicted output for a sample's region."""
        point, (dy, dx, height, width) = self.points([params]), whole(sample)
        halo = 8 * self.network.stride  # Wider than the network sees, so tiles meet without a seam.
        result = np.empty((self.network.shape.outputs, height, width), np.float32)
        for y, x in product(range(0, height, TILE), range(0, width, TILE)):
            top, left = max(y - halo, 0), max(x - halo, 0)
            bottom, right = min(y + TILE + halo, height), min(x + TILE + halo, width)
            planes = self.planes(sample, Window(top + dy, left + dx, bottom - top, right - left))
            output = self.predict(planes[None].to(self.device), point)[0, 0, :, y - top :, x - left :]
            result[:, y : y + TILE, x : x + TILE] = output[:, :TILE, :TILE].cpu().numpy()
        return channels_last(result[:, -dy:, -dx:])
