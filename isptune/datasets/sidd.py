"""The Smartphone Image Denoising Dataset (Abdelhamed, Lin and Brown 2018), in all its editions."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from isptune.bayer import pack
from isptune.capture import Capture, Image, Pattern, RawInfo, Sample
from isptune.config.base import LISTED, Folder, Section
from isptune.datasets.base import Dataset, Item
from isptune.datasets.sidd_shots import Shot, block_shots, read_metadata, shot_of
from isptune.errors import IsptuneError
from isptune.io.decoders import Stored
from isptune.io.images import image_size, read_image
from isptune.io.matfile import array_shape, read_array

FRAME = re.compile(r"(?:\d{4}_)?(NOISY|GT|METADATA)_(SRGB|RAW)_(\d+)\.(?:PNG|MAT)")
BLOCKS = re.compile(r"(VALIDATIONNOISY|VALIDATIONGT|BENCHMARKNOISY)BLOCKS(SRGB|RAW)\.MAT")
Kind = Literal["srgb", "raw"]
Frames = dict[tuple[str, str], dict[str, Path]]
"""(instance, frame number) to its NOISY, GT and METADATA files."""


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in sorted(names))


def find_blocks(folder: Path) -> dict[tuple[str, str], Path]:
    """The files of blocks under a folder, by keys such as ("validationgt", "srgb")."""
    matches = ((BLOCKS.fullmatch(path.name.upper()), path) for path in _walk(folder))
    return {(match[1].lower(), match[2].lower()): path for match, path in matches if match}


def _find_frames(folder: Path) -> dict[str, Frames]:
    """The frames under a folder, by kind."""
    found: dict[str, Frames] = {}
    for path in _walk(folder):
        if not (match := FRAME.fullmatch(path.name.upper())):
            continue
        role, kind, number = match.groups()
        instance = next((parent.name.upper() for parent in path.parents if shot_of(parent.name)), None)
        if instance is None:
            raise IsptuneError(f"{path}: is in no folder named like 0052_002_S6_01600_01000_5500_N")
        files = found.setdefault(kind.lower(), {}).setdefault((instance, number), {})
        if files.setdefault(role, path) != path:
            raise IsptuneError(f"{path}: a second copy of {files[role]}; name the folder of one edition")
    return found


def _check_sizes(noisy: Path, clean: Path) -> None:
    shapes = [(array_shape if path.suffix.lower() == ".mat" else image_size)(path) for path in (noisy, clean)]
    if shapes[0] != shapes[1]:
        sizes = ["x".join(map(str, shape[::-1] if len(shape) == 2 else shape)) for shape in shapes]
        raise IsptuneError(f"{noisy}: mismatched sizes: it is {sizes[0]}, but {clean.name} is {sizes[1]}")


def as_image(values: Stored) -> Image:
    """A block or a mosaic from a MAT file, in [0, 1]."""
    return np.clip(
        np.divide(values, 255 if values.dtype == np.uint8 else 1, dtype=np.float32, order="C"), 0, 1
    )


def _raw_sample(noisy: Image, clean: Image, info: RawInfo) -> Sample:
    from isptune.isps.raw import develop

    if info.gains == RawInfo.gains:  # No white balance is recorded, so take the scene to be grey.
        red, green, _, blue = pack(clean, info.pattern).mean(axis=(0, 1), dtype=np.float64) + 1e-4
        info = replace(
            info, gains=(float(np.clip(green / red, 1, 4)), 1.0, float(np.clip(green / blue, 1, 4)))
        )
    return Sample(Capture(noisy, info), develop(Capture(clean, info)))


def _load_frame(kind: str, shot: Shot, noisy: Path, clean: Path, metadata: Path | None = None) -> Sample:
    if kind == "srgb":
        return Sample(Capture(read_image(noisy), path=noisy), read_image(clean))
    info = read_metadata(metadata, shot) if metadata else shot.raw
    return _raw_sample(as_image(read_array(noisy)), as_image(read_array(clean)), info)


@lru_cache(maxsize=2)
def _blocks(path: Path, _changed: int) -> Stored:
    """A file of blocks is compressed as a whole, so it is read once for all of them."""
    return read_array(path)


def _load_block(files: tuple[Path, ...], place: tuple[int, int], info: RawInfo | None) -> Sample:
    noisy, clean = (as_image(_blocks(path, path.stat().st_mtime_ns)[place]) for path in files)
    return _raw_sample(noisy, clean, info) if info else Sample(Capture(noisy), clean)


def _columns(shot: Shot) -> dict[str, float]:
    return {name: value for name, value in (("iso", shot.iso), ("exposure", shot.exposure)) if value}


class IsoFilter(Section):
    shorthand = "values"

    values: Annotated[list[float], LISTED] = Field([])
    min: float = 0
    max: float | None = None

    def keeps(self, iso: float) -> bool:
        return self.min <= iso <= (self.max or iso) and iso in (self.values or [iso])


class Sidd(Dataset):
    """Noisy and clean pairs from any folder above the instances, or else from the validation blocks."""

    shorthand = "folder"

    folder: Folder
    kind: Kind | None = None
    """By default sRGB, if the folder has any."""
    camera: Annotated[list[Literal["GP", "IP", "S6", "N6", "G4"]], LISTED] = Field([])
    iso: IsoFilter | None = None
    lighting: Annotated[list[Literal["L", "N", "H"]], LISTED] = Field([])
    per_instance: PositiveInt | None = None
    """Use only so many frames or blocks of each instance."""
    pattern: Pattern | None = None
    """For RAW blocks whose cameras are unknown."""

    def items(self) -> list[Item]:
        frames = _find_frames(self.folder)
        blocks = {key: path for key, path in find_blocks(self.folder).items() if key[0] != "benchmarknoisy"}
        for kind in [self.kind] if self.kind else ["srgb", "raw"]:
            if kind in frames:
                items = list(self._frame_items(kind, frames[kind]))
            elif any(key[1] == kind for key in blocks):
                items = list(self._block_items(kind, blocks))
            else:
                continue
            if not items:
                raise IsptuneError(
                    f"{self.folder}: no instance passes the filters on camera, iso and lighting"
                )
            return items
        raise IsptuneError(
            f"{self.folder}: holds no {f'{self.kind} ' if self.kind else ''}SIDD pairs, such as"
            " 0001_NOISY_SRGB_010.PNG, NOISY_RAW_010.MAT or ValidationNoisyBlocksSrgb.mat"
        )

    def _keeps(self, shot: Shot) -> bool:
        return (
            (not self.camera or shot.camera in self.camera)
            and (not self.lighting or shot.lighting in self.lighting)
            and (self.iso is None or (shot.iso is not None and self.iso.keeps(shot.iso)))
        )

    def _frame_items(self, kind: str, frames: Frames) -> Iterator[Item]:
        metadata = {
            instance: files["METADATA"] for (instance, _), files in frames.items() if "METADATA" in files
        }
        taken: dict[str, int] = {}
        for (instance, number), files in sorted(frames.items()):
            shot, images = shot_of(instance), files.keys() - {"METADATA"}
            if (
                not shot
                or not images
                or not self._keeps(shot)
                or taken.get(instance, 0) == (self.per_instance or -1)
            ):
                continue
            if lacking := {"NOISY", "GT"} - images:
                raise IsptuneError(f"{files[images.pop()]}: unpaired: its {lacking.pop()} file is missing")
            _check_sizes(files["NOISY"], files["GT"])
            taken[instance] = taken.get(instance, 0) + 1
            tags = files.get("METADATA") or metadata.get(instance)
            paths = (files["NOISY"], files["GT"], *([tags] if tags else []))
            load = partial(_load_frame, kind, shot, *paths)
            yield Item(f"{instance}/{number}", shot.scene, load, paths, columns=_columns(shot))

    def _block_items(self, kind: str, blocks: dict[tuple[str, str], Path]) -> Iterator[Item]:
        files = tuple(
            blocks[key] for key in (("validationnoisy", kind), ("validationgt", kind)) if key in blocks
        )
        if len(files) < 2:
            raise IsptuneError(f"{files[0]}: unpaired: both the Noisy and the Gt blocks are needed")
        _check_sizes(*files)
        images, count = block_shape(files[0], kind)[:2]
        for image, shot in enumerate(block_shots(images)):
            if kind == "raw" and not (shot.camera or self.pattern):
                raise IsptuneError(
                    f"{files[0]}: with {images} images and not 40, its `pattern` must be stated"
                )
            info = replace(shot.raw, pattern=self.pattern or shot.raw.pattern) if kind == "raw" else None
            for block in range(count)[: self.per_instance] if self._keeps(shot) else ():
                load = partial(_load_block, files, (image, block), info)
                yield Item(
                    f"validation/{image:02}/{block:02}", shot.scene, load, files, columns=_columns(shot)
                )


def block_shape(path: Path, kind: str) -> tuple[int, ...]:
    """Images x blocks x height x width, and for sRGB x 3."""
    shape = array_shape(path)
    if len(shape) != (5 if kind == "srgb" else 4):
        raise IsptuneError(f"{path}: has the shape {shape}, not images x blocks x height x width")
    return shape
