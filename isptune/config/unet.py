"""The `unet:` section of a job: the proxy of Tseng and others (2019)."""

from typing import Literal, Self

from pydantic import Field, model_validator

from isptune.config.parameter import Parameter
from isptune.config.training import TrainingOptions


class UnetOptions(TrainingOptions):
    """The defaults are a small network that trains on a CPU. The `paper-*` examples have the full size."""

    sampling: Literal["auto", "focused", "uniform"] = "auto"
    """`focused` first finds ranges in which renders are usable pictures. `uniform` is the paper's."""
    ranges: dict[str, Parameter] = {}
    """Narrower parameters for uniformly random settings."""
    extrapolate: bool = False
    """Let stage 2 search the ISP's whole ranges, and not only where the network was trained."""
    crops_per_render: int | None = Field(None, ge=1)
    """Tuning crops that each random setting is rendered on. By default, all."""

    width: int = Field(16, ge=1, le=256)
    """Channels of the first level. Each further level doubles them."""
    levels: int = Field(3, ge=1, le=7)
    pack: bool = True
    """Work on 2x2 cells of any image, as on a mosaic's: twice the reach for a quarter of the work."""
    skip: bool = True
    """Predict the change from each pixel's trend where ranges were found, or else from the input."""
    modulate: bool = True
    """Let the setting scale each level's features, as well as shift them as the paper's planes do."""

    patch: int = Field(32, ge=8, le=1024, multiple_of=2)
    """The side of the random part of a crop that one training example shows."""
    loss: Literal["l1", "mse"] = "mse"
    validation_share: float = Field(0.1, ge=0, lt=1)
    """The share of the random settings that is never trained on."""
    epochs: int = Field(10, ge=1, le=100_000)
    steps: int | None = Field(200, ge=1)
    rate: float = Field(8e-3, gt=0, le=1)
    warmup: float = Field(0.05, ge=0, lt=1)
    clip: float | None = Field(1, gt=0)

    starts: int | None = Field(None, ge=1, le=1000)
    """Descents in stage 2, from the best of 16 times as many random settings. By default 4, or one
    from the centre where ranges were found or the loss needs whole frames."""
    descent_steps: int | None = Field(None, ge=1)
    """By default 200, or as many as see every crop once; 60 where the loss needs whole frames."""
    descent_rate: float = Field(0.05, gt=0, le=1)
    """Adam's rate, on parameters scaled to [0, 1]."""
    descent_batch: int = Field(4, ge=1)
    """Crops in one step of a descent."""

    @model_validator(mode="after")
    def _one_source_of_ranges(self) -> Self:
        if self.sampling == "focused" and self.ranges:
            raise ValueError("`sampling: focused` finds its own ranges; leave it out, or `ranges`")
        return self
