"""Photos that ship inside scikit-image and Matplotlib, seen through the simulated sensor."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple
from zlib import crc32

import numpy as np
from pydantic import Field, field_validator

from isptune.capture import Capture, Image, Pattern, Sample
from isptune.config.base import LISTED
from isptune.datasets.base import Dataset, Item
from isptune.errors import unknown

MAX_SIDE = 640


class Photo(NamedTuple):
    file: str
    """Starts with the package that holds it."""
    tint: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """Colours a grey photo, which would otherwise reward any amount of chroma smoothing."""
    trim: float = 0.0
    """The share of each side that is cut off."""


PHOTOS = {
    "astronaut": Photo("skimage/data/astronaut.png"),
    "brick": Photo("skimage/data/brick.png", (1.25, 0.8, 0.62)),
    "camera": Photo("skimage/data/camera.png"),
    "cat": Photo("skimage/data/chelsea.png"),
    "coffee": Photo("skimage/data/coffee.png"),
    "coins": Photo("skimage/data/coins.png", (1.0, 0.92, 0.7)),
    "galaxies": Photo("skimage/data/hubble_deep_field.jpg", trim=0.1),
    "grass": Photo("skimage/data/grass.png", (0.72, 1.0, 0.5)),
    "gravel": Photo("skimage/data/gravel.png", (0.85, 0.94, 1.05)),
    "hopper": Photo("matplotlib/mpl-data/sample_data/grace_hopper.jpg"),
    "retina": Photo("skimage/data/retina.jpg", trim=0.15),
    "rocket": Photo("skimage/data/rocket.jpg"),
    "tissue": Photo("skimage/data/ihc.png"),
}
"""docs/isps.md credits their makers."""


def _path(photo: Photo) -> Path:
    package, _, inside = photo.file.partition("/")
    spec = find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent / inside


def _read(photo: Photo) -> Image:
    import cv2

    pixels = cv2.imdecode(np.fromfile(_path(photo), np.uint8), cv2.IMREAD_COLOR_RGB)
    assert pixels is not None
    top, left = (round(side * photo.trim) for side in pixels.shape[:2])
    image: Any = pixels[top : -top or None, left : -left or None] * (np.array(photo.tint, np.float32) / 255)
    if (scale := MAX_SIDE / max(image.shape)) < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    height, width = (side // 2 * 2 for side in image.shape[:2])
    return np.clip(image[:height, :width], 0, 1).astype(np.float32)


def photos() -> dict[str, Callable[[], Image]]:
    """A reader for each photo. It gives HxWx3 sRGB with even sides of 300 to 640 pixels."""
    return {name: partial(_read, photo) for name, photo in PHOTOS.items()}


class Samples(Dataset):
    """Simulated captures of the sample photos at each ISO, with the photo as the target."""

    shorthand: ClassVar[str | None] = "kind"
    registered = True

    kind: Literal["raw", "srgb"] = "raw"
    """`raw` is the mosaic. `srgb` is the photo with that mosaic's noise, demosaiced and encoded."""
    iso: Annotated[list[Annotated[float, Field(ge=25, le=409600)]], LISTED] = Field([1600], min_length=1)
    pattern: Pattern = "RGGB"
    light: float = Field(1.0, gt=0, le=16)
    """Underexposes a RAW capture by this factor, while its target stays as bright."""
    photos: Annotated[list[str], LISTED] = Field(list(PHOTOS), min_length=1)
    seed: int = Field(0, ge=0)

    @field_validator("photos")
    @classmethod
    def _known(cls, names: list[str]) -> list[str]:
        for name in names:
            if name not in PHOTOS:
                raise ValueError(unknown("photo", name, PHOTOS))
        return names

    @property
    def simulated(self) -> bool:
        return True

    def items(self) -> list[Item]:
        return [
            Item(
                name=f"{name}-iso{iso:g}",
                scene=name,
                load=partial(self._load, name, iso),
                files=(_path(PHOTOS[name]),),
                columns={"iso": float(iso)},
            )
            for name in dict.fromkeys(self.photos)
            for iso in dict.fromkeys(self.iso)
        ]

    def _load(self, name: str, iso: float) -> Sample:
        from isptune.sensor import simulate_raw, simulate_srgb

        photo = _read(PHOTOS[name])
        rng = np.random.default_rng([self.seed, crc32(name.encode()), round(iso)])
        if self.kind == "srgb":
            return Sample(Capture(simulate_srgb(photo, iso, rng)), photo)
        return Sample(simulate_raw(photo, iso, rng, self.pattern, self.light), photo)
