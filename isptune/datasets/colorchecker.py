"""Captures of a ColorChecker, with its published colours as their target."""

from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from isptune.capture import Sample, Split
from isptune.config.base import File, Section
from isptune.datasets.base import Dataset, Item
from isptune.errors import IsptuneError
from isptune.io.rawfile import RawLayout, check_capture, read_capture


class Shot(Section):
    file: File
    corners: Annotated[list[tuple[float, float]], Field(min_length=4, max_length=4)]
    """The outer corners of the grid of patches, as [x, y] in any order."""
    raw: RawLayout | None = None
    """This shot's own values, such as its white balance, over those of all shots."""
    split: Split | None = None


class ColorChecker(Dataset):
    shorthand = "shots"

    shots: list[Shot] = Field(min_length=1)
    raw: RawLayout | None = None
    edition: Literal["after-2014", "before-2014"] = "after-2014"
    """X-Rite changed the pigments in November 2014. The date is printed on the chart's back."""
    whole_frames: bool = False
    """Give the ISP all of a capture, and not only the chart."""

    @classmethod
    def expand(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        """One shot needs no list."""
        shot = {key: data.pop(key) for key in ("file", "corners") if key in data and "shots" not in data}
        return data | {"shots": [shot]} if shot else data

    def items(self) -> list[Item]:
        items: dict[str, Item] = {}
        for shot in self.shots:
            if (name := shot.file.stem) in items:
                raise IsptuneError(f"{shot.file}: two shots have this name")
            check_capture(shot.file, self._layout(shot))
            items[name] = Item(name, name, partial(self._load, shot), (shot.file,), shot.split)
        return list(items.values())

    def _layout(self, shot: Shot) -> RawLayout | None:
        if self.raw and shot.raw:
            return self.raw.model_copy(update=shot.raw.model_dump(exclude_defaults=True))
        return self.raw or shot.raw

    def _load(self, shot: Shot) -> Sample:
        from isptune.chart.colorchecker import checker_sample

        capture = read_capture(shot.file, self._layout(shot))
        return checker_sample(
            capture, str(shot.file), np.array(shot.corners), self.edition, not self.whole_frames
        )
