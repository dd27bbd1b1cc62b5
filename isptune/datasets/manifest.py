"""The user's own pairs, listed in a CSV file."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from isptune.bayer import orient
from isptune.capture import Capture, Sample, Split
from isptune.config.base import File, parse, typed_path
from isptune.datasets.base import SPLIT_WORDS, Dataset, Item
from isptune.datasets.groups import group_names
from isptune.errors import IsptuneError, about, unknown
from isptune.io.decoders import Stored
from isptune.io.images import image_size, read_image_and_opacity, read_mask, unorient
from isptune.io.rawfile import CAMERA_SUFFIXES, STORAGE, RawLayout, check_capture, is_raw_file, read_capture
from isptune.io.tables import Row, read_table

PAIR = ("input", "target")
COLUMNS = (*PAIR, "scene", "split", "iso", "mask")
RAW_NUMBERS = (
    "width",
    "height",
    "bits",
    "black",
    "white",
    "orientation",
    "iso",
    "exposure",
    "offset",
    "stride",
)
RAW_WORDS = ("pattern", "packing", "byte_order")
"""With `gain_r` and `gain_b`, the columns that describe one row's RAW file."""
MOSAIC_ONLY = (*RAW_WORDS, "black", "white", "gain_r", "gain_b")
"""A row that states one of these has a mosaic as its input."""
Listing = Callable[[Path], dict[str, list[Path]]]


@dataclass(frozen=True)
class Pair:
    row: Row
    input: Path | None
    target: Path | None
    mask: Path | None
    layout: RawLayout | None
    split: Split | None

    @cached_property
    def name(self) -> str:
        path, folder = self.input or self.target, self.row.path.parent
        assert path
        return (path.relative_to(folder) if path.is_relative_to(folder) else path).with_suffix("").as_posix()

    @cached_property
    def resolved(self) -> tuple[Path | None, Path | None]:
        return self.input and self.input.resolve(), self.target and self.target.resolve()

    @property
    def target_layout(self) -> RawLayout | None:
        """A RAW target is described as its input is, but a camera's file says itself how it is stored."""
        if not (self.layout and self.target and is_raw_file(self.target)):
            return None
        other_format = self.input and self.input.suffix != self.target.suffix
        if other_format and self.target.suffix.lower() in CAMERA_SUFFIXES:
            return RawLayout(**self.layout.model_dump(exclude=set(STORAGE)))
        return self.layout


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _listing(folder: Path) -> dict[str, list[Path]]:
    entries: dict[str, list[Path]] = {}
    for path in folder.iterdir() if folder.is_dir() else ():
        entries.setdefault(_folded(path.name), []).append(path)
    return entries


def _locate(row: Row, column: str, listing: Listing) -> Path | None:
    """The file that a cell names, read as Windows and macOS would: with either slash, in any case."""
    if not row[column]:
        return None
    named = row.path.parent / typed_path(row[column])
    if named.is_file():
        return named
    path = Path(named.anchor)
    for part in named.parts[1:]:
        matches = [path / part] if (path / part).exists() else listing(path).get(_folded(part), [])
        if len(matches) != 1:
            break
        path = matches[0]
    else:
        if path.is_file():
            return path
    raise IsptuneError(f"{row.where}: {column}: no such file: {named}")


def check_spelling(row: Row, columns: Sequence[str]) -> None:
    """A misspelt optional column would be ignored, which changes the result without a word."""
    absent = [name for name in columns if name not in row.header]
    for name in (name for name in row.header if name not in columns):
        swapped = [column for column in absent if sorted(column) == sorted(name)]
        if close := swapped or get_close_matches(name, absent, n=1, cutoff=0.8):
            raise IsptuneError(f"{row.path}: unknown column {name!r}; did you mean {close[0]!r}?")


def _check_header(rows: list[Row]) -> None:
    """Either of `input` and `target` may be left out, but not if a column of another name holds files."""
    first = rows[0]
    check_spelling(first, COLUMNS)
    absent = [name for name in PAIR if name not in first.header]
    for name in (name for name in first.header if absent and name not in COLUMNS):
        if os.path.isfile(first.path.parent / typed_path(first[name])):  # noqa: PTH113 - takes any text.
            raise IsptuneError(
                f"{first.path}: there is no `{absent[0]}` column; if {name!r} is meant, rename it"
            )
    if len(absent) == len(PAIR):
        raise IsptuneError(
            f"{first.path}: there is no `input` or `target` column, only: {', '.join(first.header)}"
        )


def _layout(row: Row, common: RawLayout | None) -> RawLayout | None:
    """The job's `raw:` section with one row's own values in it."""
    if common is None and not any(row[name] for name in MOSAIC_ONLY) and not is_raw_file(Path(row["input"])):
        return None
    stated: dict[str, Any] = common.model_dump() if common else {}
    stated |= {name: row.number(name) for name in RAW_NUMBERS if row[name]}
    stated |= {name: row[name] for name in RAW_WORDS if row[name]}
    if row["gain_r"] or row["gain_b"]:
        stated["gains"] = row.number("gain_r"), 1, row.number("gain_b")
    return parse(RawLayout, stated, row.where)


