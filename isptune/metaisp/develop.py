"""A full-size RAW capture in a learned look, rendered in tiles.

The network reaches 270 pixels, but mostly through its deepest levels. So the frame goes through it in five
passes, and all but the deepest take small tiles with narrow margins.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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
PASSES = {"encode": (1, 4), "descend": (2, 8), "deep": (5, 8), "ascend": (2, 4), "finish": (1, 1)}
"""For each pass: how many times as wide its tiles are, and the mosaic pixels to a side of one result."""
MAX_WORKERS = 8
"""Tiles at a time. Each takes memory of its own."""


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


@contextmanager
def _workers(device: torch.device) -> Iterator[ThreadPoolExecutor]:
    """PyTorch's threads, shared out among tiles: one tile is too small to keep several busy."""
    threads = torch.get_num_threads()
    count = min(threads, MAX_WORKERS) if device.type == "cpu" else 1
    pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(threads // count,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _tiled(work: Callable[[Window], Tensor], mosaic: Tensor, tile: int, channels: int) -> Tensor:
    """The pass that `work` is named after. It gives the planes for a window, and they come back joined."""
    (widening, cell), shape = PASSES[work.__name__], mosaic.shape[2:]
    joined = mosaic.new_empty(1, shape[0] // cell, shape[1] // cell, channels).permute(0, 3, 1, 2)

    @torch.inference_mode()
    def fill(spans: tuple[tuple[slice, slice], ...]) -> None:
        kept, read = (
            Window(rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start)
            for rows, columns in zip(*spans, strict=True)
        )
        inside = kept._replace(top=kept.top - read.top, left=kept.left - read.left)
        _part(joined, kept, cell).copy_(_part(work(read), inside, cell))

    tiles = list(product(*(_spans(length, widening * tile, REACHES[work.__name__]) for length in shape)))
    with _workers(mosaic.device) as pool, progress(f"develop: {work.__name__}", len(tiles), "tile") as bar:
        for _ in pool.map(fill, tiles):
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
        return unet.encode(network.start(_part(mosaic, window), frame, context).head, place(window), context)

    def descend(window: Window) -> Tensor:
        return unet.descend(_part(down1, window, 4), place(window), context)

    def deep(window: Window) -> Tensor:
        return unet.deep(_part(features, window, 8), context)

    def ascend(window: Window) -> Tensor:
        return unet.ascend(_part(features, window, 8), place(window), context)

    def finish(window: Window) -> Tensor:
        start, at = network.start(_part(mosaic, window), frame, context), place(window)
        last = unet.decode(_part(features, window, 4), _part(down1, window, 4), start.head, at, context)
        return network.finish(start, last, at, context).clamp_(0, 1)

    unet, channels = network.unet, network.unet.head.out_channels
    down1 = _tiled(encode, mosaic, tile, 4 * channels)
    features = _tiled(descend, mosaic, tile, 4 * channels)
    features = _tiled(deep, mosaic, tile, 4 * channels)
    features = _tiled(ascend, mosaic, tile, channels)
    picture = _tiled(finish, mosaic, tile, 3)[0].permute(1, 2, 0).cpu().numpy()
    return picture[top : top + height, left : left + width]


def develop(capture: Capture, model: Path | Model, look: Look) -> Image:
    """A capture's picture on the mosaic's own grid, as an ISP would give it: not turned upright."""
    orientation = raw_info(capture).orientation
    picture = render(model if isinstance(model, Model) else Model.load(Path(model)), capture, look)
    return unorient(picture, orientation)
