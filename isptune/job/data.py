"""The `data:` section of a job."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, SerializeAsAny, TypeAdapter, ValidationInfo, field_validator

from isptune.config.alignment import AlignOptions
from isptune.config.base import SWITCHED, Location, Section
from isptune.datasets import DATASETS
from isptune.datasets.base import Dataset
from isptune.errors import unknown
from isptune.io.encoding import Encoding
from isptune.registry import lookup, resolve


class Look(Section):
    """A trained MetaISP whose rendering of each input is the target."""

    model: Location
    """It need not exist until the `align` step, since the pipeline may train it first."""
    name: str


class DataOptions(Section):
    """One dataset, and how it is split and cropped."""

    source: dict[str, SerializeAsAny[Dataset]]
    crop: int | None = Field(None, ge=8)
    """The side of a tuning crop. Stating this or `crops` gives large crops in place of small ones."""
    crops: int | None = Field(None, ge=1, le=1_000_000)
    frames: int | None = Field(None, ge=1)
    """The most images that the tuning crops may come from."""
    test_share: float = Field(0.3, gt=0, lt=1)
    """The share of the scenes that is held out, where the data states no split."""
    test_crop: int | None = Field(None, ge=8)
    """Score `test_crops` held-out crops of this side, in place of whole frames."""
    test_crops: int | None = Field(None, ge=1, le=1_000_000)
    align: Annotated[AlignOptions | None, SWITCHED] = None
    check_alignment: bool = True
    """Refuse a target or an output that is shifted, turned or of another scene."""
    look: Look | None = None
    inputs: Encoding = Field(default_factory=Encoding)
    targets: Encoding = Field(default_factory=Encoding)

    @classmethod
    def expand(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        own = [key for key in cls.model_fields if key != "source"]
        source = {key: value for key, value in data.items() if key not in own}
        for key in source:
            if key not in DATASETS and ":" not in key:
                raise ValueError(unknown("key", key, [*DATASETS, *own]))
        if len(source) != 1:
            raise ValueError(f"name exactly one dataset, out of: {', '.join(source or DATASETS)}")
        if (name := next(iter(source))) in DATASETS and resolve(DATASETS[name]).unaligned:
            data = {"align": True} | data
        return {"source": source} | {key: data[key] for key in own if key in data}

    @field_validator("source", mode="before")
    @classmethod
    def _typed(cls, source: dict[str, Any], info: ValidationInfo) -> dict[str, Dataset]:
        folder = (info.context or {}).get("folder", Path())
        kind = lookup(DATASETS, next(iter(source)), "dataset", folder, Dataset)
        return TypeAdapter(dict[str, kind]).validate_python(source, context=info.context)  # type: ignore[valid-type]

    @property
    def kind(self) -> str:
        return next(iter(self.source))

    @property
    def dataset(self) -> Dataset:
        return self.source[self.kind]
