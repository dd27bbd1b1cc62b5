"""The U-Net of Tseng and others (2019), conditioned on an ISP's setting."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

MIX_WIDTH = 64
RAMP_INPUTS, MOST_RAMPS = 64, 4
"""Many parameters get fewer ramps each, or the network would learn the random settings by heart."""


@dataclass(frozen=True)
class Shape:
    """All that is needed to build a network."""

    inputs: int
    """Channels at full resolution. With `skip`, the first `outputs` of them are added to the output."""
    outputs: int
    conditions: int
    packed: bool
    """The RAW form: work on 2x2 cells, and shuffle the result back into pixels."""
    width: int
    levels: int
    skip: bool
    modulate: bool


class Level(nn.Module):
    """Two 3x3 convolutions with ReLU.

    The paper joins one constant plane per parameter to the input. A convolution of those planes is one
    bias per sample and channel, so a linear map gives it, and the planes are never built.
    """

    def __init__(self, inputs: int, outputs: int, conditions: int, shift: bool, scale: bool) -> None:
        super().__init__()
        self.first = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.second = nn.Conv2d(outputs, outputs, 3, padding=1)
        self.shift = nn.Linear(conditions, outputs, bias=False) if shift else None
        self.scale = nn.Linear(conditions, outputs, bias=False) if scale else None
        for convolution in (self.first, self.second):
            nn.init.kaiming_normal_(convolution.weight, nonlinearity="leaky_relu", a=0.5)
        if self.scale:
            nn.init.zeros_(self.scale.weight)
            if self.shift:
                nn.init.zeros_(self.shift.weight)

    def forward(self, x: Tensor, setting: Tensor) -> Tensor:
        x = self.first(x)
        if self.shift:
            x = x.add_(self.shift(setting)[..., None, None])
        x = self.second(x.relu_()).relu_()
        return x * (1 + self.scale(setting)[..., None, None]) if self.scale else x


class Grow(nn.ConvTranspose2d):
    """A 2x2 transposed convolution of stride 2, as one matrix product: a third of the time on a CPU."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 2, stride=2)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        assert self.bias is not None
        count, _, height, width = x.shape
        weight = self.weight.permute(2, 3, 1, 0).flatten(0, 2)
        cells = functional.linear(x.permute(0, 2, 3, 1), weight, self.bias.repeat(4))
        rows = cells.view(count, height, width, 2, -1).transpose(2, 3)
        return rows.reshape(count, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


class Unet(nn.Module):
    """(NxCxHxW images of any size, NxK settings in [-1, 1]) to the ISP's predicted output."""

    mean: Tensor
    spread: Tensor
    change: Tensor

    def __init__(self, shape: Shape, mean: float = 0, spread: float = 1, change: float = 1) -> None:
        """`mean` and `spread` are those of the inputs; `change` is the size of what is to be predicted."""
        super().__init__()
        self.shape = shape
        for name, value in {"mean": mean, "spread": spread, "change": change}.items():
            self.register_buffer(name, torch.tensor(float(value)))
        self.ramps = min(max(RAMP_INPUTS // shape.conditions, 1), MOST_RAMPS) if shape.modulate else 1
        conditions = shape.conditions * self.ramps
        cell = 4 if shape.packed else 1
        widths = [shape.width << level for level in range(shape.levels)]
        self.down = nn.ModuleList(
            Level(inputs, outputs, conditions, shift=True, scale=shape.modulate)
            for inputs, outputs in zip([shape.inputs * cell, *widths], widths, strict=False)
        )
        self.grow = nn.ModuleList(Grow(2 * w, w) for w in widths[-2::-1])
        self.up = nn.ModuleList(
            Level(2 * w, w, conditions, shift=False, scale=shape.modulate) for w in widths[-2::-1]
        )
        self.last = nn.Conv2d(shape.width, shape.outputs * cell, 1)
        self.mix = None
        if shape.modulate:
            self.mix = nn.Sequential(
                nn.Linear(shape.conditions, MIX_WIDTH),
                nn.SiLU(),
                nn.Linear(MIX_WIDTH, shape.outputs * (shape.inputs + 1)),
            )

    def silence(self) -> None:
        """Make it predict no change, as a start for where its input is nearly right."""
        for layer in [self.last, *(self.mix[-1:] if self.mix else ())]:
            for weight in layer.parameters():
                nn.init.zeros_(weight)

    @property
    def stride(self) -> int:
        """Pixels to a side of the coarsest level's cell."""
        return 2 ** (self.shape.levels - 1 + self.shape.packed)

    def forward(self, image: Tensor, setting: Tensor) -> Tensor:
        height, width = image.shape[-2:]
        code = setting
        if self.ramps > 1:
            # Each ramp rises over its own part of a range. A steep stretch is then quick to learn, and the
            # prediction stays level where no setting was tried, which leaves a descent nothing to exploit.
            centres = torch.arange(1 - self.ramps, self.ramps, 2, device=setting.device)
            code = (self.ramps * setting[..., None] - centres).clamp(-1, 1).flatten(1)
        x = standard = (image - self.mean) / self.spread
        if height % self.stride or width % self.stride:
            x = functional.pad(x, (0, -width % self.stride, 0, -height % self.stride))
        if self.shape.packed:
            x = functional.pixel_unshuffle(x, 2)
        x = x.contiguous(memory_format=torch.channels_last)
        kept: list[Tensor] = []
        for level in self.down:
            x = level(functional.max_pool2d(x, 2) if kept else x, code)
            kept.append(x)
        for grow, level, across in zip(self.grow, self.up, kept[-2::-1], strict=True):
            x = level(torch.cat([grow(x), across], dim=1), code)
        x = self.last(x)
        if self.shape.packed:
            x = functional.pixel_shuffle(x, 2)
        # In float32 from here: bfloat16 would round the image itself to 8 bits.
        x = x[..., :height, :width].float()
        if self.mix:
            # Gains and colour matrices multiply the image by the setting, which ReLUs learn slowly.
            matrix = self.mix(setting).float().view(len(x), 1, self.shape.outputs, -1)
            rows = standard.permute(0, 2, 3, 1).flatten(1, 2)
            with torch.autocast(x.device.type, enabled=False):
                mixed = torch.baddbmm(matrix[..., -1], rows, matrix[:, 0, :, :-1].mT)
            x = x + mixed.view(len(x), height, width, -1).permute(0, 3, 1, 2)
        return x * self.change + (image[:, : self.shape.outputs] if self.shape.skip else self.mean)
