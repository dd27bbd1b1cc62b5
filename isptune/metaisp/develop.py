"""A full-size RAW capture in a learned look, rendered in tiles."""

from itertools import pairwise, product
from pathlib import Path

import numpy as np
import torch

from isptune.bayer import linear, sites
from isptune.capture import Capture, Image, Window
from isptune.errors import IsptuneError
from isptune.io.images import unorient
from isptune.metaisp.frames import box, raw_info, upright
from isptune.metaisp.model import Look, Model
from isptune.metaisp.network import REACH, STRIDE, Frame
from isptune.progress import progress
from isptune.training.devices import choose_device

TILE = 768
"""Mosaic pixels a side, less the margin. It keeps the paper-size network under 4 GB."""


def _spans(length: int, tile: int) -> list[tuple[slice, slice]]:
    """For each tile along one axis, what it keeps and what it reads. The frame's edge needs no margin."""
    edges = [0, *range(tile + REACH, length - REACH, tile), length]
    return [
        (slice(start, stop), slice(max(start - REACH, 0), min(stop + REACH, length)))
        for start, stop in pairwise(edges)
    ]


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
    mosaic = np.pad(linear(capture), padding, mode="reflect")
    picture = np.empty((*mosaic.shape, 3), np.float32)
    tiles = list(product(*(_spans(length, tile) for length in mosaic.shape)))
    with progress("develop", len(tiles), "tile") as bar:
        for (rows, read_rows), (columns, read_columns) in tiles:
            part = mosaic[read_rows, read_columns]
            y, x = read_rows.start, read_columns.start
            place = box(Window(y - top, x - left, *part.shape), shape)
            inputs = (torch.from_numpy(array).to(device)[None] for array in (part[None], place))
            rendered = network.render(*inputs, frame, context)[0].permute(1, 2, 0)
            kept = rendered[rows.start - y : rows.stop - y, columns.start - x : columns.stop - x]
            picture[rows, columns] = kept.clamp(0, 1).cpu().numpy()
            bar.update()
    return picture[top : top + height, left : left + width]


def develop(capture: Capture, model: Path | Model, look: Look) -> Image:
    """A capture's picture on the mosaic's own grid, as an ISP would give it: not turned upright."""
    orientation = raw_info(capture).orientation
    picture = render(model if isinstance(model, Model) else Model.load(Path(model)), capture, look)
    return unorient(picture, orientation)
