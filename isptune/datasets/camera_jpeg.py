"""RAW files, each with the camera's own JPEG as its target."""

import tempfile
from functools import partial
from pathlib import Path

from isptune.capture import Image, Sample
from isptune.config.base import Folder
from isptune.datasets.base import Dataset, Item
from isptune.datasets.manifest import on_sensor_grid
from isptune.errors import IsptuneError
from isptune.io.folders import pictures_in
from isptune.io.images import image_size, read_image
from isptune.io.libraw import embedded_jpeg
from isptune.io.rawfile import CAMERA_SUFFIXES, RawLayout, check_capture, is_raw_file, read_capture

JPEG_SUFFIXES = (".jpg", ".jpeg", ".heic", ".heif", ".hif")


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


def has_jpeg(path: Path) -> bool:
    """Whether a camera's RAW file has a JPEG beside it or in it."""
    beside = (path.with_suffix(own) for suffix in JPEG_SUFFIXES for own in (suffix, suffix.upper()))
    return path.suffix.lower() in CAMERA_SUFFIXES and (
        any(map(Path.exists, beside)) or bool(embedded_jpeg(path))
    )


def _load(path: Path, jpeg: Path | None, layout: RawLayout | None) -> Sample:
    capture = read_capture(path, layout)
    return Sample(capture, on_sensor_grid(read_image(jpeg) if jpeg else _embedded(path), capture))


class CameraJpeg(Dataset):
    """The JPEG beside a RAW file, which is the larger, or else the one inside it."""

    shorthand = "folder"
    unaligned = True

    folder: Folder
    raw: RawLayout | None = None

    def items(self) -> list[Item]:
        raws = [path for path in pictures_in(self.folder) if is_raw_file(path)]
        if not raws:
            raise IsptuneError(f"{self.folder}: holds no RAW files")
        files = {path.name.casefold(): path for path in self.folder.iterdir()}
        items = []
        for path in raws:
            check_capture(path, self.raw)
            names = (f"{path.stem}{suffix}".casefold() for suffix in JPEG_SUFFIXES)
            if jpeg := next((files[name] for name in names if name in files), None):
                image_size(jpeg)
            load = partial(_load, path, jpeg, self.raw)
            both = (path, jpeg) if jpeg else (path,)
            items.append(Item(path.name, path.stem, load, both, input=path.resolve()))
        return items
