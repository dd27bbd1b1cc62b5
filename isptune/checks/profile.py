"""What the checks have measured of one state of an ISP."""

import math
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from isptune.capture import AnySample
from isptune.checks.signature import Distance, Signature, spread
from isptune.config.parameter import Params
from isptune.isps.options import Output
from isptune.regions.cut import FRAMES, Cut
from isptune.regions.frames import Region
from isptune.rig.worker import NO_DELAY, Delay

VERSION = 3
TAKES_FOR_LIMITS, CAPTURES_FOR_A_GAIN = 4, 6
"""On a rig that varies: the takes of each picture under limits, and otherwise the least captures in all."""
Stored = Annotated[Signature, PlainValidator(np.asarray), PlainSerializer(np.ndarray.tolist)]


@dataclass(frozen=True)
class Reference:
    """A setting, and how the first call of the tuning samples looked at it."""

    params: Params
    captures: list[Stored]


@dataclass(frozen=True)
class Profile:
    state: str
    """The name of this state's renders."""
    isp: str
    """The digest of the ISP's options, code and files."""
    cut: Cut = FRAMES
    """The cheapest way to give it the `regions` that renders them as their frames do."""
    regions: list[Region] = field(default_factory=list)
    given: str = ""
    """The name of a store of samples that were cut elsewhere, and that take the place of the regions."""
    kept: list[int] | None = None
    """The positions of the samples that stand for all, once the first trials have shown that."""
    delay: Delay = NO_DELAY
    references: list[Reference] = field(default_factory=list)
    matched: list[Params] = field(default_factory=list)
    """Results at which the crops were seen to render as their frames do."""
    leads: list[Params] = field(default_factory=list)
    """The best setting on samples that proved misleading. The search on the next ones tries it first."""
    formats: str = ""
    """A digest of the targets, and of what the job states about formats, when those were last checked."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the verdict."""
    version: int = VERSION

    @property
    def noise(self) -> Distance:
        return spread(*(reference.captures for reference in self.references))

    @property
    def varies(self) -> bool:
        return bool(self.noise.any())

    def takes(self, pictures: int, has_limits: bool) -> int:
        """How often each of so many held-out pictures is captured at a setting."""
        if not (self.varies and pictures):
            return 1
        return TAKES_FOR_LIMITS if has_limits else min(math.ceil(CAPTURES_FOR_A_GAIN / pictures), 3)

    def finding(self, note: str, **output: tuple[int, int]) -> "Profile":
        """With a note, and with these measured keys of `isp.output`."""
        delay = self.delay._replace(found=self.delay.found | output)
        return replace(self, delay=delay, notes=[*dict.fromkeys([*self.notes, note])])

    def sized(self, sample: AnySample, stated: Output) -> AnySample:
        """A chart is measured on the pixels of the ISP's output, so it is told how many those are."""
        size = self.delay.found.get("size") or stated.size
        labels = sample.labels | {"output_size": list(size)} if size and "place" in sample.labels else None
        return replace(sample, labels=labels) if labels else sample


PROFILE = TypeAdapter(Profile)
