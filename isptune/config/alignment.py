"""Options of the alignment of one camera's picture onto another's."""

from typing import Literal, Self

from pydantic import Field, model_validator

from isptune.config.base import File, Section


class AlignOptions(Section):
    shorthand = "flow"

    flow: Literal["variational", "raft", "none"] = "variational"
    """The dense step after the homography. `none` suits a flat scene or a camera that only turned."""
    weights: File | None = None
    """A checkpoint of torchvision's large RAFT. Without one, torchvision downloads its own."""
    megapixels: float = Field(0.8, ge=0.01, le=16)
    """The size at which matches are searched. A larger overlap is then refined at up to four times this."""
    min_kept: float = Field(0.3, ge=0, le=1)
    """A pair is refused unless this share of the overlap can be trusted."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.weights and self.flow != "raft":
            raise ValueError("weights are RAFT's; add `flow: raft`")
        return self
