"""The pictures of the before-and-after viewer, as data URLs."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isptune.errors import IsptuneError
from isptune.io.images import encode_image, read_image

LOSSLESS_BYTES = 12_000_000
"""JPEG changes the noise that a reader wants to judge, so it is only for pages that mail would refuse."""
QUALITY = 96


@dataclass(frozen=True)
class Shot:
    name: str
    note: str
    worse: bool
    files: Mapping[str, str]
    """Each layer's PNG file, relative to the result folder."""


def _url(path: Path, lossy: bool) -> str:
    content = encode_image(read_image(path), ".jpg", 8, QUALITY) if lossy else path.read_bytes()
    return f"data:image/{'jpeg' if lossy else 'png'};base64,{base64.b64encode(content).decode()}"


def viewer(shots: Sequence[Shot], layers: Mapping[str, str], folder: Path) -> dict[str, Any] | None:
    """`layers` gives each layer's label; the first two start on the left and the right."""
    if not shots:
        return None
    paths = [folder / file for shot in shots for file in shot.files.values()]
    for path in paths:
        if not (path.is_file() and path.resolve().is_relative_to(folder.resolve())):
            raise IsptuneError(f"{path}: this picture of the result is missing")
    lossy = sum(path.stat().st_size for path in paths) > LOSSLESS_BYTES
    present = {layer for shot in shots for layer in shot.files}
    return {
        "shots": [
            (
                shot,
                {layer: _url(folder / file, lossy and layer != "mask") for layer, file in shot.files.items()},
            )
            for shot in shots
        ],
        "layers": {layer: text for layer, text in layers.items() if layer in present},
        "present": present,
        "lossy": lossy,
    }
