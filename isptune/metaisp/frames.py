"""From any Bayer capture to what the network reads: an upright RGGB mosaic, a thumbnail and metadata."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from isptune.bayer import linear, orient, pack, shifted, sites
from isptune.capture import Capture, RawInfo, Window
from isptune.config.base import Section
from isptune.errors import IsptuneError

UNKNOWN = RawInfo()


def raw_info(capture: Capture) -> RawInfo:
    if capture.raw is None or capture.image.ndim != 2:
        raise IsptuneError(
            f"{capture.path or 'the input'}: an ordinary picture, not a Bayer mosaic;"
            " MetaISP needs a RAW file, or a layout that describes the mosaic"
        )
    return capture.raw


def upright(capture: Capture) -> Capture:
    """The capture turned by its orientation, which changes its pattern."""
    info = raw_info(capture)
    reds = np.zeros([2 + side % 2 for side in capture.image.shape], bool)
    y, x = sites(info.pattern)[0]
    reds[y::2, x::2] = True
    y, x = np.argwhere(orient(reds, info.orientation))[0]
    turned = replace(info, pattern=shifted("RGGB", y, x), orientation=1)
    return Capture(orient(capture.image, info.orientation), turned)


def box(window: Window, shape: Sequence[int]) -> NDArray[np.float32]:
    """A window's top, left, bottom and right as shares of a frame."""
    top, left, height, width = window
    return (np.array([top, left, top + height, left + width]) / [*shape, *shape]).astype(np.float32)


class Camera(Section):
    """What the training captures' metadata said, which is all that the network has learned to expect."""

    balanced: bool
    """Whether they came with a white balance."""
    matrix: Annotated[tuple[float, ...], Field(min_length=9, max_length=9)]
    iso: tuple[PositiveFloat, PositiveFloat]
    exposure: tuple[PositiveFloat, PositiveFloat]

    @classmethod
    def of(cls, infos: Sequence[RawInfo]) -> Self:
        isos = [info.iso for info in infos if info.iso] or [100]
        exposures = [info.exposure for info in infos if info.exposure] or [0.01]
        matrices = [info.matrix for info in infos if info.matrix != UNKNOWN.matrix] or [UNKNOWN.matrix]
        return cls(
            balanced=any(info.gains != UNKNOWN.gains for info in infos),
            matrix=tuple(np.mean(matrices, axis=0).tolist()),
            iso=(min(isos), max(isos)),
            exposure=(min(exposures), max(exposures)),
        )

    def describe(self, capture: Capture, side: int) -> dict[str, NDArray[Any]]:
        """All but the look of a `network.Frame`, for one upright capture and a thumbnail of this side.

        Metadata that training lacked is dropped, metadata that the capture lacks is filled in, and ISO and
        exposure are held to the range that training saw.
        """
        info = raw_info(capture)
        planes = pack(linear(capture), info.pattern)
        # OpenCV averages over areas only where it shrinks both ways.
        for size in ((side, len(planes)), (side, side)):
            planes = np.asarray(cv2.resize(planes, size, interpolation=cv2.INTER_AREA), np.float32)
        gains = np.array(info.gains if self.balanced else UNKNOWN.gains)[[0, 1, 1, 2]]
        if self.balanced and info.gains == UNKNOWN.gains:
            means = planes.mean((0, 1)).clip(1e-4)
            gains = (means[1] / means).clip(0.25, 4)  # Grey world.
        matrix = self.matrix if UNKNOWN.matrix in (self.matrix, info.matrix) else info.matrix
        settings = [
            np.clip(value or (low * high) ** 0.5, low, high)
            for value, (low, high) in ((info.iso, self.iso), (info.exposure, self.exposure))
        ]
        return {
            "thumbnail": planes.transpose(2, 0, 1).astype(np.float16),
            "gains": gains.astype(np.float32),
            "matrix": np.array(matrix, np.float32).reshape(3, 3),
            "settings": np.array(settings, np.float32),
        }
