"""Samples on disk: one sharded zarr array of pixels, and an index in its attributes."""

import zlib
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from isptune.capture import Capture, Image, Placed, RawInfo, Sample, Window
from isptune.digest import digest, digest_capture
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

    def add(self, image: Any, raw: RawInfo | None = None) -> Entry | None:
        """Where it can, it stores the whole numbers that the image came from, which compress well."""
        if image is None:
            return None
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


def checksum(sample: Sample) -> list[int]:
    """Of the target and the mask."""
    return [zlib.crc32(np.ascontiguousarray(a).data) for a in (sample.target, sample.mask) if a is not None]


def _numbers(window: Window | None) -> list[int] | None:
    return None if window is None else [int(x) for x in window]


def _place(sample: Sample) -> Entry:
    if not isinstance(sample, Placed):
        return {}
    return {"item": sample.item, "origin": _numbers(sample.origin), "size": sample.frame}


def write_store(path: Path, samples: Iterable[Sample], summary: Entry | None = None) -> None:
    """Write samples as they come. `summary` is stored as it stands once they have all come."""
    with replacing(path) as partial:
        pixels = _Pixels(partial)
        captures: list[Entry] = []
        index = []
        last = None
        for sample in samples:
            if sample.capture is not last:
                last = sample.capture
                captures.append(
                    {
                        "image": pixels.add(last.image, last.raw),
                        "raw": last.raw and asdict(last.raw),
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
                    "window": _numbers(sample.window),
                    **{key: getattr(sample, key) for key in DESCRIBED},
                    **_place(sample),
                }
            )
        pixels.flush()
        content = {"captures": captures, "samples": index, "summary": summary, "recipe": None}
        pixels.array.update_attributes(
            {"format": FORMAT, "version": VERSION, **content, "digest": digest(*content.values())}
        )


class Store(Lazy[Sample]):
    """Reads samples on demand. Neighbours from one capture share its object."""

    def __init__(self, path: Path) -> None:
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
        self.captures: list[Entry] = attributes["captures"]
        self._last: tuple[int, Capture] | None = None
        self._chunks: tuple[int, Image] = 0, np.empty(0, np.float32)
        """The chunks that a small image was last read from, which its neighbours are likely to be in."""
        super().__init__(len(self.entries), self._sample)

    def _read(self, place: Entry) -> Image:
        if place["start"] is None:  # Only its shape was stored.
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

    def _capture(self, entry: Entry) -> Capture:
        if self._last is None or self._last[0] != entry["capture"]:
            stored = self.captures[entry["capture"]]
            fields: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in (stored["raw"] or {}).items()
            }
            image, raw = self._read(stored["image"]), RawInfo(**fields) if fields else None
            capture = Capture(image, raw, None, stored["scene"], stored.get("bits"))
            self._last = entry["capture"], capture
        return self._last[1]

    def _sample(self, position: int) -> Sample:
        entry = self.entries[position]
        sample = Sample(
            self._capture(entry),
            entry["target"] and self._read(entry["target"]),
            entry["mask"] and self._read(entry["mask"]) > 0,
            entry["window"] and Window(*entry["window"]),
            **{key: entry[key] for key in DESCRIBED},
        )
        if "size" not in entry:
            return sample
        origin = entry["origin"] and Window(*entry["origin"])
        return Placed(**vars(sample), item=tuple(entry["item"]), origin=origin, frame=tuple(entry["size"]))
