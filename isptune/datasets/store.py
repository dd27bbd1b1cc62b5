"""Samples on disk: one sharded zarr array of pixels, and an index in its attributes."""

from collections.abc import Iterable
from dataclasses import asdict
from os.path import relpath
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from isptune.capture import Capture, Image, RawInfo, Sample, Window
from isptune.digest import digest, digest_capture
from isptune.errors import IsptuneError, check_version
from isptune.io.files import replacing
from isptune.lazy import Lazy

FORMAT, VERSION = "isptune-samples", 1
CHUNK = 1 << 17
SHARD = 1 << 23


class _Pixels:
    """Appends to a flat array in whole shards, which is both the fast and the safe way to write zarr."""

    def __init__(self, path: Path) -> None:
        self.array = zarr.create_array(
            path,
            shape=(0,),
            dtype="float32",
            chunks=(CHUNK,),
            shards=(SHARD,),
            compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
            config={"write_empty_chunks": True},  # So that a missing shard is always a fault.
        )
        self.size = 0
        self._waiting: list[Image] = [np.empty(0, np.float32)]

    def add(self, image: Any) -> dict[str, Any] | None:
        if image is None:
            return None
        self._waiting.append(np.asarray(image, np.float32).ravel())
        start, self.size = self.size, self.size + image.size
        if whole := (self.size - self.array.shape[0]) // SHARD * SHARD:
            self.flush(whole)
        return {"start": start, "shape": list(image.shape)}

    def flush(self, count: int | None = None) -> None:
        values = np.concatenate(self._waiting)
        self.array.append(values[:count])
        self._waiting = [values[len(values[:count]) :].copy()]


def write_store(path: Path, samples: Iterable[Sample], summary: dict[str, Any] | None = None) -> None:
    """Write samples as they come. `summary` is stored as it stands once they have all come."""
    with replacing(path) as partial:
        pixels = _Pixels(partial)
        captures: list[dict[str, Any]] = []
        index = []
        last = None
        for sample in samples:
            if sample.capture is not last:
                last = sample.capture
                captures.append(
                    {
                        "image": pixels.add(last.image),
                        "raw": last.raw and asdict(last.raw),
                        "path": last.path and relpath(last.path, path),
                        "scene": last.scene,
                        "bits": last.bits,
                        "digest": digest_capture(last),
                    }
                )
            index.append(
                {
                    "capture": len(captures) - 1,
                    "target": pixels.add(sample.target),
                    "mask": pixels.add(sample.mask),
                    "window": sample.window and [int(x) for x in sample.window],
                    **{key: getattr(sample, key) for key in ("name", "scene", "columns", "labels")},
                }
            )
        pixels.flush()
        pixels.array.update_attributes(
            {"format": FORMAT, "version": VERSION, "captures": captures, "samples": index, "summary": summary}
        )


class Store(Lazy[Sample]):
    """Reads samples on demand. Neighbours from one capture share its object."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not (path / "zarr.json").is_file():
            raise IsptuneError(f"{path}: no samples here; run or pull the stage that writes them")
        self._array = zarr.open_array(path, mode="r")
        attributes: dict[str, Any] = self._array.attrs.asdict()
        if attributes.get("format") != FORMAT or self._array.nchunks_initialized < self._array.nchunks:
            raise IsptuneError(f"{path}: the store is incomplete; run or pull the stage that writes it")
        check_version(path, attributes["version"], VERSION)
        self.entries: list[dict[str, Any]] = attributes["samples"]
        self.summary: dict[str, Any] = attributes["summary"] or {}
        self._captures = attributes["captures"]
        self._last: tuple[int, Capture] | None = None
        super().__init__(len(self.entries), self._sample)

    @property
    def inputs(self) -> str:
        """A digest of all that the renders depend on. Of a target, that is only whether it is grey."""
        rows = []
        for entry in self.entries:
            capture, target = self._captures[entry["capture"]], entry["target"]
            channels = target and target["shape"][2:]
            rows.append((capture["digest"], capture.get("bits"), entry["window"], channels))
        return digest(rows)

    def pixels(self, position: int) -> int:
        """The size of a sample's capture."""
        height, width = self._captures[self.entries[position]["capture"]]["image"]["shape"][:2]
        return height * width

    def _read(self, place: dict[str, Any]) -> Image:
        values = self._array[place["start"] : place["start"] + int(np.prod(place["shape"]))]
        return np.asarray(values).reshape(place["shape"])

    def _capture(self, number: int) -> Capture:
        if self._last is None or self._last[0] != number:
            entry = self._captures[number]
            fields: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in (entry["raw"] or {}).items()
            }
            path = entry["path"] and (self.path / entry["path"]).resolve()
            raw = RawInfo(**fields) if fields else None
            image = self._read(entry["image"])
            self._last = number, Capture(image, raw, path, entry["scene"], entry.get("bits"))
        return self._last[1]

    def _sample(self, position: int) -> Sample:
        entry = self.entries[position]
        return Sample(
            self._capture(entry["capture"]),
            entry["target"] and self._read(entry["target"]),
            entry["mask"] and self._read(entry["mask"]) > 0,
            entry["window"] and Window(*entry["window"]),
            **{key: entry[key] for key in ("name", "scene", "columns", "labels")},
        )
