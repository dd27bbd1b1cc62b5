"""Reading a job's examples and cutting their regions: when a store is written, and when it refers to them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from isptune.capture import Capture, Image, Sample, Split, Window, padded
from isptune.datasets.base import Item
from isptune.datasets.regions import Placed, cropped
from isptune.datasets.sheets import in_place, sheet
from isptune.digest import digest_file
from isptune.errors import IsptuneError
from isptune.io.encoding import Encoding


class Recipe(NamedTuple):
    """How a store's captures were made from the frames."""

    bits: int
    margin: int | None = None
    """The context around each region. None for its whole frame."""
    sheet: int | None = None
    """The least side of a sheet, if the regions are packed."""
    in_place: bool = False
    """Whether the sheet is as large as a frame, with each region where it is in its own."""


def label(item: Item) -> str:
    files = [*filter(None, (item.input, item.target))] or item.files[:2]
    return " and ".join(map(str, files)) or item.name


def trimmed(sample: Sample) -> int:
    """How many pixels of the input the target lacks on each side, if that is the same on all four."""
    if sample.target is None:
        return 0
    rows, columns = np.subtract(sample.capture.image.shape[:2], sample.target.shape[:2]).tolist()
    return rows // 2 if rows == columns > 0 and rows % 2 == 0 else 0


def chart_regions(frame: Sample) -> list[Sample]:
    """The regions that were found in a shot of printed charts. A flat field is measured whole."""
    if "shot" not in frame.labels or "field" in frame.labels:
        return []
    from isptune.chart.windows import chart_windows

    return list(chart_windows(frame))


def _decoded(image: Image, stated: Encoding, item: Item, key: str) -> Image:
    if stated.bits and image.max(initial=0) * 65535 >= 2**stated.bits:
        raise IsptuneError(f"{label(item)}: data.{key}.bits: it holds values that need over {stated.bits}")
    return stated.decode(stated.turned(image))


@dataclass
class Frames:
    items: Callable[[], list[Item]]
    border: int
    inputs: Encoding
    targets: Encoding
    as_files: bool
    """Whether the ISP is given the input files themselves."""
    _last: tuple[Item, Sample] | None = None
    _in_use: WeakValueDictionary[object, Capture] = field(default_factory=WeakValueDictionary)
    """So that the trials and the checks hold one copy of a frame between them."""

    def forget(self) -> None:
        """Free the last frame, which is kept because its crops are often asked for one by one."""
        self._last = None

    def load(self, item: Item) -> Sample:
        if not (self._last and self._last[0] is item):
            self.forget()
            self._last = item, self._read(item)
        return self._last[1]

    def _read(self, item: Item) -> Sample:
        """An example with its name, and with its input and target of one size where that is known.

        A live camera's frame size is its target's. A target that lacks the ISP's `border` is padded, as the
        ISP's output is.
        """
        sample = replace(item.load(), name=item.name, scene=item.scene, columns=item.columns)
        capture = sample.capture
        if sample.target is not None:
            decoded = _decoded(sample.target, self.targets, item, "targets")
            trusted = None if sample.mask is None else self.targets.turned(sample.mask)
            sample = replace(sample, target=decoded, mask=trusted)
            if not capture.image.size:
                nothing = np.empty((*decoded.shape[:2], 0), np.float32)
                return replace(sample, capture=Capture(nothing, scene=item.scene))
        if not capture.raw:
            image = _decoded(capture.image, self.inputs, item, "inputs")
            sample = replace(sample, capture=replace(capture, image=image))
        if self.border and trimmed(sample) == self.border:
            target, mask = (a if a is None else padded(a, self.border) for a in (sample.target, sample.mask))
            return replace(sample, target=target, mask=mask)
        return sample

    def cut(self, regions: Iterable[tuple[Item, Window | None]], recipe: Recipe) -> Iterator[Placed]:
        """Each region with the recipe's margin, not yet packed. One frame is in memory at a time."""
        for _, group in groupby(regions, lambda region: id(region[0])):
            items, windows = zip(*group, strict=True)
            frame = self.load(items[0])
            key, capture = (
                (items[0].name, items[0].split, recipe.bits),
                replace(frame.capture, bits=recipe.bits),
            )
            frame = replace(frame, capture=self._in_use.setdefault(key, capture))
            found = {region.window: region for region in chart_regions(frame)}
            for window in windows:
                region = found.get(window) or frame.region(window)
                if window:  # Views would keep the whole target in memory.
                    target, mask = (a if a is None else a.copy() for a in (region.target, region.mask))
                    region = replace(region, target=target, mask=mask)  # type: ignore[arg-type]
                place = {"origin": region.window, "frame": frame.capture.image.shape[:2]}
                placed = Placed(**vars(region), **place, item=(items[0].name, items[0].split))  # type: ignore[arg-type]
                yield placed if recipe.margin is None else cropped(placed, recipe.margin)
            del frame, capture, found, region, placed

    @cached_property
    def _items(self) -> dict[tuple[str, Split | None], Item]:
        return {(item.name, item.split): item for item in self.items()}

    def _item(self, name: str, split: Split | None) -> Item:
        if (name, split) not in self._items:
            raise IsptuneError(f"{name}: it is no longer among the job's data; run the job again")
        return self._items[name, split]

    def remake(
        self, regions: list[tuple[tuple[str, Split | None], Window | None]], recipe: Recipe
    ) -> list[Placed]:
        """The samples of one stored capture."""
        crops = list(self.cut([(self._item(*item), window) for item, window in regions], recipe))
        if recipe.margin is None or recipe.sheet is not None:
            self.forget()
        if recipe.sheet is None:
            return crops
        margin = recipe.margin or 0
        return in_place(crops) if recipe.in_place else sheet(crops, margin, recipe.sheet)

    def file(self, item: tuple[str, Split | None], last_seen: Path, digest: str) -> Path:
        """The input file with this digest: where it was, or where the job now has it."""
        if digest_file(last_seen) == digest:
            return last_seen
        for path in self._item(*item).files:
            if digest_file(path) == digest:
                return path
        raise IsptuneError(f"{item[0]}: its input file has changed; run the job again")
