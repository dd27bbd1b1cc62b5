"""The MetaISP and Zurich RAW-to-RGB datasets, as their makers lay them out."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field

from isptune.capture import Capture, Image
from isptune.config.base import Folder
from isptune.datasets.views import Views
from isptune.errors import IsptuneError
from isptune.io.folders import pictures_in
from isptune.io.images import read_image
from isptune.io.rawfile import RawLayout, read_capture
from isptune.io.tables import read_table
from isptune.metaisp.sources.base import Part, Shot, Source

GRID = 6
PARTS: dict[tuple[str, str], Part] = {
    ("monitor", "train"): "monitor",
    ("monitor", "val"): "monitor-validation",
    ("real", "train"): "train",
    ("real", "val"): "test",
}


class Metadata(NamedTuple):
    gains: tuple[float, float, float]
    exposure: float
    iso: float


def _pictures(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in pictures_in(folder)} if folder.is_dir() else {}


def _scene_of(patch: str) -> str:
    return re.sub(r"_\d+$", "", patch)


def _metadata(folder: Path, split: str) -> dict[str, Metadata]:
    """Each scene's row, from the table of frames or else from the table of patches."""
    frames = folder / f"meta_{split}.csv"
    path = frames if frames.is_file() else folder / f"meta_{split}_patch.csv"
    found = {}
    for row in read_table(path):
        red, green, blue, exposure, iso = numbers = [row.number(column) for column in range(1, 6)]
        if min(numbers) <= 0:
            raise IsptuneError(f"{row.where}: the gains, the exposure and the ISO must be above zero")
        name = re.sub(r"\.[a-z]\w{2,3}$", "", re.split(r"[/\\]", row[0])[-1], flags=re.IGNORECASE)
        metadata = Metadata((red / green, 1, blue / green), exposure, iso)
        found[name if path == frames else _scene_of(name)] = metadata
    return found


def _frames(device: Path, kind: str, split: str) -> dict[str, list[Path]]:
    """Each scene's whole frame where there is one, and otherwise its patches, row by row."""
    frames = {scene: [path] for scene, path in _pictures(device / "full" / kind / split).items()}
    patches = _pictures(device / kind / split)
    for scene in sorted(set(map(_scene_of, patches)) - set(frames)):
        names = [f"{scene}_{k}" for k in range(GRID**2)]
        if missing := [name for name in names if name not in patches]:
            raise IsptuneError(f"{device / kind / split}: the patch {missing[0]}.png is missing")
        frames[scene] = [patches[name] for name in names]
    return frames


def _stitched(images: Sequence[Image], paths: Sequence[Path]) -> Image:
    for image, path in zip(images, paths, strict=True):
        if image.shape != images[0].shape:
            raise IsptuneError(f"{path}: its size differs from that of {paths[0].name}")
    return np.vstack([np.hstack(images[start : start + GRID]) for start in range(0, len(images), GRID)])


def _load_frame(raws: list[Path], pictures: dict[str, list[Path]], metadata: dict[str, Metadata]) -> Views:
    layout = RawLayout(pattern="RGGB", black=528, white=4095, **metadata["iphone"]._asdict())
    captures = [read_capture(path, layout) for path in raws]
    mosaic = _stitched([capture.image for capture in captures], raws)
    rgb = {name: _stitched([read_image(path) for path in paths], paths) for name, paths in pictures.items()}
    own = "iphone" if "iphone" in rgb and rgb["iphone"].shape[:2] == mosaic.shape else None
    gains = {name: row.gains for name, row in metadata.items()}
    return Views(Capture(mosaic, captures[0].raw), rgb, gains, own)


class MetaIspLayout(Source):
    """iPhone XR RAW captures with the iPhone's, a Pixel 6 Pro's and a Samsung S22 Ultra's pictures."""

    shorthand = "folder"

    folder: Folder

    def devices(self) -> list[str]:
        return ["iphone", "pixel", "samsung"]

    def shots(self) -> list[Shot]:
        if not (self.folder / "real" / "iphone").is_dir():
            raise IsptuneError(
                f"{self.folder}: holds no real/iphone folder, so it is not the MetaISP dataset"
            )
        return [shot for (kind, split), part in PARTS.items() for shot in self._shots(kind, split, part)]

    def _shots(self, kind: str, split: str, part: Part) -> list[Shot]:
        root = self.folder / kind
        raws = _frames(root / "iphone", "raw", split)
        if not raws:
            return []
        pictures = {name: _frames(root / name, "rgb", split) for name in self.devices()}
        described = [name for name in self.devices() if name == "iphone" or (root / "meta" / name).is_dir()]
        tables = {name: _metadata(root / "meta" / name, split) for name in described}
        shots = []
        for scene, paths in sorted(raws.items()):
            if scene not in tables["iphone"]:
                raise IsptuneError(f"{root / 'meta' / 'iphone'}: no {split} row describes {scene}")
            seen = {name: frames[scene] for name, frames in pictures.items() if scene in frames}
            if not seen:
                raise IsptuneError(f"{paths[0]}: unpaired: no device has a picture of {scene}")
            metadata = {name: table[scene] for name, table in tables.items() if scene in table}
            files = (*paths, *(path for group in seen.values() for path in group))
            name = f"{kind}/{split}/{scene}"
            shots.append(Shot(name, name, part, partial(_load_frame, paths, seen, metadata), files))
        return shots


def _load_patch(mosaic: Path, picture: Path) -> Views:
    capture = read_capture(mosaic, RawLayout(pattern="RGGB", black=63, white=1020))
    return Views(capture, {"canon": read_image(picture)})


class Zurich(Source):
    """Huawei P20 RAW patches with a Canon 5D Mark IV's pictures. Each patch is a frame of its own."""

    shorthand = "folder"

    folder: Folder
    limit: int | None = Field(None, ge=1)
    """The most patches to take from each side, evenly spaced."""

    def devices(self) -> list[str]:
        return ["canon"]

    def shots(self) -> list[Shot]:
        return [*self._shots("train"), *self._shots("test")]

    def _shots(self, part: Part) -> list[Shot]:
        mosaics, pictures = (_pictures(self.folder / part / name) for name in ("huawei_raw", "canon"))
        if not mosaics:
            raise IsptuneError(f"{self.folder / part / 'huawei_raw'}: no RAW patches here")
        if lone := sorted(mosaics.keys() ^ pictures.keys()):
            raise IsptuneError(
                f"{(mosaics | pictures)[lone[0]]}: unpaired: the other camera has no {lone[0]}"
            )
        stems = sorted(mosaics, key=lambda stem: (len(stem), stem))
        count = min(self.limit or len(stems), len(stems))
        pairs = {
            stem: (mosaics[stem], pictures[stem])
            for stem in (stems[n * len(stems) // count] for n in range(count))
        }
        return [
            Shot(f"{part}/{stem}", f"{part}/{stem}", part, partial(_load_patch, *files), files)
            for stem, files in pairs.items()
        ]
