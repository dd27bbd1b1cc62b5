"""Making one image small, for the journal."""

from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image
from isptune.io.encoding import exact_codes
from isptune.io.images import strips

SCALES = {"|u1": 255, "<u2": 65535, "<f4": 1}
"""The stored types, each with its value for white."""
LEVEL = 1
"""Higher levels search for repeats, of which a noisy picture has none."""
DARKEST = 0.02


def _smallest(image: Image) -> NDArray[Any]:
    """The image in the smallest type that gives it back exactly."""
    for dtype in ("|u1", "<u2"):
        if (codes := exact_codes(image, SCALES[dtype])) is not None:
            return codes.astype(dtype)
    return np.array(image, "<f4")


def rounded(image: Image) -> Image:
    """A picture in 16 bits, which halves its room and changes it by 107 dB. HDR and very dark ones stay."""
    if image.min() < 0 or not DARKEST < image.max() <= 1:
        return image
    return np.rint(image * np.float32(65535)) / np.float32(65535)


def compress(image: Image) -> tuple[str, list[bytes]]:
    """The stored type, and one Zstandard frame for each of its bytes. docs/formats.md has the steps."""
    stored = np.ascontiguousarray(_smallest(image))
    size = stored.itemsize
    codes = stored.view(f"<i{size}")
    if codes.shape[2:] == (3,):
        codes[..., 0] -= codes[..., 1]
        codes[..., 2] -= codes[..., 1]
    steps = codes.copy()
    steps[:, 1:] -= codes[:, :-1]
    # Small steps of either sign become small numbers, whose high bytes are zero.
    folded = (steps << 1) ^ (steps >> 8 * size - 1)
    planes = folded.view(np.uint8).reshape(-1, size).T
    return stored.dtype.str, [bytes(imagecodecs.zstd_encode(plane.tobytes(), LEVEL)) for plane in planes]


def decompress(dtype: str, shape: list[int], frames: list[bytes]) -> Image:
    """In place and in strips, so that a frame takes little more memory than its result."""
    codes = np.empty(shape, f"<u{len(frames)}")
    for plane, frame in zip(codes.view(np.uint8).reshape(-1, len(frames)).T, frames, strict=True):
        plane[:] = np.frombuffer(imagecodecs.zstd_decode(frame), np.uint8)
    for part in (codes[rows] for rows in strips(codes)):
        np.cumsum((part >> 1) ^ -(part & 1), axis=1, dtype=part.dtype, out=part)
        if part.shape[2:] == (3,):
            part[..., 0] += part[..., 1]
            part[..., 2] += part[..., 1]
    return codes.view(dtype) / np.float32(SCALES[dtype])
