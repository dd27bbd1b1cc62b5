"""One folder of RAW files, whose own JPEGs give the camera's look."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from isptune.bayer import mosaic, orient, pack
from isptune.capture import Capture
from isptune.config.base import LISTED, Folder
from isptune.datasets import camera_jpeg
from isptune.datasets.base import Item
from isptune.datasets.split import split_items
from isptune.datasets.views import Views
from isptune.errors import IsptuneError, unknown
from isptune.io.rawfile import RawLayout
from isptune.metaisp.frames import raw_info
from isptune.metaisp.sources.base import Shot, Source

LOOK = "camera"
SMALL = 0.6
"""Up to this share of the mosaic's side, a JPEG is a preview. Enlarged, it would teach blurring."""


def _shrunk(capture: Capture, scale: float) -> Capture:
    """The mosaic that a sensor with fewer, larger pixels would have given."""
    pattern = raw_info(capture).pattern
    red, green, other_green, blue = np.moveaxis(pack(capture.image, pattern), -1, 0)
    size = [round(side * scale) for side in capture.image.shape[::-1]]
    rgb = cv2.resize(np.dstack([red, (green + other_green) / 2, blue]), size, interpolation=cv2.INTER_AREA)
    return Capture(mosaic(np.asarray(rgb, np.float32), pattern), capture.raw)


def _load(item: Item) -> Views:
    sample = item.load()
    assert sample.target is not None
    capture, scale = sample.capture, max(sample.target.shape) / max(sample.capture.image.shape)
    picture = orient(sample.target, raw_info(capture).orientation)
    return Views(_shrunk(capture, scale) if scale <= SMALL else capture, {LOOK: picture})


class CameraJpeg(Source):
    shorthand = "folder"

    folder: Folder
    raw: RawLayout | None = None
    test_share: float = Field(0.2, gt=0, lt=1)
    test: Annotated[list[str], LISTED] = []
    """The names of the files to hold out, in place of a share."""

    def devices(self) -> list[str]:
        return [LOOK]

    def shots(self) -> list[Shot]:
        items = camera_jpeg.CameraJpeg(folder=self.folder, raw=self.raw).items()
        scenes = {name.casefold(): item.scene for item in items for name in (item.name, item.scene)}
        for name in self.test:
            if name.casefold() not in scenes:
                raise IsptuneError(f"test: {unknown('file', name, (item.name for item in items))}")
        held = {scenes[name.casefold()] for name in self.test}
        split = split_items(
            [replace(i, split="test") if i.scene in held else i for i in items], self.test_share
        )
        if split.held_out != "scenes":
            raise IsptuneError(f"{self.folder}: MetaISP needs a RAW file to train on and another to hold out")
        held = {item.scene for item in split.test}
        return [
            Shot(i.name, i.scene, "test" if i.scene in held else "train", partial(_load, i), i.files)
            for i in items
        ]
