"""What the viewer gets of each picture. All that it shows at 100% or more is lossless."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import cv2
import imagecodecs
import numpy as np
from numpy.typing import NDArray

from isptune.capture import Window
from isptune.errors import IsptuneError
from isptune.io.images import encode_values, image_size, quantise, read_image, read_pixels

PAGE_BYTES = 12_000_000
"""For the pictures of one page, which mail must still carry."""
OVERVIEW_SIDE, OVERVIEW_QUALITY = 720, 80
REGION_SIDE, LEAST_SIDE = 768, 128
LONGEST_WEBP = 16383
Codes = NDArray[np.uint8]


@dataclass(frozen=True)
class Shot:
    name: str
    note: str
    worse: bool
    files: Mapping[str, str]
    """Each layer's PNG file, relative to the result folder."""


class Part(NamedTuple):
    """One image element of the page."""

    layer: str
    window: Window
    url: str
    file: str | None = None
    """For a shrunk copy, the address of the file that has all the pixels."""


def _url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _overview(codes: Codes, longest: float = OVERVIEW_SIDE) -> bytes:
    scale = min(longest / max(codes.shape), 1)
    size = [max(round(side * scale), 1) for side in codes.shape[1::-1]]
    return encode_values(cv2.resize(codes, size, interpolation=cv2.INTER_AREA), ".jpg", OVERVIEW_QUALITY)


def _lossless(codes: Codes) -> bytes:
    """As WebP, which holds a quarter more pixels than PNG in the same room."""
    rgb = np.broadcast_to(np.atleast_3d(codes), (*codes.shape[:2], 3))
    return bytes(imagecodecs.webp_encode(np.ascontiguousarray(rgb), 0, lossless=True, method=1))


def _codes(path: Path) -> Any:
    values = read_pixels(path).values
    return values if values.dtype == np.uint8 else quantise(read_image(path), 255, 8)


def overview(path: Path, longest: int = OVERVIEW_SIDE) -> str:
    """A shrunk copy of a picture, as a data URL."""
    return _url(_overview(_codes(path), longest), "jpeg")


def exact(file: str, folder: Path) -> str:
    """A small picture of a result with all of its pixels, as a data URL."""
    _bytes(Shot(file, "", False, {"": file}), folder)
    return _url(_lossless(_codes(folder / file)), "webp")


def _regions(change: Codes, after: Codes, pixels: float) -> list[Window]:
    """Squares of about so many pixels in all: those where the picture changed most, and its darkest."""
    count = max(int(pixels / REGION_SIDE**2 + 0.5), 1)
    height, width = (min(max(int(np.sqrt(pixels / count)), LEAST_SIDE), side) for side in after.shape[:2])
    starts = (
        np.linspace(0, whole - part, 2 * (whole // part) + 1, dtype=int).tolist()
        for whole, part in zip(after.shape[:2], (height, width), strict=True)
    )
    left = [Window(y, x, height, width) for y, x in product(*starts)]
    moved = [change[window.slices][::3, ::3].astype(bool).mean() for window in left]
    left = [window for window, share in zip(left, moved, strict=True) if share >= 0.8 * max(moved)]
    orders = [lambda w: -change[w.slices][::3, ::3].mean(), lambda w: after[w.slices][::3, ::3].mean()]
    chosen: list[Window] = []
    while left and len(chosen) < count:
        best = min(left, key=orders[len(chosen) == 1])
        chosen.append(best)
        left = [w for w in left if abs(w.top - best.top) >= height or abs(w.left - best.left) >= width]
    return chosen


def _in_parts(shot: Shot, frame: Window, folder: Path, allowed: float) -> list[Part]:
    """A shrunk copy of each layer, and as many of its own pixels as `allowed` bytes hold."""
    layers = {layer: _codes(folder / file) for layer, file in shot.files.items()}
    longest = min(np.sqrt(1.5 * allowed / len(layers)), OVERVIEW_SIDE)  # A third of the bytes at most.
    parts = []
    for layer, codes in layers.items():
        content = _overview(codes, longest)
        parts.append(Part(layer, frame, _url(content, "jpeg"), quote(shot.files[layer])))
        allowed -= len(content)
    before, after, *_ = [*layers.values()] * 2
    change = np.maximum(np.atleast_3d(before), np.atleast_3d(after))
    change -= np.minimum(np.atleast_3d(before), np.atleast_3d(after))

    def files(window: Window) -> dict[str, bytes]:
        return {k: _lossless(v[window.slices]) for k, v in layers.items()}

    trial = _regions(change, after, 4 * LEAST_SIDE**2)[0]
    rate = sum(map(len, files(trial).values())) / (trial.height * trial.width)
    for window in _regions(change, after, max(allowed, 0) / rate):
        parts += [Part(layer, window, _url(content, "webp")) for layer, content in files(window).items()]
    return parts


def _bytes(shot: Shot, folder: Path) -> int:
    for file in shot.files.values():
        path = folder / file
        if not (path.is_file() and path.resolve().is_relative_to(folder.resolve())):
            raise IsptuneError(f"{path}: this picture of the result is missing")
    return sum((folder / file).stat().st_size for file in shot.files.values())


def viewer(shots: Sequence[Shot], layers: Mapping[str, str], folder: Path) -> dict[str, Any] | None:
    """`layers` gives each layer's label; the first two start on the left and the right.

    Each shot has an equal share of the page, and what a small one leaves goes to the larger ones.
    """
    if not shots:
        return None
    sizes = [_bytes(shot, folder) for shot in shots]
    shown: list[Any] = [None] * len(shots)
    left = float(PAGE_BYTES)
    for done, number in enumerate(np.argsort(sizes)):
        shot, share = shots[number], left / (len(shots) - done)
        frame = Window(0, 0, *image_size(folder / next(iter(shot.files.values()))))
        if sizes[number] <= share and max(frame) <= LONGEST_WEBP:
            whole = {layer: _lossless(_codes(folder / file)) for layer, file in shot.files.items()}
            parts = [Part(layer, frame, _url(content, "webp")) for layer, content in whole.items()]
        else:
            parts = _in_parts(shot, frame, folder, share)
        left -= min(sum(len(part.url) for part in parts) * 3 / 4, share)
        region = parts[len(shot.files)].window if parts[0].file else None
        shown[number] = {"shot": shot, "frame": frame, "parts": parts, "region": region}
    present = {layer for shot in shots for layer in shot.files}
    labels = {layer: text for layer, text in layers.items() if layer in present}
    return {"shots": shown, "layers": labels, "present": present}
