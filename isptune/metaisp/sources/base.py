"""What MetaISP needs from a dataset."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from isptune.capture import Capture, Image, Mask
from isptune.config.base import Section

Part = Literal["monitor", "monitor-validation", "train", "test"]
"""The monitor parts serve pre-training. Only `evaluate` reads `test`."""


@dataclass(frozen=True, eq=False)
class Views:
    """One moment, as the source camera and the devices saw it."""

    capture: Capture
    pictures: Mapping[str, Image]
    """Each device's upright sRGB picture, at any size and from its own viewpoint."""
    gains: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """Each device's white balance for R, G and B, where it is known."""
    own: str | None = None
    """The device whose picture is the source camera's own, and lies on the mosaic's grid."""
    masks: Mapping[str, Mask] = field(default_factory=dict)
    """The usable pixels of those pictures that have others."""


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
