"""The frames on one side of a job's split, and the regions that were chosen in them.

The `crop` stage stores this list. Frames that are the user's own files are only named in it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple
from weakref import WeakValueDictionary

from pydantic import TypeAdapter

from isptune.capture import Capture, ItemKey, Placed, Sample, Split, Window, cropped
from isptune.datasets.store import Store, checksum, write_store
from isptune.digest import digest, digest_capture
from isptune.errors import IsptuneError
from isptune.job.run import Run
from isptune.regions.examples import Examples, chart_regions

CROPS = "crops"


class Region(NamedTuple):
    item: ItemKey
    window: Window | None
    """None for the whole frame."""
    small: bool = False
    """Whether it is one of the many small crops, which suit metrics that compare pixels."""
    few_frames: bool = False
    """Whether it is for an ISP that needs whole frames, where each further frame costs a call."""


@dataclass(frozen=True)
class Frame:
    item: ItemKey
    scene: str
    columns: dict[str, float]
    size: tuple[int, ...]
    mean: float
    labels: list[str]
    """The kinds that it has."""
    has_target: bool
    input: str
    """A digest of all that its renders depend on."""
    target: str
    """One of its target and mask."""


@dataclass(frozen=True)
class Listing:
    frames: list[Frame]
    regions: list[Region]
    bits: int
    """The depth at which all of the job's inputs are written."""
    held_out: Literal["scenes", "images", "regions", "none"]
    simulated: bool
    notes: list[str]


LISTING = TypeAdapter(Listing)


def write_frames(path: Path, listing: Listing, copies: Iterable[Sample] = ()) -> None:
    """`copies` are all of the listed frames, or none."""
    write_store(path, copies, LISTING.dump_python(listing, mode="json"))


class Frames:
    """Reads one frame at a time."""

    def __init__(self, run: Run, side: Split, folder: Path | None = None) -> None:
        self.run, self.path = run, (folder or run.folder / CROPS) / f"{side}.zarr"
        self._copies, self.examples = Store(self.path), Examples(run)
        self.listing = LISTING.validate_python(self._copies.summary)
        self.by_item = {frame.item: frame for frame in self.listing.frames}
        self._last: tuple[ItemKey, Sample] | None = None
        self._in_use: WeakValueDictionary[ItemKey, Capture] = WeakValueDictionary()
        """So that the trials and the checks hold one copy of a frame between them."""

    @cached_property
    def digest(self) -> str:
        """Of all that a score depends on."""
        return digest(self._copies.summary, [entry["labels"] for entry in self._copies.entries])

    def _read(self, key: ItemKey) -> Sample:
        if self._copies and key in self.by_item:
            return self._copies[list(self.by_item).index(key)]
        item = next((item for item in self.examples.items if (item.name, item.split) == key), None)
        if item is None:
            raise IsptuneError(f"{key[0]}: it is no longer among the job's data; run the job again")
        sample, listed = self.examples.load(item), self.by_item.get(key)
        if listed and (listed.input, listed.target) != digests(self.run, sample):
            raise IsptuneError(f"{key[0]}: its files have changed; run the job again")
        return sample

    def load(self, key: ItemKey) -> Sample:
        if not (self._last and self._last[0] == key):
            self._last = None  # The next frame needs the memory.
            frame = self._read(key)
            capture = self._in_use.setdefault(key, replace(frame.capture, bits=self.listing.bits))
            self._last = key, replace(frame, capture=capture)
        return self._last[1]

    def samples(self, regions: Sequence[Region], margin: int | None = None) -> Iterator[Placed]:
        """Each region with a `margin` around it, or else with its whole frame."""
        for key, group in groupby(regions, lambda region: region.item):
            frame = self.load(key)
            windows = [region.window for region in group]
            charts = {one.window: one for one in chart_regions(frame)} if any(windows) else {}
            for window in windows:
                part = charts.get(window) or frame.region(window)
                if window:  # Views would keep the whole target in memory.
                    target, mask = (a if a is None else a.copy() for a in (part.target, part.mask))
                    part = replace(part, target=target, mask=mask)  # type: ignore[arg-type]
                placed = Placed(
                    **vars(part), item=key, origin=part.window, frame=frame.capture.image.shape[:2]
                )
                yield placed if margin is None else cropped(placed, margin)
            del frame, charts, part, placed

    def forget(self) -> None:
        """Free the last frame."""
        self._last = None


def digests(run: Run, frame: Sample) -> tuple[str, str]:
    """A `Frame`'s `input` and `target`."""
    shape = None if frame.target is None else frame.target.shape
    return digest(digest_capture(frame.capture), shape, run.told(frame)), digest(checksum(frame))
