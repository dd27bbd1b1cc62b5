"""Samples on disk: one sharded zarr array of pixels, and an index in its attributes.

A store of the user's own files may leave out the pixels, which are then cut from those files again.
"""

import os
import zlib
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import asdict, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from isptune.capture import Capture, Image, RawInfo, Sample, Window
from isptune.config.base import typed_path
from isptune.datasets.frames import Frames, Recipe
from isptune.datasets.regions import Placed
from isptune.digest import digest, digest_capture, digest_file
from isptune.errors import IsptuneError, check_version
from isptune.io.encoding import exact_codes
from isptune.io.files import replacing
from isptune.lazy import Lazy

FORMAT, VERSION = "isptune-samples", 2
CHUNK = 1 << 17
SHARD = 1 << 23
DESCRIBED = ("name", "scene", "columns", "labels")
Entry = dict[str, Any]


class DamagedStore(IsptuneError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path}: the store is damaged or incomplete; run or pull the stage that writes it")


class _Pixels:
    """Appends to a flat array in whole shards, which is both the fast and the safe way to write zarr."""

    def __init__(self, path: Path) -> None:
        self.array = zarr.create_array(
            path,
            shape=(0,),
            dtype="float32",
            chunks=(CHUNK,),
            shards=(SHARD,),
            compressors=[BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"), Crc32cCodec()],
            config={"write_empty_chunks": True},  # So that a missing shard is always a fault.
        )
        self.size = 0
        self._waiting: list[Image] = [np.empty(0, np.float32)]

    def add(self, image: Any, keep: bool, raw: RawInfo | None = None) -> Entry | None:
        """Where it can, it stores the whole numbers that the image came from, which compress well."""
        if image is None or not keep:
            return None if image is None else {"start": None, "shape": list(image.shape)}
        values = np.asarray(image, np.float32)
        tried = ((exact_codes(values, white), white) for white in ([raw.white] if raw else [255, 65535]))
        values, white = next(((codes, white) for codes, white in tried if codes is not None), (values, 1))
        self._waiting.append(values.ravel())
        start, self.size = self.size, self.size + image.size
        if whole := (self.size - self.array.shape[0]) // SHARD * SHARD:
            self.flush(whole)
        return {"start": start, "shape": list(image.shape), "white": white}

    def flush(self, count: int | None = None) -> None:
        values = np.concatenate(self._waiting)
        self.array.append(values[:count])
        self._waiting = [values[len(values[:count]) :].copy()]


def _relative(file: Path, store: Path) -> str:
    """With forward slashes, so that every system reads it. Windows has no such path to another drive."""
    try:
        return Path(os.path.relpath(file, store)).as_posix()
    except ValueError:
        return file.absolute().as_posix()


def _checksum(sample: Sample) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(a).data) for a in (sample.target, sample.mask) if a is not None]


def _place(sample: Sample) -> Entry:
    """Where a sample is from. `frame` is its capture's top and left in the frame, and the frame's size."""
    if not isinstance(sample, Placed):
        return {}
    corner = np.subtract((sample.origin or (0, 0))[:2], (sample.window or (0, 0))[:2]).tolist()
    whole = not any(corner) and sample.capture.image.shape[:2] == sample.frame
    origin = sample.origin and [int(x) for x in sample.origin]
    return {"item": sample.item, "origin": origin, "frame": None if whole else [*corner, *sample.frame]}


def write_store(
    path: Path,
    samples: Iterable[Sample],
    summary: Entry | None = None,
    recipe: Recipe | None = None,
    targets: bool = True,
) -> None:
    """Write samples as they come. `summary` is stored as it stands once they have all come.

    With the `recipe` that cut them from a job's frames, the captures are not kept, nor need `targets` be.
    """
    with replacing(path) as partial:
        pixels = _Pixels(partial)
        captures: list[Entry] = []
        index = []
        last = None
        for sample in samples:
            if sample.capture is not last:
                last = sample.capture
                file = None if recipe else last.path
                captures.append(
                    {
                        "image": pixels.add(last.image, not recipe, last.raw),
                        "raw": last.raw and asdict(last.raw),
                        "path": file and _relative(file, path),
                        "file": file and digest_file(file),
                        "scene": last.scene,
                        "bits": last.bits,
                        "mean": float(last.image[::3, ::3].mean()) if last.image.size else 0,
                        "digest": digest_capture(last),
                    }
                )
            index.append(
                {
                    "capture": len(captures) - 1,
                    "target": pixels.add(sample.target, targets or not recipe),
                    "mask": pixels.add(sample.mask, targets or not recipe),
                    "checksum": _checksum(sample),
                    "window": sample.window and [int(x) for x in sample.window],
                    **{key: getattr(sample, key) for key in DESCRIBED},
                    **_place(sample),
                }
            )
        pixels.flush()
        content = {"captures": captures, "samples": index, "summary": summary, "recipe": recipe}
        pixels.array.update_attributes(
            {"format": FORMAT, "version": VERSION, **content, "digest": digest(*content.values())}
        )