def _pair(row: Row, common: RawLayout | None, listing: Listing) -> Pair:
    for column in PAIR:
        if column in row.header and not row[column]:
            raise IsptuneError(f"{row.where}: unpaired: the row has no {column}")
    source, target, mask = (_locate(row, column, listing) for column in (*PAIR, "mask"))
    split = _folded(row["split"])
    if split and split not in SPLIT_WORDS:
        raise IsptuneError(f"{row.where}: {unknown('split', row['split'], ['train', 'test'])}")
    if row["iso"] and row.number("iso") <= 0:
        raise IsptuneError(f"{row.where}: iso: {row['iso']} is not above zero")
    pair = Pair(row, source, target, mask, _layout(row, common), SPLIT_WORDS.get(split))
    with about(row.where):
        if source:
            check_capture(source, pair.layout)
        if target:
            check_capture(target, pair.target_layout)
        if mask:
            image_size(mask)
    return pair


def _scenes(pairs: list[Pair]) -> list[str]:
    """Each pair's scene. Spellings that differ in case are one, and so are unnamed rows that share a file."""
    spellings: dict[str, str] = {}
    stated = [spellings.setdefault(_folded(pair.row["scene"]), pair.row["scene"]) for pair in pairs]
    groups = group_names([pair.name for pair in pairs], (pair.resolved for pair in pairs))
    named = {group: scene for group, scene in zip(groups, stated, strict=True) if scene}
    return [scene or named.get(group, group) for group, scene in zip(groups, stated, strict=True)]


def _splits(pairs: list[Pair], scenes: list[str]) -> list[Split | None]:
    """Each pair's side, which one row may state for its whole scene."""
    first: dict[str | Path, Pair] = {}
    for pair, scene in zip(pairs, scenes, strict=True):
        keys: list[str | Path] = [scene, *filter(None, pair.resolved)]
        for key in keys if pair.split else ():
            if (other := first.setdefault(key, pair)).split != pair.split:
                what = f"scene {key!r}" if isinstance(key, str) else f"file {key.name!r}"
                raise IsptuneError(
                    f"{pair.row.path}: the {what} is on both sides of the split: {other.split} on line"
                    f" {other.row.line} and {pair.split} on line {pair.row.line}"
                )
    return [first[scene].split if scene in first else None for scene in scenes]


def _load(pair: Pair) -> Sample:
    with about(pair.row.where):
        target = mask = None
        if pair.target and is_raw_file(pair.target):
            from isptune.isps.raw import develop

            clean = read_capture(pair.target, pair.target_layout)
            target = orient(develop(clean), clean.raw.orientation if clean.raw else 1)
        elif pair.target:
            target, mask = read_image_and_opacity(pair.target, None if pair.layout else pair.input)
        capture = Capture(np.empty((0, 0), np.float32))
        if pair.input:
            capture = read_capture(pair.input, pair.layout, None if target is None else target.shape)
        if pair.mask:
            drawn = read_mask(pair.mask)
            if target is not None and drawn.shape != target.shape[:2]:
                sizes = [f"{image.shape[1]}x{image.shape[0]}" for image in (drawn, target)]
                raise IsptuneError(f"{pair.mask}: the mask is {sizes[0]}, but its target is {sizes[1]}")
            mask = drawn if mask is None else drawn & mask
        if mask is not None and not mask.any():
            raise IsptuneError(f"{pair.mask or pair.target}: every pixel is masked or transparent")
    return Sample(capture, on_sensor_grid(target, capture), on_sensor_grid(mask, capture))


def on_sensor_grid(picture: Stored | None, capture: Capture) -> Stored | None:
    """Turn an upright picture to lie as the mosaic does, unless its shape shows that it already does."""
    if picture is None or capture.raw is None:
        return picture
    height, width = capture.image.shape
    if capture.raw.orientation >= 5 and (height - width) * (picture.shape[0] - picture.shape[1]) > 0:
        return picture
    return unorient(picture, capture.raw.orientation)


class Manifest(Dataset):
    """A CSV file with one row for each pair of an input and its target."""

    shorthand = "file"

    file: File
    raw: RawLayout | None = None

    def items(self) -> list[Item]:
        rows = read_table(self.file, COLUMNS)
        if not rows:
            raise IsptuneError(f"{self.file}: there are no rows under the header")
        _check_header(rows)
        listing = cache(_listing)
        pairs = [_pair(row, self.raw, listing) for row in rows]
        scenes = _scenes(pairs)
        others = sorted(set(rows[0].header) - {"", *COLUMNS} | {"iso"})
        uses: Counter[str] = Counter()
        items = []
        for pair, scene, split in zip(pairs, scenes, _splits(pairs, scenes), strict=True):
            uses[name := pair.name] += 1
            items.append(
                Item(
                    name=name if uses[name] == 1 else f"{name} ({uses[name]})",
                    scene=scene,
                    load=partial(_load, pair),
                    files=(self.file, *(path for path in (pair.input, pair.target, pair.mask) if path)),
                    split=split,
                    columns={key: pair.row.number(key) for key in others if pair.row.is_number(key)},
                    input=pair.resolved[0],
                    target=pair.resolved[1],
                )
            )
        return items
