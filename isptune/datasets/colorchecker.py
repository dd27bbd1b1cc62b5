"""Captures of a ColorChecker, with its published colours as their target."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from isptune.capture import Capture, Sample, Split
from isptune.color import linear_to_srgb
from isptune.config.base import LISTED, File, Section
from isptune.datasets.base import Item
from isptune.datasets.charts import named_columns
from isptune.datasets.printed import PrintedCharts, named
from isptune.errors import IsptuneError
from isptune.io.rawfile import RawLayout, check_capture, read_capture

if TYPE_CHECKING:
    from isptune.chart.survey import Found

CONTEXT = 32
"""Pixels around the chart that the ISP gets too."""


class Shot(Section):
    shorthand = "file"

    file: File
    corners: Annotated[list[tuple[float, float]], Field(min_length=4, max_length=4)] | None = None
    """The outer corners of the grid of patches, as [x, y] in any order. Without them the chart is found."""
    raw: RawLayout | None = None
    """This shot's own values, such as its white balance, over those of all shots."""
    split: Split | None = None


class ColorChecker(PrintedCharts):
    shorthand = "shots"

    shots: Annotated[list[Shot], LISTED] = Field(min_length=1)
    whole_frames: bool = False
    """Give the ISP all of a capture, and not only the chart."""

    @classmethod
    def expand(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        """One shot needs no list."""
        shot = {key: data.pop(key) for key in ("file", "corners") if key in data and "shots" not in data}
        return data | {"shots": [shot]} if shot else data

    def previews(self) -> list[Item]:
        items: dict[str, Item] = {}
        for shot in self.shots:
            if (name := shot.file.stem) in items:
                raise IsptuneError(f"{shot.file}: two shots have this name")
            check_capture(shot.file, self._layout(shot))
            load = partial(self._whole, shot)
            items[name] = Item(name, name, load, (shot.file,), shot.split, named_columns(shot.file))
        return list(items.values())

    def items(self) -> list[Item]:
        pairs = zip(self.previews(), self.shots, strict=True)
        return [replace(item, load=partial(self._load, shot)) for item, shot in pairs]

    def _layout(self, shot: Shot) -> RawLayout | None:
        if self.raw and shot.raw:
            return self.raw.model_copy(update=shot.raw.model_dump(exclude_defaults=True))
        return self.raw or shot.raw

    def _read(self, shot: Shot) -> tuple[Capture, "Found"]:
        """Several shots share one setting, so each gets its own exposure and white balance."""
        from isptune.chart.cards import card_of
        from isptune.chart.colorchecker import checker_between, find_checker
        from isptune.chart.control import controlled
        from isptune.chart.flats import flat_patches
        from isptune.chart.survey import Found
        from isptune.chart.view import View

        capture = read_capture(shot.file, self._layout(shot))
        view = View(capture)
        with named(shot.file):
            if not capture.raw and capture.image.ndim == 2:
                raise IsptuneError("is grey; if it is a mosaic, state its `raw: {pattern}`")
            checker = (
                checker_between(view, np.array(shot.corners))
                if shot.corners
                else find_checker(view, flat_patches(view))
            )
            if checker is None:
                raise IsptuneError(
                    "no whole ColorChecker was found in it; if there is one, give its `corners`"
                )
            checker.check()
        found = Found(checker.regions(card_of(self.edition)), checker)
        if len(self.shots) > 1 and not self.as_captured:
            capture = controlled(capture, found, balance=not (shot.raw and shot.raw.gains))
        return capture, found

    def _whole(self, shot: Shot) -> Sample:
        return Sample(self._read(shot)[0], None)

    def _load(self, shot: Shot) -> Sample:
        from isptune.chart.probes import real_probes
        from isptune.chart.regions import filled, moved
        from isptune.chart.windows import place

        whole, found = self._read(shot)
        capture, probes = self.with_probes(whole, found)
        regions = found.regions | {"probes": probes + real_probes(found.regions)}
        left = top = 0
        if not self.whole_frames:  # At even offsets, which keeps the Bayer pattern.
            assert found.checker
            points = np.concatenate([shot.corners or found.checker.extent, *(p["outline"] for p in probes)])
            left, top = (np.maximum(points.min(0) - CONTEXT, 0).astype(int) // 2 * 2).tolist()
            right, bottom = ((points.max(0) + CONTEXT).astype(int) // 2 * 2).tolist()
            capture = Capture(capture.image[top:bottom, left:right].copy(), capture.raw)
        regions = {kind: [moved(region, (left, top)) for region in each] for kind, each in regions.items()}
        size = capture.image.shape[:2]
        target, mask = np.zeros((*size, 3), np.float32), np.zeros(size, bool)
        for region in regions["probes"]:  # The patches are the last of them.
            area, inside = filled(region["outline"])
            target[area][inside], mask[area][inside] = (
                linear_to_srgb(np.clip(region["color"] or 0, 0, 1)),
                True,
            )
        return Sample(
            capture, target, mask, labels=regions | {"means_only": True, "place": place(whole, (left, top))}
        )
