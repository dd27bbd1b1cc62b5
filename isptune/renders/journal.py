"""An append-only file of settings and their images, which survives a crash at any moment.

After the line `isptune-journal 3`, each record is: the lengths of its JSON and of its pixels, a CRC-32 of
those lengths and one of the body, the JSON, then the pixels. docs/formats.md has the details.
"""

import json
import math
import os
import struct
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from isptune.capture import Image
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, check_version
from isptune.renders.compression import SCALES, compress, decompress

MAGIC, VERSION = b"isptune-journal ", 3
FIRST_LINE = b"%s%d\n" % (MAGIC, VERSION)
LENGTHS = struct.Struct("<IQ")
CHECKS = struct.Struct("<II")
HEADER = LENGTHS.size + CHECKS.size


@dataclass(frozen=True)
class Record:
    params: Params
    seconds: float = 0.0
    error: str | None = None
    samples: list[int] | None = None
    """Which of a known list of samples were rendered, if there are no `views`. None for all."""
    views: list[str] = field(default_factory=list)
    """What each image shows: see `isptune.renders.cache.view`."""
    take: str = ""
    """Tells captures of one setting apart."""
    voids: int = 0
    """How many records before this one to disregard, because the rig was down or had changed."""
    images: list[list[Any]] = field(default_factory=list)
    """The stored type and shape of each, then the lengths of its compressed frames. Version 1 had none."""


def _size(dtype: str, shape: list[int], *frames: int) -> int:
    return sum(frames) or np.dtype(dtype).itemsize * math.prod(shape)


class Journal:
    """Only one process may append at a time; `Run` holds the lock that ensures it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: list[Record] = []
        self._places: list[list[int]] = []
        """Where each image of each record starts."""
        self._end = 0
        if path.exists():
            self._scan()

    def _scan(self) -> None:
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            first = file.readline(64)
            if not first.endswith(b"\n") and size < 64:
                return
            version = first.removeprefix(MAGIC).strip()
            if not first.startswith(MAGIC) or not version.isdigit():
                raise IsptuneError(f"{self.path}: not a journal; move it away to start afresh")
            check_version(self.path, int(version), VERSION)
            self._end = file.tell()
            while len(header := file.read(HEADER)) == HEADER:
                text, pixels = LENGTHS.unpack_from(header)
                of_lengths, of_body = CHECKS.unpack_from(header, LENGTHS.size)
                sound = zlib.crc32(header[: LENGTHS.size]) == of_lengths
                body = file.read(text + pixels) if sound else b""
                if not sound or zlib.crc32(body) != of_body:
                    self._check_tail(file.read(), sound)
                    break
                self._add(Record(**json.loads(body[:text])), self._end + HEADER + text)
                self._end = file.tell()

    def _check_tail(self, rest: bytes, sound: bool) -> None:
        """A torn last write is dropped. Damage that later trials follow is not ours to cut away."""
        if rest if sound else b'{"params"' in rest[1:]:
            raise IsptuneError(
                f"{self.path}: record {len(self.records) + 1} is damaged; restore the file, or keep the "
                f"records before it by truncating it to {self._end} bytes"
            )

    def _add(self, record: Record, place: int) -> None:
        if record.voids:
            del self.records[-record.voids :], self._places[-record.voids :]
        else:
            self.records.append(record)
            sizes = (_size(*image) for image in record.images)
            self._places.append(list(accumulate(sizes, initial=place)))

    def append(self, record: Record, images: Sequence[Image] = ()) -> None:
        """Return once the record is on disk."""
        stored, frames = [], []
        for image in images:
            dtype, own = compress(image)
            stored.append([dtype, list(image.shape), *map(len, own)])
            frames += own
        record = replace(record, images=stored)
        text = json.dumps(vars(record), separators=(",", ":")).encode()
        body = b"".join([text, *frames])
        lengths = LENGTHS.pack(len(text), len(body) - len(text))
        header = lengths + CHECKS.pack(zlib.crc32(lengths), zlib.crc32(body))
        start = self._end or len(FIRST_LINE)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self.path.open("r+b" if self._end else "wb") as file:
                file.write(FIRST_LINE)  # A file of an earlier version is a valid one of this.
                file.seek(start)
                file.truncate()
                file.writelines([header, body])
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise IsptuneError(
                f"{self.path}: {error.strerror}. Earlier trials are safe; run the same command to resume"
            ) from None
        self._add(record, start + HEADER + len(text))
        self._end = start + HEADER + len(body)

    def void(self, count: int) -> None:
        """Disregard the last `count` records from now on."""
        if count > 0:
            self.append(Record({}, voids=count))

    def images(self, number: int, only: Iterable[int] | None = None) -> list[Image]:
        """One record's images, or `only` some of them."""
        stored, images = self.records[number].images, []
        with self.path.open("rb") as file:
            for which in range(len(stored)) if only is None else only:
                dtype, shape, *frames = stored[which]
                file.seek(self._places[number][which])
                if frames:
                    images.append(decompress(dtype, shape, [file.read(length) for length in frames]))
                else:
                    values = np.frombuffer(file.read(_size(dtype, shape)), dtype)
                    images.append((values / np.float32(SCALES[dtype])).reshape(shape))
        return images
