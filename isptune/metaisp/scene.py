"""The scene branch: a cross-covariance image transformer (XCiT; El-Nouby and others 2021).

It has the weights and results of timm's `Xcit`, whose import takes as long as a third of `isptune develop`.
Model files depend on the weights' names, and checkpoints on their order and their first values.
"""

import math
from collections import OrderedDict
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HEADS, FREQUENCIES = 4, 16


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-6)


def _mlp(width: int) -> nn.Sequential:
    return _named(fc1=nn.Linear(width, 4 * width), gelu=nn.GELU(), fc2=nn.Linear(4 * width, width))


def _by_head(tokens: Tensor) -> Tensor:
    """NxTxC to NxHEADSxTx(C / HEADS)."""
    return tokens.unflatten(2, (HEADS, -1)).transpose(1, 2)


def _fourier(count: int, device: torch.device) -> Tensor:
    """The sines and cosines of `count` places along one side, with the features first."""
    places = 2 * math.pi * torch.arange(1, count + 1, device=device) / count
    angles = 10000 ** (-torch.arange(FREQUENCIES, device=device)[:, None] / FREQUENCIES) * places
    return torch.stack([angles.sin(), angles.cos()], dim=1).flatten(0, 1)


class CrossCovariance(nn.Module):
    """Attention among channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.temperature = nn.Parameter(torch.ones(HEADS, 1, 1))
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        queries, keys, values = map(_by_head, self.qkv(tokens).chunk(3, dim=2))
        likeness = F.normalize(queries, dim=2).mT @ F.normalize(keys, dim=2)
        mixed = values @ (self.temperature * likeness).softmax(-1).mT
        return self.proj(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma1, self.gamma3, self.gamma2 = (nn.Parameter(torch.ones(width)) for _ in range(3))
        self.norm1, self.attn, self.norm3 = _norm(width), CrossCovariance(width), _norm(width)
        first, second = (nn.Conv2d(width, width, 3, padding=1, groups=width) for _ in range(2))
        self.local_mp = _named(conv1=first, gelu=nn.GELU(), bn=nn.BatchNorm2d(width), conv2=second)
        self.norm2, self.mlp = _norm(width), _mlp(width)

    def forward(self, tokens: Tensor, grid: torch.Size) -> Tensor:
        tokens = tokens + self.gamma1 * self.attn(self.norm1(tokens))
        tokens = tokens + self.gamma3 * self.local_mp(self.norm3(tokens).mT.unflatten(2, grid)).flatten(2).mT
        return tokens + self.gamma2 * self.mlp(self.norm2(tokens))


class ClassBlock(nn.Module):
    """One token, the summary, attends to itself and to all the others."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma1, self.gamma2 = (nn.Parameter(torch.ones(width)) for _ in range(2))
        self.norm1 = _norm(width)
        self.attn = nn.ModuleDict({name: nn.Linear(width, width) for name in ("q", "k", "v", "proj")})
        self.norm2, self.mlp = _norm(width), _mlp(width)

    def forward(self, summary: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        both = self.norm1(torch.cat([summary, tokens], dim=1))
        query, keys, values = (
            _by_head(self.attn[name](x)) for name, x in (("q", both[:, :1]), ("k", both), ("v", both))
        )
        found = F.scaled_dot_product_attention(query, keys, values).transpose(1, 2).flatten(2)
        summary = self.norm2(summary + self.gamma1 * self.attn["proj"](found))
        # XCiT's second residual connection adds the other tokens to themselves.
        return summary + self.gamma2 * self.mlp(summary), 2 * (tokens + self.gamma1 * both[:, 1:])


class Scene(nn.Module):
    """Nx4xTxT thumbnails to N summaries, which `head` widens."""

    def __init__(self, width: int, blocks: int, class_blocks: int, outputs: int) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.empty(1, 1, width))
        stem: list[nn.Module] = []
        for before, after in pairwise([4, width // 8, width // 4, width // 2, width]):
            halving = nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False)
            stem += [nn.Sequential(halving, nn.BatchNorm2d(after)), nn.GELU()]
        self.patch_embed = _named(proj=nn.Sequential(*stem[:-1]))
        self.pos_embed = _named(token_projection=nn.Conv2d(4 * FREQUENCIES, width, 1))
        self.blocks = nn.ModuleList(Block(width) for _ in range(blocks))
        self.cls_attn_blocks = nn.ModuleList(ClassBlock(width) for _ in range(class_blocks))
        self.norm, self.head = _norm(width), nn.Linear(width, outputs)
        layers = [layer for layer in self.modules() if isinstance(layer, nn.Linear)]
        for weights in (self.cls_token, *(layer.weight for layer in layers)):
            weights.detach().uniform_(-1, 1).erfinv_().mul_(0.02 * math.sqrt(2)).clamp_(-2, 2)  # Normal.
        for layer in layers:
            nn.init.zeros_(layer.bias)

    def forward(self, thumbnail: Tensor, from_mean: bool = False) -> Tensor:
        """XCiT's summary starts as a constant, and training may leave it so. One `from_mean` cannot."""
        planes = self.patch_embed(thumbnail)
        grid = planes.shape[2:]
        rows, columns = (_fourier(count, planes.device) for count in grid)
        places = torch.cat(torch.broadcast_tensors(rows[:, :, None], columns[:, None]))
        tokens = (planes + self.pos_embed(places[None])).flatten(2).mT
        for block in self.blocks:
            tokens = block(tokens, grid)
        summary = self.cls_token.expand(len(tokens), -1, -1)
        if from_mean:
            summary = summary + planes.mean((2, 3))[:, None]
        for block in self.cls_attn_blocks:
            summary, tokens = block(summary, tokens)
        return self.norm(summary[:, 0])
