"""What the checks have found out about one state of an ISP."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from isptune.config.parameter import Params
from isptune.rig.signature import Distance, Signature, spread

VERSION = 2


class Delay(NamedTuple):
    """How long a new setting takes to show."""

    frames: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Reference:
    """A setting, and how the first call of the tuning samples looked at it."""

    params: Params
    captures: list[Signature]


@dataclass(frozen=True)
class Findings:
    state: str = ""
    """Part of every journal's name. It is empty in runs that were made before there were checks."""
    store: str = ""
    """The store within train.zarr that is tuned on, or nothing for train.zarr itself."""
    inputs: str = ""
    """That store's digest. It is empty until the ISP has been measured."""
    delay: Delay = field(default_factory=Delay)
    references: list[Reference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Sentences for the verdict."""
    confirmed: str = ""
    """A digest of the last result that was checked on whole frames."""
    formats: str = ""
    """A digest of the targets, and of what the job states about formats, when those were last checked."""
    samples: list[int] | None = None
    """Those of the store that stand for all, once the first trials have shown that."""
    to_beat: int = 0
    """The best of those trials on all the samples."""
    version: int = VERSION
    """That of the run's first findings, which tells how its regions were chosen."""

    @property
    def noise(self) -> Distance:
        return spread(*(reference.captures for reference in self.references))

    @property
    def varies(self) -> bool:
        return bool(self.noise.any())

    def data(self) -> dict[str, Any]:
        references = [
            {"params": r.params, "captures": np.array(r.captures).tolist()} for r in self.references
        ]
        return {**asdict(self), "references": references, "varies": self.varies}

    @classmethod
    def read(cls, data: dict[str, Any]) -> Self:
        references = [Reference(r["params"], list(np.array(r["captures"]))) for r in data["references"]]
        plain = {key: value for key, value in data.items() if key not in ("delay", "references", "varies")}
        return cls(**plain, delay=Delay(*data["delay"]), references=references)
