"""Every render of one state of an ISP, found again by its setting, its view and its take."""

import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.digest import digest, digest_capture
from isptune.errors import TrialError
from isptune.renders.journal import Journal, Record
from isptune.rig.rig import Rendered

CONTEXT = 8
"""Pixels around a chart's regions that a trial keeps."""
Place = tuple[Journal, int, int]
"""A journal, a record in it, and an image of that."""


class Render(NamedTuple):
    params: Params
    images: Callable[[], list[Image]]


def _is_trimmed(sample: Sample) -> bool:
    return bool(sample.labels) and sample.mask is not None


def scored_part(image: Image, sample: Sample) -> Image:
    """Of a chart, which is rendered whole, only its regions. The rest is zero, and takes no room on disk."""
    if not _is_trimmed(sample):
        return image
    import cv2

    near = cv2.dilate(np.asarray(sample.mask, np.uint8), np.ones((2 * CONTEXT + 1,) * 2, np.uint8))
    return image * near.reshape(near.shape + (1,) * (image.ndim - 2))


def view(sample: Sample, told: object = None) -> str:
    """A name for all that a sample's render depends on but the ISP and its setting.

    That is the capture, what the ISP is `told` of it, and the part of the output that is kept. Of a target,
    only its size and whether it is grey count, so that a new target needs no new render.
    """
    capture, window = sample.capture, sample.window and [int(x) for x in sample.window]
    grey = sample.target is not None and sample.target.ndim == 2
    kept = _is_trimmed(sample) and zlib.crc32(np.ascontiguousarray(sample.mask).data)
    return digest(digest_capture(capture), capture.bits, told or None, window, sample.reduced, grey, kept)


def setting_key(params: Params) -> str:
    """The same for equal settings, such as those with `1` and `1.0`."""
    return repr(json.loads(json.dumps(params, sort_keys=True), parse_int=float))


def _views(record: Record) -> list[str]:
    """A journal of one fixed list of samples names them by their positions."""
    return record.views or [*map(str, record.samples or range(len(record.images)))]


class Cache:
    """Adds to the journal at `path`, and also finds what the `others` hold.

    There are several because two DVC stages cannot write one file.
    """

    def __init__(self, path: Path, others: Iterable[Path] = ()) -> None:
        self.journal = Journal(path)
        self._others = [Journal(other) for other in others]
        self._index()

    def _index(self) -> None:
        self._places: dict[tuple[str, str], dict[str, Place]] = {}
        for journal in (self.journal, *self._others):
            for number in range(len(journal.records)):
                self._note(journal, number)

    def _note(self, journal: Journal, number: int) -> None:
        record = journal.records[number]
        places = self._places.setdefault((setting_key(record.params), record.take), {})
        for which, name in enumerate(_views(record)):
            places.setdefault(name, (journal, number, which))

    def lacks(self, params: Params, views: Sequence[str], take: str = "") -> list[int]:
        """Which of the `views` are still to be rendered. None are if the setting has failed on one."""
        places = self._places.get((setting_key(params), take), {})
        found = [places[name] for name in views if name in places]
        failed = any(journal.records[number].error for journal, number, _ in found)
        return [] if failed else [n for n, name in enumerate(views) if name not in places]

    def get(self, params: Params, views: Sequence[str], take: str = "", pixels: bool = True) -> Rendered:
        """A render that it does not lack. Without `pixels`, only its time and any error."""
        places = self._places[setting_key(params), take]
        found = [places[name] for name in views if name in places]
        groups = groupby(found, lambda place: place[:2])
        calls = [(journal, number, [place[2] for place in group]) for (journal, number), group in groups]
        records = [(journal.records[number], len(which)) for journal, number, which in calls]
        seconds = sum(record.seconds * count / len(_views(record)) for record, count in records)
        if error := next((record.error for record, _ in records if record.error), None):
            return Rendered([], seconds, TrialError(error))
        images = (image for journal, number, which in calls for image in journal.images(number, which))
        return Rendered(list(images) if pixels else [], seconds)

    def add(self, params: Params, views: Sequence[str], take: str, rendered: Rendered) -> None:
        self.journal.append(
            Record(params, rendered.seconds, rendered.cause, views=[*views], take=take), rendered.images
        )
        self._note(self.journal, len(self) - 1)

    def _images(self, params: Params, views: Sequence[str], take: str) -> list[Image]:
        return self.get(params, views, take).images

    def renders(self, views: Sequence[str]) -> list[Render]:
        """Each setting and take that worked on all of these views, the earliest first."""
        records = (record for journal in (*self._others, self.journal) for record in journal.records)
        each = {(setting_key(record.params), record.take): (record.params, record.take) for record in records}
        return [
            Render(params, partial(self._images, params, views, take))
            for params, take in each.values()
            if not (self.lacks(params, views, take) or self.get(params, views, take, pixels=False).error)
        ]

    def __len__(self) -> int:
        """How many records its own journal has."""
        return len(self.journal.records)

    def void(self, count: int) -> None:
        """Disregard the last `count` of those, which a broken or changed rig made."""
        self.journal.void(count)
        self._index()
