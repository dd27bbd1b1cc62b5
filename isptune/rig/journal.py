"""An append-only file of trials and their images, which survives a crash at any moment.

After the line `isptune-journal 1`, each record is: the lengths of its JSON and of its pixels, a CRC-32 of
those lengths and one of the body, the JSON, then the pixels. docs/formats.md has the details.
"""

import json
import math
import os
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from isptune.capture import Image
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, check_version

MAGIC, VERSION = b"isptune-journal ", 1
LENGTHS = struct.Struct("<IQ")
CHECKS = struct.Struct("<II")
HEADER = LENGTHS.size + CHECKS.size
SCALES = {"|u1": 255, "<u2": 65535, "<f4": 1}


@dataclass(frozen=True)
class Record:
    params: Params
    seconds: float = 0.0
    error: str | None = None
    samples: list[int] | None = None
    """Which of the journal's samples were rendered. None for all."""
    voids: int = 0
    """How many records before this one to disregard, because the rig itself was down."""
    images: list[tuple[str, list[int]]] = field(default_factory=list)
    """The stored type and shape of each."""


def _smallest(image: Image) -> Any:
    """The image in the smallest type that gives it back exactly."""
    for dtype in ("|u1", "<u2"):
        scale = np.float32(SCALES[dtype])
        probe = image.flat[:256]
        if np.array_equal(np.rint(probe * scale) / scale, probe):
            codes = np.rint(np.clip(image, 0, 1) * scale).astype(dtype)
            if np.array_equal(codes / scale, image):
                return np.ascontiguousarray(codes)
    return np.ascontiguousarray(image, "<f4")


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
                f"{self.path}: trial {len(self.records) + 1} is damaged; restore the file, or keep the "
                f"trials before it by truncating it to {self._end} bytes"
            )

    def _add(self, record: Record, place: int) -> None:
        if record.voids:
            del self.records[-record.voids :], self._places[-record.voids :]
        else:
            self.records.append(record)
            sizes = (np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape in record.images)
            self._places.append(list(accumulate(sizes, initial=place)))

    def append(self, record: Record, images: Sequence[Image] = ()) -> None:
        """Return once the record is on disk."""
        arrays = [_smallest(image) for image in images]
        record = replace(record, images=[(array.dtype.str, list(array.shape)) for array in arrays])
        text = json.dumps(vars(record)).encode()
        body = b"".join([text, *arrays])
        lengths = LENGTHS.pack(len(text), len(body) - len(text))
        header = lengths + CHECKS.pack(zlib.crc32(lengths), zlib.crc32(body))
        if not self._end:
            header = b"%s%d\n%s" % (MAGIC, VERSION, header)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self.path.open("ab") as file:
                file.truncate(self._end)
                file.writelines([header, body])
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise IsptuneError(
                f"{self.path}: {error.strerror}. Earlier trials are safe; run the same command to resume"
            ) from None
        self._add(record, self._end + len(header) + len(text))
        self._end += len(header) + len(body)

    def image(self, number: int, which: int) -> Image:
        """One image of one record."""
        dtype, shape = self.records[number].images[which]
        values = np.fromfile(self.path, dtype, math.prod(shape), offset=self._places[number][which])
        return (values / np.float32(SCALES[dtype])).reshape(shape)

    def images(self, number: int) -> list[Image]:
        return [self.image(number, which) for which in range(len(self.records[number].images))]
