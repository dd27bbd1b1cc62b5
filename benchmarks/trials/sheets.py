"""One call of a third-party ISP for all of a trial's crops."""

import subprocess
from collections.abc import Callable, Sequence

import numpy as np

from isptune.capture import Capture, Image, Sample, shrunk
from isptune.config.parameter import Params

GAP = 4
"""Mirrored pixels around each crop."""
COLUMNS = 4


def render(
    develop: Callable[[Capture, Params], Image], samples: Sequence[Sample], params: Params
) -> list[Image]:
    """Develop the crops side by side, with the first one's metadata, and shrink each to its target."""
    images = [sample.capture.image for sample in samples]
    tiles = [np.pad(image, [(GAP, GAP), (GAP, GAP), (0, 0)][: image.ndim], "reflect") for image in images]
    tiles += tiles[: -len(tiles) % COLUMNS]
    sheet = np.vstack([np.hstack(tiles[start : start + COLUMNS]) for start in range(0, len(tiles), COLUMNS)])
    rows = np.split(develop(Capture(sheet, samples[0].capture.raw), params), len(tiles) // COLUMNS)
    crops = [tile[GAP:-GAP, GAP:-GAP] for row in rows for tile in np.split(row, COLUMNS, axis=1)]
    return [shrunk(crop, sample.reduced) for crop, sample in zip(crops, samples, strict=False)]


def pipe(command: str, image: Image) -> Image:
    """Pass 8-bit RGB through a program that reads it from stdin and writes it to stdout."""
    codes = np.rint(image * 255).astype(np.uint8).tobytes()
    output = subprocess.run(command.split(), input=codes, capture_output=True, check=True).stdout
    return np.frombuffer(output, np.uint8).reshape(image.shape) / np.float32(255)


def whole(low: int, high: int, default: int) -> dict[str, object]:
    return {"range": [low, high], "type": "int", "default": default}
