"""A tuning job: a job file, or one entry of `experiments:` in params.yaml."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from isptune.config.base import Folder, Section
from isptune.config.unet import UnetOptions
from isptune.config.yamlfile import read_section
from isptune.isps.options import IspOptions, Word
from isptune.job.data import DataOptions
from isptune.objectives.goal import MAX_TRIALS, Goal, metric_name

PAPER_RENDERS = 200


class TableOptions(Section):
    """One setting for each knot of a column such as ISO."""

    column: Annotated[str, AfterValidator(str.casefold)] = "iso"
    knots: list[Annotated[float, Field(gt=0)]] = Field(min_length=2, max_length=32)
    shared: list[Word] = []
    single: int = Field(50, ge=1)
    """Trials that go to one setting for all knots, before each knot is tuned from there."""

    @field_validator("knots")
    @classmethod
    def _rising(cls, knots: list[float]) -> list[float]:
        if len(set(knots)) < len(knots):
            raise ValueError("a knot is listed twice")
        return sorted(knots)

    def nearest(self, columns: dict[str, float]) -> float:
        """The knot that a shot helps to tune: the nearest on a log scale."""
        return min(self.knots, key=lambda knot: abs(math.log(knot / columns[self.column])))


class TradeoffOptions(Section):
    shorthand = "between"

    between: tuple[str, str]
    points: int = Field(5, ge=2, le=50)
    trials: int = Field(6, ge=0, le=1000)
    """Trials that confirm and polish each point."""

    @field_validator("between")
    @classmethod
    def _two_metrics(cls, between: tuple[str, str]) -> tuple[str, str]:
        if metric_name(between[0]) == metric_name(between[1]):
            raise ValueError("name two different metrics")
        return metric_name(between[0]), metric_name(between[1])


class LandscapeOptions(Section):
    shorthand = "parameters"

    parameters: list[Word] = Field(min_length=1)
    points: int = Field(15, ge=2, le=10_000)


class Job(Goal):
    """docs/configuration.md explains each key."""

    data: DataOptions
    isp: IspOptions
    method: Literal["kernel", "unet"] = "kernel"
    renders: int = Field(0, ge=0, le=MAX_TRIALS)
    unet: UnetOptions = Field(default_factory=UnetOptions)
    table: TableOptions | None = None
    tradeoff: TradeoffOptions | None = None
    landscapes: LandscapeOptions | None = None
    sidd_benchmark: Folder | None = None

    @classmethod
    def expand(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        return {"renders": PAPER_RENDERS} | data if str(data.get("method")).lower() == "unet" else data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.method == "unet" and not self.renders:
            raise ValueError("renders: the U-Net needs renders to train on")
        if self.method == "kernel" and not self.budget:
            raise ValueError("budget: 0 trials is valid only with `method: unet`")
        if self.table and self.budget <= self.table.single:
            raise ValueError(
                f"budget: a table needs more than the {self.table.single} trials of table.single"
            )
        if self.tradeoff and (self.table or not self.budget):
            raise ValueError(
                "tradeoff: it needs closed-loop trials, and a single setting in place of a table"
            )
        return self


def read_job(path: Path) -> Job:
    return read_section(Job, path)
