"""Each pixel's trend over the settings: a polynomial, which the U-Net then only has to correct.

Where every setting is rendered on the same crops, least squares finds what a parameter does to each pixel,
noise included. A small network, which has to infer that from a patch, errs several times as much.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from isptune.capture import Sample
from isptune.digest import digest, digest_capture

RIDGE, MOST_TERMS = 0.05, 128
CHOOSING_SETTINGS, CHOOSING_VALUES = 400, 2**15
"""The terms are chosen on so many settings, and so many values of each one's renders."""
TOGETHER = 32
"""Renders of one crop that are in memory at a time."""


class Trend(NamedTuple):
    terms: list[list[int]]
    """The conditions that each term is the product of. The first has none."""
    images: dict[str, Tensor]
    """By `trend_key`, the KxCxHxW coefficients of the K terms."""

    def values(self, conditions: Tensor) -> Tensor:
        """Each term's, for ...xD conditions."""
        degree = max(map(len, self.terms))
        places = torch.tensor([term + [-1] * (degree - len(term)) for term in self.terms], dtype=torch.long)
        return functional.pad(conditions, (0, 1), value=1)[..., places].prod(-1)


def trend_key(sample: Sample) -> str:
    return digest(digest_capture(sample.capture), sample.window and [*map(int, sample.window)])


def with_trend(planes: Tensor, picture: Tensor) -> Tensor:
    """The network's input: the trend's ...xCxHxW picture, then the planes, the first C less that."""
    first, others = planes.tensor_split([picture.shape[-3]], -3)
    return torch.cat([picture, first - picture, others], -3)


def _chosen_terms(conditions: Tensor, renders: Tensor, most: int) -> list[list[int]]:
    """Add the best product of a term and a condition, while left-out renders are predicted better."""
    renders = (renders - renders.mean(0)).double()
    gram, (count, axes) = renders @ renders.T, conditions.shape
    left = torch.eye(count).double() - 1 / count  # Gives what the terms so far leave of each render.
    terms, offered, least = [list[int]()], conditions, torch.tensor(torch.inf)
    while (error := ((left @ gram * left).sum(1) / left.diag() ** 2).sum()) < least and len(terms) <= most:
        least, new = error, left @ offered
        lengths = (offered * new).sum(0) + RIDGE
        best = int(((gram @ new * new).sum(0) / lengths).argmax())
        left = left - new[:, best].outer(new[:, best]) / lengths[best]
        terms.append([*terms[best // axes], best % axes])
        offered = torch.cat([offered, offered[:, [best]] * conditions], 1)
    return terms[:-1] or [[]]


def fit_trend(
    conditions: Tensor, render: Callable[[int, str], Tensor], keys: Sequence[str], room: float
) -> tuple[Trend, list[float]]:
    """One that fits into `room` bytes, and each setting's weight in the trend at that same setting.

    `conditions` has a row for each setting, and `render` gives its CxHxW picture of the crop with a key.
    """
    conditions, size = conditions.double(), sum(render(0, key).numel() for key in keys)
    step = size // CHOOSING_VALUES | 1
    some = [
        torch.cat([render(number, key).flatten()[::step] for key in keys])
        for number in range(min(len(conditions), CHOOSING_SETTINGS))
    ]
    most = min(int(room / 4 / size), MOST_TERMS)
    trend = Trend(_chosen_terms(conditions[: len(some)], torch.stack(some), most), {})
    design, ridges = trend.values(conditions), torch.tensor([RIDGE * bool(term) for term in trend.terms])
    weights = torch.linalg.solve(design.T @ design + ridges.diag(), design.T)
    for key in keys:
        trend.images[key] = images = torch.zeros(len(weights), *render(0, key).shape)
        for numbers in torch.arange(len(design)).split(TOGETHER):
            renders = torch.stack([render(number, key) for number in numbers.tolist()])
            images.flatten(1).addmm_(weights[:, numbers].float(), renders.flatten(1))
    return trend, (design * weights.T).sum(1).tolist()
