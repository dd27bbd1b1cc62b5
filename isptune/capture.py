"""What goes into an ISP, and what its output is compared with."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]
"""HxW for a mosaic or a grey image, HxWx3 for RGB. In [0, 1], except that HDR input may exceed 1."""
Mask = NDArray[np.bool_]
Pattern = Literal["RGGB", "GRBG", "GBRG", "BGGR"]
"""A Bayer pattern, read row by row from the top-left pixel."""
Split = Literal["train", "test"]


def as_floats(array: Any) -> NDArray[Any]:
    """Scale 8-bit and 16-bit codes to [0, 1]. Any other type is left for the caller to judge."""
    values = np.asarray(array)
    return (
        values / np.float32(np.iinfo(values.dtype).max) if values.dtype in (np.uint8, np.uint16) else values
    )


def padded(image: NDArray[Any], border: int) -> NDArray[Any]:
    """An image or a mask with its edge pixels repeated `border` times on each side."""
    return np.pad(image, [(border, border)] * 2 + [(0, 0)] * (image.ndim - 2), mode="edge")


@dataclass(frozen=True)
class RawInfo:
    """A mosaic's metadata. The mosaic holds counts / `white`, black level included."""

    pattern: Pattern = "RGGB"
    black: float = 0.0
    white: float = 65535.0
    gains: tuple[float, ...] = (1.0, 1.0, 1.0)
    """White balance for R, G and B, with G = 1."""
    matrix: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
    """White-balanced camera RGB to linear sRGB, row by row."""
    orientation: int = 1
    """The EXIF tag. It has not been applied to the mosaic."""
    iso: float | None = None
    exposure: float | None = None
    """Seconds."""
    noise: tuple[float, ...] | None = None
    """(shot, read): a black-subtracted signal x in [0, 1] has variance shot * x + read."""


@dataclass(frozen=True, eq=False)
class Capture:
    """The input of one ISP call. A live camera takes none, and its `image` is HxWx0."""

    image: Image
    raw: RawInfo | None = None
    path: Path | None = None
    """The file that holds exactly this image, if there is one."""
    scene: str = ""
    """For a live camera, what it should be looking at."""
    bits: int | None = None
    """The depth at which all the inputs of its job are written, where it is part of one."""

    def lossless_bits(self) -> int:
        """8 if that holds this image exactly, else 16."""
        codes = self.image * 255
        return 8 if self.raw is None and (np.abs(codes - np.rint(codes)) < 1e-3).all() else 16


class Window(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)


@dataclass(frozen=True, eq=False)
class Sample:
    """One scored region. Neighbours in a list that share a `capture` object share one ISP call."""

    capture: Capture
    target: Image | None
    """What the region should look like. None where only `labels` are known."""
    mask: Mask | None = None
    """True where `target` can be trusted."""
    window: Window | None = None
    """The region of the ISP's output that `target` and `mask` cover. None for all of it."""
    name: str = ""
    scene: str = ""
    columns: dict[str, float] = field(default_factory=dict)
    """Numbers known about the shot, such as `iso`."""
    labels: dict[str, Any] = field(default_factory=dict)
    """JSON data for metrics, such as chart regions or object boxes. A labelled sample is never cropped."""

    def cut(self, frame: Image) -> Image:
        """This sample's region of a frame the size of its capture."""
        return frame if self.window is None else frame[self.window.slices]
