"""RAW files, each with the camera's own JPEG as its target."""

import io
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
from PIL.ExifTags import IFD, Base
from pydantic import PositiveInt

from isptune.bayer import mosaic
from isptune.capture import Capture, Image, RawInfo, Sample
from isptune.config.base import Folder
from isptune.datasets.base import Dataset, Item
from isptune.datasets.manifest import on_sensor_grid
from isptune.errors import IsptuneError, unknown
from isptune.io.folders import pictures_in
from isptune.io.images import image_size, read_image, reading
from isptune.io.libraw import camera_size, embedded_jpeg
from isptune.io.rawfile import CAMERA_SUFFIXES, RawLayout, check_capture, is_raw_file, read_capture
from isptune.progress import progress

JPEG_SUFFIXES = (".jpg", ".jpeg", ".heic", ".heif", ".hif")
CLIPPED = 0.99
GREY = 0.003
"""Less chroma than any scene in colour has."""


def _embedded(path: Path) -> Image:
    content = embedded_jpeg(path) if path.suffix.lower() in CAMERA_SUFFIXES else None
    if content is None:
        from isptune.alignment import AlignmentError  # For which the `align` step leaves a file out.

        raise AlignmentError(f"{path}: holds no JPEG, and there is no {path.stem}.jpg beside it")
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, "embedded.jpg")).write_bytes(content)
        try:
            return read_image(copy)
        except IsptuneError as error:
            raise IsptuneError(str(error).replace(str(copy), f"{path}: its embedded JPEG")) from None


def _as_if_shot_with(capture: Capture, other: RawInfo) -> Capture:
    """The same picture under another shot's metadata. Its own white balance goes into the pixels."""
    own = capture.raw
    assert own
    black, new_black = own.black / own.white, other.black / other.white
    ratios = np.broadcast_to(np.float32(np.divide(own.gains, other.gains)), (*capture.image.shape, 3))
    light = (capture.image - black) / (1 - black) * mosaic(ratios, own.pattern)
    image = np.where(capture.image < CLIPPED, light * (1 - new_black) + new_black, 1).clip(0, 1)
    levels = replace(other, pattern=own.pattern, black=new_black * 65535, white=65535.0, orientation=1)
    return Capture(image.astype(np.float32), levels, notes=capture.notes)


def _load(
    path: Path, jpeg: Path | None, layout: RawLayout | None, first: Callable[[], RawInfo | None]
) -> Sample:
    capture = read_capture(path, layout)
    target = on_sensor_grid(read_image(jpeg) if jpeg else _embedded(path), capture)
    return Sample(_as_if_shot_with(capture, shot) if (shot := first()) else capture, target)


class Photo(NamedTuple):
    path: Path
    camera: str
    style: str
    chroma: float
    """How far its JPEG's channels are from each other, on average."""
    full_size: bool

    @property
    def grey(self) -> bool:
        return self.chroma < GREY


def _photo(path: Path) -> Photo | None:
    """What a RAW file's JPEG says of it, without decoding either in full."""
    jpeg = next(
        (own for suffix in (".jpg", ".JPG", ".jpeg") if (own := path.with_suffix(suffix)).is_file()), None
    )
    if not (content := jpeg.read_bytes() if jpeg else embedded_jpeg(path)):
        return None
    sides = camera_size(path)
    with reading(jpeg or path), PIL.Image.open(io.BytesIO(content)) as picture:
        exif, full_size = picture.getexif(), max(picture.size) > 0.9 * max(sides)
        picture.thumbnail((64, 64))
        chroma = float(np.ptp(np.asarray(picture.convert("RGB")), axis=2).mean() / 255)
    settings = exif.get_ifd(IFD.Exif)
    style = [
        f"{tag.name.lower()} {settings[tag]}" for tag in (Base.Contrast, Base.Saturation) if settings.get(tag)
    ]
    camera = str(exif.get(Base.Model) or "").strip("\0 ") or f"{sides[1]}x{sides[0]}"
    return Photo(
        path, camera, "black and white" if chroma < GREY else ", ".join(style) or "colour", chroma, full_size
    )


def survey(folder: Path) -> list[Photo]:
    """The camera files in a folder that have a JPEG. Refuses several cameras or picture styles."""
    paths = [path for path in pictures_in(folder) if path.suffix.lower() in CAMERA_SUFFIXES]
    groups: dict[str, list[Photo]] = {}
    with progress("read", len(paths), "file") as bar:
        for path in paths:
            if photo := _photo(path):
                groups.setdefault(f"{photo.camera}, {photo.style}", []).append(photo)
            bar.update()
    if len(groups) > 1:
        listed = "; ".join(f"{name}: {len(own)}, such as {own[0].path.name}" for name, own in groups.items())
        raise IsptuneError(f"{folder}: give each camera and picture style a folder of its own ({listed})")
    return next(iter(groups.values()), [])


class CameraJpeg(Dataset):
    """The JPEG beside a RAW file, which is the larger, or else the one inside it."""

    shorthand = "folder"
    unaligned = True

    folder: Folder
    raw: RawLayout | None = None
    files: PositiveInt | None = None
    """The most files to use. They are spread evenly over the folder."""
    test: str | None = None
    """The name of a file to hold out, in place of a share of them."""
    one_shot: bool = False
    """Give all files the first one's metadata, so that one call of an ISP renders crops of them all."""

    def items(self) -> list[Item]:
        raws = [path for path in pictures_in(self.folder) if is_raw_file(path)]
        if not raws:
            raise IsptuneError(f"{self.folder}: holds no RAW files")
        if self.test and self.test not in (names := [path.name for path in raws]):
            raise IsptuneError(f"data.camera_jpeg.test: {unknown('file', self.test, names)}")
        count = min(len(raws), self.files or len(raws))
        raws = [raws[number * len(raws) // count] for number in range(count)]
        files = {path.name.casefold(): path for path in self.folder.iterdir()}
        first = cache(lambda: read_capture(raws[0], self.raw).raw if self.one_shot else None)
        items = []
        for path in raws:
            check_capture(path, self.raw)
            beside = (f"{path.stem}{suffix}".casefold() for suffix in JPEG_SUFFIXES)
            if jpeg := next((files[name] for name in beside if name in files), None):
                image_size(jpeg)
            load = partial(_load, path, jpeg, self.raw, first)
            both = (path, *([jpeg] if jpeg else []), *raws[: self.one_shot])
            held = path.name == self.test
            items.append(
                Item(path.name, path.stem, load, both, "test" if held else None, input=path.resolve())
            )
        return items
