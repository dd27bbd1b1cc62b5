"""One entry of `models:` in params.yaml."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, TypeAdapter, ValidationInfo, field_validator, model_validator

from isptune.config.alignment import AlignOptions
from isptune.config.base import LISTED, SWITCHED, File, Section, fold
from isptune.config.training import TrainingOptions
from isptune.isps.options import Word
from isptune.metaisp.sources import SOURCES
from isptune.metaisp.sources.base import Source
from isptune.registry import lookup


class NetworkOptions(Section):
    shorthand = "size"

    size: Literal["small", "paper"] = "small"
    attention: Literal["position", "channel"] = "position"
    scene: bool = True
    """Read the scene as a whole with a transformer. `false` is an ablation."""
    illuminant: bool = False
    """Estimate each device's white balance, in place of using the source's."""
    guide: bool = True
    """Correct a plain rendering, in place of making the picture from nothing as the paper does."""


class LossOptions(Section):
    l1: float = Field(1, ge=0)
    ssim: float = Field(0.1, ge=0)
    vgg: float = Field(0, ge=0)
    illuminant: float = Field(0.1, ge=0)
    net: Literal["vgg19", "vgg16"] = "vgg19"
    weights: File | None = None
    """torchvision's ImageNet weights of `net`. Without a file, they are downloaded."""

    @model_validator(mode="after")
    def _something(self) -> Self:
        if not (self.l1 or self.ssim or self.vgg):
            raise ValueError("give one of l1, ssim and vgg a weight above 0")
        return self


class Pretraining(TrainingOptions):
    epochs: int = Field(3, ge=1, le=100_000)
    steps: int | None = Field(100, ge=1)
    batch: int = Field(8, ge=1, le=65_536)
    rate: float = Field(1.5e-3, gt=0, le=1)
    schedule: Literal["cosine", "step", "linear", "constant"] = "linear"
    warmup: float = Field(0.05, ge=0, lt=1)
    clip: float | None = Field(1, gt=0)


class Finetuning(Pretraining):
    epochs: int = Field(6, ge=1, le=100_000)
    freeze_normalisation: bool = True
    """Keep the BatchNorm statistics of pre-training."""


class MetaIspOptions(Section):
    data: dict[str, SerializeAsAny[Source]] = Field({"simulated": {}}, validate_default=True)
    align: Annotated[AlignOptions | None, SWITCHED] = Field(default_factory=AlignOptions)
    """False trains on the pictures as they are. Held-out pictures are always aligned."""
    crop: int | None = Field(None, ge=32)
    """The side of the centre square that is cut into patches. By default, as much of the frame as fits."""
    patch: int = Field(64, ge=32, le=4096, multiple_of=16)
    thumbnail: int = Field(64, ge=32, le=1024, multiple_of=32)
    workers: int = Field(2, ge=1, le=256)
    """Shots that are aligned at a time."""
    devices: Annotated[list[Word], Field(min_length=1), LISTED] | None = None
    """The looks to learn. By default, all."""
    network: NetworkOptions = Field(default_factory=NetworkOptions)
    loss: LossOptions = Field(default_factory=LossOptions)
    pretrain: Annotated[Pretraining | None, SWITCHED] = Field(default_factory=Pretraining)
    finetune: Finetuning = Field(default_factory=Finetuning)
    seed: int = Field(0, ge=0)

    @field_validator("data", mode="before")
    @classmethod
    def _typed(cls, data: Any, info: ValidationInfo) -> dict[str, Source]:
        data = {data: {}} if isinstance(data, str) else data
        if not isinstance(data, dict) or len(data) != 1:
            raise ValueError(f"name exactly one source, out of: {', '.join(SOURCES)}")
        ((key, options),) = data.items()
        name = fold(key)
        kind = lookup(SOURCES, name, "source", (info.context or {}).get("folder", Path()), Source)
        return TypeAdapter(dict[str, kind]).validate_python({name: options}, context=info.context)  # type: ignore[valid-type]

    @field_validator("devices")
    @classmethod
    def _folded(cls, names: list[str] | None) -> list[str] | None:
        return names and list(dict.fromkeys(name.casefold() for name in names))

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.crop and self.crop < self.patch:
            raise ValueError(f"a patch of {self.patch} does not fit into a crop of {self.crop}")
        if self.loss.vgg and self.patch < 64:
            raise ValueError(f"the vgg loss needs a patch of at least 64, not {self.patch}")
        return self

    @property
    def source(self) -> Source:
        return next(iter(self.data.values()))