class Store(Lazy[Sample]):
    """Reads samples on demand. Neighbours from one capture share its object."""

    def __init__(
        self,
        path: Path,
        frames: Callable[[], Frames] | None = None,
        told: Callable[[str], bool] = lambda _: False,
    ) -> None:
        """`frames` gives the job's data, and `told` says whether the ISP is told a column."""
        self.path = path
        if not path.is_dir():
            raise IsptuneError(f"{path}: no samples here; run or pull the stage that writes them")
        try:
            self._array = zarr.open_array(path, mode="r")
            attributes: Entry = self._array.attrs.asdict()
            version = attributes["version"]
            content = [attributes.get(key) for key in ("captures", "samples", "summary", "recipe")]
        except (ValueError, KeyError, TypeError, OSError):
            raise DamagedStore(path) from None
        check_version(path, version, VERSION)
        complete = (
            attributes.get("format") == FORMAT and self._array.nchunks_initialized >= self._array.nchunks
        )
        if not complete or (version > 1 and attributes.get("digest") != digest(*content)):
            raise DamagedStore(path)
        self.entries: list[Entry] = attributes["samples"]
        self.summary: Entry = attributes["summary"] or {}
        self._captures = attributes["captures"]
        self._recipe = Recipe(*attributes["recipe"]) if attributes.get("recipe") else None
        self._frames, self._told = frames, told
        self.calls: list[list[int]] = [[] for _ in self._captures]
        """The positions of each capture's samples."""
        for position, entry in enumerate(self.entries):
            self.calls[entry["capture"]].append(position)
        self._last: tuple[int, Capture] | None = None
        self._chunks: tuple[int, Image] = 0, np.empty(0, np.float32)
        """The chunks that a small image was last read from, which its neighbours are likely to be in."""
        self._remade: dict[int, Sample] = {}
        super().__init__(len(self.entries), self._from_files if self._recipe and frames else self._sample)

    @property
    def inputs(self) -> str:
        """A digest of all that the renders depend on. Of a target, that is its size and if it is grey."""
        rows = []
        for entry in self.entries:
            capture, target = self._captures[entry["capture"]], entry["target"]
            row = [capture["digest"], capture.get("bits"), entry["window"], target and target["shape"][2:]]
            if target and target["shape"][:2] != (entry["window"] or [0, 0, *capture["image"]["shape"]])[2:4]:
                row.append(target["shape"])
            rows.append(row + [item for item in entry["columns"].items() if self._told(item[0])])
        return digest(rows)

    @property
    def first_call(self) -> list[Sample]:
        return self[: len(self.calls[0])]

    def only(self, positions: list[int] | None) -> "Store":
        """Some of the samples, in their order. None for all."""
        if positions is None:
            return self
        part = copy(self)
        part.entries = [self.entries[position] for position in positions]
        calls = groupby(range(len(positions)), lambda number: part.entries[number]["capture"])
        part.calls = [list(call) for _, call in calls]
        Lazy.__init__(part, len(positions), lambda number: self[positions[number]])
        return part

    def pixels(self, position: int) -> int:
        """The size of a sample's capture."""
        height, width = self._captures[self.entries[position]["capture"]]["image"]["shape"][:2]
        return height * width

    def mean(self, position: int) -> float:
        """The brightness of a sample's capture."""
        return self._captures[self.entries[position]["capture"]]["mean"]

    def _read(self, place: Entry) -> Image:
        if (
            place["start"] is None
        ):  # Without its job, only the shape of a capture that is referred to is known.
            return np.broadcast_to(np.float32(0), place["shape"])
        start, end = place["start"], place["start"] + int(np.prod(place["shape"]))
        first, values = self._chunks
        if not first <= start <= end <= first + len(values):
            first = start // CHUNK * CHUNK
            try:
                values = np.asarray(self._array[first : -(-end // CHUNK) * CHUNK])
            except (ValueError, RuntimeError, OSError):
                raise DamagedStore(self.path) from None
            if len(values) <= 2 * CHUNK:
                self._chunks = first, values
        return values[start - first : end - first].reshape(place["shape"]) / np.float32(place.get("white", 1))

    def _file(self, stored: Entry, entry: Entry) -> Path | None:
        path = stored["path"] and (self.path / typed_path(stored["path"])).resolve()
        if stored.get("file") and "item" in entry and self._frames and self._frames().as_files:
            return self._frames().file(tuple(entry["item"]), path, stored["file"])
        return path

    def _capture(self, entry: Entry) -> Capture:
        if self._last is None or self._last[0] != entry["capture"]:
            stored = self._captures[entry["capture"]]
            fields: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in (stored["raw"] or {}).items()
            }
            image, raw = self._read(stored["image"]), RawInfo(**fields) if fields else None
            capture = Capture(image, raw, self._file(stored, entry), stored["scene"], stored.get("bits"))
            self._last = entry["capture"], capture
        return self._last[1]

    def _sample(self, position: int) -> Sample:
        entry = self.entries[position]
        return Sample(
            self._capture(entry),
            entry["target"] and self._read(entry["target"]),
            entry["mask"] and self._read(entry["mask"]) > 0,
            entry["window"] and Window(*entry["window"]),
            **{key: entry[key] for key in DESCRIBED},
        )

    def _remake(self, number: int) -> dict[int, Sample]:
        assert self._frames and self._recipe
        entries = [self.entries[position] for position in self.calls[number]]
        regions = [(tuple(e["item"]), e["origin"] and Window(*e["origin"])) for e in entries]
        samples = self._frames().remake(regions, self._recipe)
        same = digest_capture(samples[0].capture) == self._captures[number]["digest"]
        for sample, entry in zip(samples, entries, strict=True):
            if not same or _checksum(sample) != entry["checksum"]:
                raise IsptuneError(f"{entry['name']}: its files have changed; run the job again")
        return {
            position: replace(sample, **{key: entry[key] for key in DESCRIBED})
            for position, sample, entry in zip(self.calls[number], samples, entries, strict=True)
        }

    def _from_files(self, position: int) -> Sample:
        if position not in self._remade:
            self._remade = {}  # The last frame's memory is needed for the next.
            self._remade = self._remake(self.entries[position]["capture"])
        return self._remade[position]
