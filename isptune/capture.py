"""What goes into an ISP, and what its output is compared with."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]
"""HxW for a mosaic or a grey image, HxWx3 for RGB. In [0, 1], except that HDR input may exceed 1."""
Mask = NDArray[np.bool_]
Pattern = Literal["RGGB", "GRBG", "GBRG", "BGGR"]
"""A Bayer pattern, read row by row from the top-left pixel."""
Split = Literal["train", "test"]
ItemKey = tuple[str, Split | None]
"""An example's name and stated split."""
LARGEST_SCALE = 0.75
"""A target that is nearer than this to its input's size has to lie on the input's own pixels."""


def as_floats(array: Any) -> NDArray[Any]:
    """Scale 8-bit and 16-bit codes to [0, 1]. Any other type is left for the caller to judge."""
    values = np.asarray(array)
    return (
        values / np.float32(np.iinfo(values.dtype).max) if values.dtype in (np.uint8, np.uint16) else values
    )


def padded(image: NDArray[Any], border: int) -> NDArray[Any]:
    """An image or a mask with its edge pixels repeated `border` times on each side."""
    return np.pad(image, [(border, border)] * 2 + [(0, 0)] * (image.ndim - 2), mode="edge")


def shrunk(image: Image, size: tuple[int, ...] | None) -> Image:
    """`image` averaged down to a height and width. None, or its own size, leaves it as it is."""
    if size is None or image.shape[:2] == size[:2]:
        return image
    import cv2

    small: Any = cv2.resize(
        np.ascontiguousarray(image, np.float32), size[1::-1], interpolation=cv2.INTER_AREA
    )
    return np.rint(small * 65535) / np.float32(65535)  # A journal stores 16-bit values in half the space.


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
    digital_gain: float = 1.0
    """What automatic exposure has multiplied the mosaic by, about its black level. The file lacks it."""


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
    notes: tuple[str, ...] = ()
    """What a run should say about how the file was read. They name no file, so that equal ones merge."""

    @property
    def has_pixels(self) -> bool:
        return bool(self.image.size)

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
    """What the region should look like, at its size or at a smaller one. None where that is not known."""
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

    @property
    def scale(self) -> float:
        """The target's pixels for each of the capture's, along a line: 1, or less for a smaller picture."""
        height, width = self.window[2:] if self.window else self.capture.image.shape[:2]
        if self.target is None or not height:
            return 1.0
        scale = len(self.target) / height
        same_shape = abs(scale * width - self.target.shape[1]) <= 1 + width / height
        return scale if self.window or (scale <= LARGEST_SCALE and same_shape) else 1.0

    @property
    def reduced(self) -> tuple[int, ...] | None:
        """The height and width that the ISP's output is averaged down to, where the target is smaller."""
        return self.target.shape[:2] if self.target is not None and self.scale < 1 else None

    def cut(self, frame: Image) -> Image:
        """This sample's region of a frame the size of its capture, at the size that is scored."""
        return shrunk(frame if self.window is None else frame[self.window.slices], self.reduced)

    def region(self, window: Window | None) -> "Sample":
        """This full-frame sample, scored only inside `window`, which moves onto a smaller target's pixels."""
        if window is None:
            return self
        part = window
        if self.reduced:
            scales = np.tile(np.divide(self.reduced, self.capture.image.shape[:2]), (2, 1))
            corners = np.rint(np.cumsum(np.reshape(window, (2, 2)), axis=0) * scales)
            part, window = (
                Window(*map(int, (*start, *(end - start))))
                for start, end in (corners, np.rint(corners / scales))
            )
        target = None if self.target is None else self.target[part.slices]
        mask = None if self.mask is None else self.mask[part.slices]
        return replace(self, target=target, mask=mask, window=window)


@dataclass(frozen=True, eq=False)
class Placed(Sample):
    """A sample that knows where it was cut from."""

    item: ItemKey = ("", None)
    origin: Window | None = None
    """Its window in the frame."""
    frame: tuple[int, ...] = ()
    """The frame's height and width."""


AnySample = TypeVar("AnySample", bound=Sample)


def cropped(sample: AnySample, margin: int) -> AnySample:
    """The same region, with its capture cut down to it and a margin. The Bayer phase is kept."""
    if sample.window is None:
        return sample
    top, left, height, width = sample.window
    y, x = (max(start - margin, 0) // 2 * 2 for start in (top, left))
    image = sample.capture.image[y : top + height + margin, x : left + width + margin]
    capture = replace(sample.capture, image=image.copy(), path=None)
    return replace(sample, capture=capture, window=Window(top - y, left - x, height, width))
