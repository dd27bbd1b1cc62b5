"""Captures and settings in the form that the U-Net reads."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor

from isptune.bayer import bilinear, linear, mosaic, shifted, sites
from isptune.capture import Capture, Image, Sample, Window, shrunk
from isptune.color import linear_to_srgb, transform
from isptune.proxies.ranges import Ranges
from isptune.space import Space
from isptune.training import Batch

TILE = 1024
"""Larger regions are handled in parts, which bounds memory."""


def channels_first(image: Image) -> Image:
    """HxW or HxWxC as a CxHxW view."""
    return np.moveaxis(np.atleast_3d(image), -1, 0)


def channels_last(planes: Image) -> Image:
    return planes[0] if len(planes) == 1 else np.ascontiguousarray(np.moveaxis(planes, 0, -1))


def region(sample: Sample) -> Window:
    return sample.window or Window(0, 0, *sample.capture.image.shape[:2])


def phase(sample: Sample) -> tuple[int, int]:
    """Where the first red pixel lies in a sample's region. The network sees every mosaic as RGGB."""
    raw, window = sample.capture.raw, region(sample)
    return sites(shifted(raw.pattern, window.top, window.left))[0] if raw else (0, 0)


def whole(sample: Sample) -> Window:
    """A sample's region, relative to it, and grown to start on a red pixel."""
    (dy, dx), (_, _, height, width) = phase(sample), region(sample)
    return Window(-dy, -dx, height + dy, width + dx)


def tiles(sample: Sample) -> Iterator[Window]:
    """Nearly equal parts of a sample's region, relative to it, that each start on a red pixel."""
    spans = [
        pairwise([*range(start, side, -(-side // -(-side // TILE) // 2) * 2), side])
        for start, side in zip(phase(sample), region(sample)[2:], strict=True)
    ]
    for (top, bottom), (left, right) in product(*spans):
        yield Window(top, left, bottom - top, right - left)


def _from_mosaic(capture: Capture, skip: bool) -> Image:
    """An RGGB mosaic, balanced and with the sRGB curve. With `skip`, a bilinear development comes first."""
    assert capture.raw
    gains = np.broadcast_to(np.array(capture.raw.gains, np.float32), (*capture.image.shape, 3))
    balanced = linear(capture) * mosaic(gains, "RGGB")
    planes = balanced[..., None]
    if skip:
        neutral = np.minimum(bilinear(balanced, "RGGB"), min(capture.raw.gains))  # Until a colour saturates.
        corrected = transform(neutral, np.reshape(capture.raw.matrix, (3, 3)))
        planes = np.concatenate([np.clip(corrected, 0, 1), planes], axis=-1)
    # Mirrored about black, because the curve's steep foot would blow up the noise below it.
    return np.sign(planes) * linear_to_srgb(np.abs(planes))


def network_input(sample: Sample, part: Window, outputs: int, skip: bool) -> Image:
    """CxHxW planes for a part of a sample's region. Past its edge, the capture is mirrored."""
    capture, window = sample.capture, region(sample)
    rows, columns = (
        np.abs(side - 1 - np.abs(side - 1 - np.abs(np.arange(start, start + length))))
        for start, length, side in zip(
            (window.top + part.top, window.left + part.left), part[2:], capture.image.shape, strict=False
        )
    )
    image = capture.image.take(rows, 0).take(columns, 1)
    if capture.raw and outputs == 3:
        image = _from_mosaic(replace(capture, image=image), skip)
    elif image.max() > 1:
        image = np.minimum(image, 1) + np.log(np.maximum(image, 1))
    planes = channels_first(image).astype(np.float32, copy=False)
    return np.repeat(planes, outputs, axis=0) if skip and len(planes) < outputs else planes


def developed(sample: Sample) -> Image:
    """A plain picture of a sample's region, at the size that is scored."""
    part = whole(sample)
    planes = network_input(sample, part, 3, skip=True)[:3, -part.top :, -part.left :]
    return shrunk(channels_last(planes), sample.reduced)


def as_input(sample: Sample) -> Sample:
    """Where the target is smaller than the capture, renders are shrunk to it, and so is the input."""
    return replace(sample, capture=Capture(developed(sample)), window=None) if sample.reduced else sample


def random_patch(example: Batch, rng: np.random.Generator, side: int) -> Batch:
    """The same square of each image in an example, at an even offset that keeps the Bayer phase."""
    top, left = (2 * int(rng.random() * ((n - side) // 2 + 1)) for n in example["image"].shape[1:])
    return {
        name: x[:, top : top + side, left : left + side] if x.ndim == 3 else x for name, x in example.items()
    }


class Conditions(torch.nn.Module):
    """Points of the unit cube as the network's input: one value a parameter, or one an unordered choice."""

    axes: Tensor
    peaks: Tensor
    slopes: Tensor

    def __init__(self, space: Space, ranges: Ranges) -> None:
        super().__init__()
        # Every value is a tent over one axis. An ordered axis has one, which peaks where its range ends.
        tents: list[tuple[int, float, float]] = []
        for axis, (levels, low, high) in enumerate(
            zip(space.levels.tolist(), ranges.low, ranges.high, strict=True)
        ):
            if space.unordered[axis] and levels > 2:
                tents += [(axis, peak, levels - 1) for peak in np.linspace(0, 1, levels).tolist()]
            else:
                tents.append((axis, high, 1 / max(high - low, 1e-6)))
        for name, values in zip(("axes", "peaks", "slopes"), zip(*tents, strict=True), strict=True):
            self.register_buffer(name, torch.tensor(values))

    def forward(self, points: Tensor) -> Tensor:
        offset = (points[..., self.axes].float() - self.peaks) * self.slopes
        # Not abs, whose gradient at 0 would hold a point at its upper bound for good.
        return 1 - 2 * torch.where(offset > 0, offset, -offset).clamp(max=1)
