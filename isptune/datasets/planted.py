"""The sample captures, with targets that a built-in ISP rendered at a known setting."""

from typing import Any, Self

from pydantic import model_validator

from isptune.capture import Sample
from isptune.config.parameter import Params
from isptune.datasets.base import Item
from isptune.datasets.samples import Samples
from isptune.errors import unknown
from isptune.isps import BUILTIN
from isptune.registry import resolve
from isptune.space import Space


class Planted(Samples):
    """The `samples`, with a built-in ISP's own output at `setting` as targets, so the answer is known."""

    shorthand = None

    builtin: str
    setting: Params
    """The values that differ from the ISP's defaults."""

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
        return super().items()

    def _load(self, name: str, iso: float) -> Sample:
        capture = super()._load(name, iso).capture
        return Sample(capture, resolve(BUILTIN[self.builtin])().render(capture, self._setting()))
