"""The layers of MetaISP's wavelet U-Net. Feature maps are NCHW.

A `box` is Nx4: the top, left, bottom and right of a feature map as shares of the whole frame.
"""

import math
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FOURIER_FEATURES = 64
Layer = TypeVar("Layer", bound=nn.Module)
Pooled = dict[nn.Module, Tensor]
"""Each attention layer's NxC vector. It pools that from the first map that it sees, the thumbnail's."""


def conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def zeroed(layer: Layer) -> Layer:
    """Start a layer at zero, so that the branch which it ends starts as no change."""
    for weights in layer.parameters():
        nn.init.zeros_(weights)
    return layer


def positions(box: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Where the centres of a map's rows (NxH) and columns (NxW) lie in the frame, from 0 to 1."""
    rows, columns = ((torch.arange(n, device=box.device) + 0.5) / n for n in (height, width))
    return torch.lerp(box[:, 0:1], box[:, 2:3], rows), torch.lerp(box[:, 1:2], box[:, 3:4], columns)


def ramps(box: Tensor, height: int, width: int) -> Tensor:
    """Nx2xHxW: each pixel's place in the frame, from -1 to 1."""
    rows, columns = positions(box, height, width)
    planes = torch.broadcast_tensors(rows[:, :, None], columns[:, None, :])
    return (2 * torch.stack(planes, dim=-1) - 1).permute(0, 3, 1, 2)


class Haar(nn.Module):
    """The orthonormal Haar transform from C channels to 4C at half the size, and its inverse."""

    filters: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]])
        bands = torch.einsum("ay,bx,oi->aboiyx", pair, pair / 2, torch.eye(channels))
        self.register_buffer("filters", bands.reshape(4 * channels, channels, 2, 2), persistent=False)

    def down(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.filters, stride=2)

    def up(self, x: Tensor) -> Tensor:
        return F.conv_transpose2d(x, self.filters, stride=2)


class PositionAttention(nn.Module):
    """A gate for each pixel and channel, from its features, its place and a vector pooled over the frame."""

    frequencies: Tensor

    def __init__(self, channels: int, heads: int, styled: bool) -> None:
        super().__init__()
        count = FOURIER_FEATURES // 4
        frequencies = 2 * math.pi * 10000 ** (-torch.arange(count) / count)
        self.register_buffer("frequencies", frequencies, persistent=False)
        self.heads = heads
        self.rows = nn.Linear(2 * count, channels)
        self.columns = nn.Linear(2 * count, channels, bias=False)
        self.query = nn.Parameter(torch.randn(1, channels))
        self.style = nn.Linear(channels, channels) if styled else None
        self.keys_values = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, 2 * channels))
        self.pooled = nn.Linear(channels, channels)
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, 4 * channels),
            nn.GELU(),
            nn.Linear(4 * channels, channels),
            nn.LayerNorm(channels),
        )

    def _fourier(self, places: Tensor) -> Tensor:
        angles = places[..., None] * self.frequencies
        return torch.cat([angles.sin(), angles.cos()], dim=-1)

    def forward(self, x: Tensor, box: Tensor, style: Tensor | None, pooled: Pooled) -> Tensor:
        batch, channels, height, width = x.shape
        rows, columns = (self._fourier(places) for places in positions(box, height, width))
        tokens = x.permute(0, 2, 3, 1) + self.rows(rows)[:, :, None] + self.columns(columns)[:, None]
        if self not in pooled:
            query = self.query * self.style(style) if self.style else self.query.expand(batch, -1)
            pairs = self.keys_values(tokens).reshape(batch, height * width, 2, self.heads, -1)
            keys, values = pairs.unbind(2)
            scores = (keys * query.view(batch, 1, self.heads, -1)).sum(-1, keepdim=True)
            weights = (scores * (self.heads / channels) ** 0.5).softmax(dim=1)
            pooled[self] = self.pooled((weights * values).sum(1).flatten(1))
        tokens = tokens * pooled[self][:, None, None]
        return (tokens + self.mlp(tokens)).permute(0, 3, 1, 2)


class ChannelAttention(nn.Module):
    """The supplement's ablation: a squeeze-and-excitation gate, the same for every pixel."""

    def __init__(self, channels: int, heads: int, styled: bool) -> None:
        super().__init__()
        self.style = nn.Linear(channels, channels) if styled else None
        squeezed = channels // 4
        self.excite = nn.Sequential(nn.Linear(channels, squeezed), nn.ReLU(), nn.Linear(squeezed, channels))

    def forward(self, x: Tensor, box: Tensor, style: Tensor | None, pooled: Pooled) -> Tensor:
        if self not in pooled:
            excited = self.excite(x.mean((2, 3)))
            pooled[self] = (excited + self.style(style) if self.style else excited).sigmoid()
        return pooled[self][:, :, None, None]


class Group(nn.Module):
    """A residual group of three convolutions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(channels, channels), nn.ReLU(inplace=True), conv(channels, channels))
        self.end = zeroed(conv(channels, channels))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.end(x + self.body(x))


class AttentionGroup(nn.Module):
    """A residual group whose inner branch is gated by `attention`."""

    def __init__(self, channels: int, attention: nn.Module) -> None:
        super().__init__()
        self.group = Group(channels)
        self.attention = attention

    def forward(self, x: Tensor, box: Tensor, style: Tensor | None, pooled: Pooled) -> Tensor:
        inner = self.group.body(x)
        return x + self.group.end(x + inner * self.attention(inner, box, style, pooled))
