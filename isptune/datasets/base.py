"""What the tuner needs from a dataset."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from isptune.capture import Capture, Sample, Split
from isptune.config.base import Section

SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "tune", "tuning"), "train"),
    **dict.fromkeys(("test", "testing", "val", "valid", "validation", "held-out", "holdout"), "test"),
}


@dataclass(frozen=True)
class Item:
    """One full-size example, not yet read."""

    name: str
    scene: str
    load: Callable[[], Sample]
    """Reads its capture, target, mask and labels. The caller fills in name, scene and columns."""
    files: tuple[Path, ...] = ()
    """Every file that `load` reads, so that a change to one is noticed."""
    split: Split | None = None
    columns: dict[str, float] = field(default_factory=dict)
    input: Path | None = None
    target: Path | None = None
    """The two files, resolved, in a dataset where other items may have the same ones."""
    clean: Callable[[], Capture] | None = None
    """Reads the capture whose render at the ISP's defaults is the target, in a `rendered` dataset."""


class Dataset(Section):
    """The options of one key under `data:`, and the examples that they select."""

    registered: ClassVar[bool] = False
    """Whether targets lie on their inputs' grid by construction, so that there is nothing to check."""
    unaligned: ClassVar[bool] = False
    """Whether targets never lie on their inputs' grid, so that `data.align` is on by default."""
    rendered: ClassVar[bool] = False
    """Whether the `align` step makes the targets by calling the ISP on each item's `clean`."""

    @abstractmethod
    def items(self) -> list[Item]:
        """List the examples in a fixed order, without decoding pixels. A missing file is an error here."""

    @property
    def held_out(self) -> Literal["regions"] | None:
        """What the test side has that the training side lacks, where the dataset splits each image itself."""
        return None

    def objective(self, gradient: bool) -> str | None:
        """The metric to tune for where a job names none, if not the usual one. It may need a `gradient`."""
        return None

    def scorers(self, objective: Collection[str], stated: Mapping[str, Any]) -> dict[str, Any]:
        """The `metrics:` that a job gets unless it has `stated` them: {metric: options}."""
        return {}

    def for_metrics(self, metrics: Collection[str]) -> Self:
        """This dataset, with anything more that these metrics need of it."""
        return self

    def previews(self) -> list[Item]:
        """Whole captures to check for side effects, where the job names no `previews` of its own."""
        return []

    @property
    def simulated(self) -> bool:
        """Whether the captures come from a sensor model, which every report then says."""
        return False
