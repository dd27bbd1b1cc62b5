"""The sample captures, with targets that a built-in ISP rendered at a known setting."""

from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from isptune.capture import Capture, Sample
from isptune.config.base import Folder
from isptune.config.parameter import Params
from isptune.datasets.base import Item
from isptune.datasets.samples import Samples
from isptune.errors import IsptuneError, unknown
from isptune.io.folders import pictures_in
from isptune.io.rawfile import read_capture
from isptune.isps import BUILTIN
from isptune.registry import resolve
from isptune.space import Space


class Planted(Samples):
    """The `samples`, with a built-in ISP's own output at `setting` as targets, so the answer is known."""

    shorthand = None

    builtin: str
    setting: Params
    """The values that differ from the ISP's defaults."""
    folder: Folder | None = None
    """Your own photos, which are the inputs as they are, in place of the samples."""

    @classmethod
    def expand(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        return {"kind": "raw" if data.get("builtin") == "raw" else "srgb"} | data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.builtin not in BUILTIN:
            raise ValueError(unknown("built-in ISP", self.builtin, BUILTIN))
        return self

    def _setting(self) -> Params:
        isp = resolve(BUILTIN[self.builtin])
        return Space(isp.parameters, isp.constraints).check(self.setting, "data.planted.setting")

    def items(self) -> list[Item]:
        self._setting()
        if not self.folder:
            return super().items()
        if not (paths := pictures_in(self.folder)):
            raise IsptuneError(f"data.planted.folder: there are no pictures in {self.folder}")
        return [Item(path.name, path.stem, partial(self._photo, path), (path,)) for path in paths]

    def _planted(self, capture: Capture) -> Sample:
        return Sample(capture, resolve(BUILTIN[self.builtin])().render(capture, self._setting()))

    def _photo(self, path: Path) -> Sample:
        return self._planted(read_capture(path))

    def _load(self, name: str, iso: float) -> Sample:
        return self._planted(super()._load(name, iso).capture)
