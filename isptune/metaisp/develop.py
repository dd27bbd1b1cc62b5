"""A full-size RAW capture in a learned look, rendered in tiles.

The network reaches 270 pixels, but only through its coarse levels. So the frame goes through it in three
passes, and the two that work near full resolution take small tiles with narrow margins.
"""

from collections.abc import Callable
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from isptune.bayer import linear, sites
from isptune.capture import Capture, Image, Window
from isptune.errors import IsptuneError
from isptune.io.images import unorient
from isptune.metaisp.frames import box, raw_info, upright
from isptune.metaisp.model import Look, Model
from isptune.metaisp.network import REACHES, STRIDE, Frame
from isptune.progress import progress
from isptune.training.devices import choose_device

TILE = 256
"""Mosaic pixels a side, less the margin. A tile's features then stay in the processor's cache."""
COARSE_TILES = 6
"""How many times as wide the tiles of the coarse pass are, whose margin is wide."""
CELL = 4
"""Mosaic pixels to a side of the features that are kept between the passes."""


def _spans(length: int, tile: int, reach: int) -> list[tuple[slice, slice]]:
    """For each tile along one axis, what it keeps and what it reads. The frame's edge needs no margin."""
    edges = [0, *range(tile + reach, length - reach, tile), length]
    return [
        (slice(start, stop), slice(max(start - reach, 0), min(stop + reach, length)))
        for start, stop in pairwise(edges)
    ]


def _part(planes: Tensor, window: Window, cell: int = 1) -> Tensor:
    """The part of 1xCxHxW planes, of one value to `cell` pixels a side, that covers a window."""
    return planes[(..., *Window(*(pixels // cell for pixels in window)).slices)]


def _tiled(
    name: str, work: Callable[[Window], Tensor], shape: tuple[int, ...], tile: int, cell: int
) -> Tensor:
    """One pass over a mosaic of this shape. `work` gives the planes for a window. They come back joined."""
    tiles = list(product(*(_spans(length, tile, REACHES[name]) for length in shape)))
    joined = torch.empty(0)
    with progress(f"develop: {name}", len(tiles), "tile") as bar:
        for spans in tiles:
            kept, read = (
                Window(rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start)
                for rows, columns in zip(*spans, strict=True)
            )
            planes = work(read)
            if not joined.numel():
                joined = planes.new_empty(1, shape[0] // cell, shape[1] // cell, planes.shape[1])
                joined = joined.permute(0, 3, 1, 2)
            inside = kept._replace(top=kept.top - read.top, left=kept.left - read.left)
            _part(joined, kept, cell).copy_(_part(planes, inside, cell))
            bar.update()
    return joined


@torch.inference_mode()
def render(model: Model, capture: Capture, look: Look, tile: int = TILE) -> Image:
    """The upright HxWx3 sRGB picture of a Bayer capture. The size of the tiles does not change it."""
    assert tile % STRIDE == 0
    shares = model.about.shares(look)
    capture = upright(capture)
    height, width = shape = capture.image.shape
    if min(shape) < 4:
        raise IsptuneError(f"a mosaic of {width}x{height} is too small to develop; the least is 4x4")
    device = choose_device()
    network = model.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    described = model.about.camera.describe(capture, model.about.thumbnail) | {"look": np.array(shares)}
    frame = Frame(
        **{key: torch.from_numpy(a).to(device, torch.float32)[None] for key, a in described.items()}
    )
    context = network.survey(frame)

    # Mirroring about a pixel continues the Bayer pattern, so one more row or column makes any pattern RGGB.
    top, left = sites(raw_info(capture).pattern)[0]
    padding = (top, -(height + top) % STRIDE), (left, -(width + left) % STRIDE)
    mosaic = torch.from_numpy(np.pad(linear(capture), padding, mode="reflect")).to(device)[None, None]

    def place(window: Window) -> Tensor:
        unpadded = window._replace(top=window.top - top, left=window.left - left)
        return torch.from_numpy(box(unpadded, shape)).to(device)[None]

    def encode(window: Window) -> Tensor:
        head = network.start(_part(mosaic, window), frame, context).head
        return network.unet.encode(head, place(window), context)[0]

    def coarse(window: Window) -> Tensor:
        return network.unet.coarse(_part(features, window, CELL), place(window), context)[0]

    def finish(window: Window) -> Tensor:
        start = network.start(_part(mosaic, window), frame, context)
        return network.finish(start, _part(features, window, CELL), place(window), context).clamp(0, 1)

    padded = mosaic.shape[2:]
    features = _tiled("encode", encode, padded, tile, CELL)
    features = _tiled("coarse", coarse, padded, COARSE_TILES * tile, CELL)
    picture = _tiled("finish", finish, padded, tile, 1)[0].permute(1, 2, 0).cpu().numpy()
    return picture[top : top + height, left : left + width]


def develop(capture: Capture, model: Path | Model, look: Look) -> Image:
    """A capture's picture on the mosaic's own grid, as an ISP would give it: not turned upright."""
    orientation = raw_info(capture).orientation
    picture = render(model if isinstance(model, Model) else Model.load(Path(model)), capture, look)
    return unorient(picture, orientation)
