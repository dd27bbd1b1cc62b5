"""What MetaISP needs from a dataset."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from isptune.config.base import Section
from isptune.datasets.views import Views

Part = Literal["monitor", "monitor-validation", "train", "test"]
"""The monitor parts serve pre-training. Only `evaluate` reads `test`."""


@dataclass(frozen=True)
class Shot:
    """One moment, not yet read."""

    name: str
    scene: str
    part: Part
    load: Callable[[], Views]
    files: tuple[Path, ...] = ()


class Source(Section):
    """The options of one key under a model's `data:`, and the shots that they select."""

    @abstractmethod
    def devices(self) -> list[str]: ...

    @abstractmethod
    def shots(self) -> list[Shot]:
        """List the shots in a fixed order, without decoding pixels. A missing file is an error here."""

    @property
    def simulated(self) -> bool:
        return False
