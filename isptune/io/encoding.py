"""How a picture's numbers are to be read, where its file does not say."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from isptune.bayer import orient
from isptune.capture import Image
from isptune.config.base import Section

BLACK, WHITE = 16, 235
"""The ends of video's limited range at 8 bits. Each further bit doubles them."""
Layout = Literal["raw", "planar", "nv12", "nv21", "p010", "i420", "yuv422p", "yuv444p", "yuyv", "uyvy"]
"""The order of the numbers in a headerless picture. The first two hold RGB or grey."""
Matrix = Literal["bt601", "bt709", "bt2020"]


def used_bits(images: Sequence[Image]) -> int | None:
    """The usual depth below 16 bits that would hold these images, if they are 16-bit codes."""
    top = round(max(float(image.max()) for image in images) * 65535)
    bits = next((bits for bits in (8, 10, 12, 14) if 2 ** (bits - 3) <= top < 2**bits), None)
    if bits is None:
        return None
    codes = np.concatenate([image[::4, ::4].ravel() for image in images]) * 65535.0
    whole = np.abs(codes - np.rint(codes)).max() < 0.01
    return bits if whole and (np.rint(codes) % 257).any() else None


def exact_codes(image: Image, white: float) -> Image | None:
    """The whole numbers up to `white` that give this image to the bit, if there are any."""
    scale, probe = np.float32(white), image.flat[:256]
    if not np.array_equal(np.rint(probe * scale) / scale, probe):
        return None
    codes = np.rint(np.clip(image, 0, 1) * scale)
    return codes if np.array_equal(codes / scale, image) else None


class Encoding(Section):
    """A key that is stated, with any value, is never questioned by the checks."""

    bits: Annotated[int, Field(ge=8, le=16)] | None = None
    """How many of the low bits of a 16-bit file are used."""
    order: Literal["rgb", "bgr"] | None = None
    range: Literal["full", "limited"] | None = None
    orientation: int = Field(1, ge=1, le=8)
    """The EXIF orientation that turns it to lie as the other pictures do."""

    def turned(self, image: NDArray[Any]) -> NDArray[Any]:
        return image if self.orientation == 1 or image.ndim < 2 else orient(image, self.orientation)

    def decode(self, image: Image) -> Image:
        """RGB with black at 0 and white at 1, from a picture that was read as if it were that already."""
        if self.bits and self.bits < 16:
            image = np.divide(np.rint(image * 65535), 2**self.bits - 1, dtype=np.float32)
        if self.range == "limited":
            steps = (2 ** (bits := self.bits or 8) - 1) / 2 ** (bits - 8)
            image = np.clip((image * np.float32(steps) - BLACK) / (WHITE - BLACK), 0, 1)
        return np.ascontiguousarray(image[..., ::-1]) if self.order == "bgr" and image.ndim == 3 else image
