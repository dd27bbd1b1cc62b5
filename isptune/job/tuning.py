"""A tuning job: a job file, or one entry of `experiments:` in params.yaml."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from isptune.config.base import LISTED, Folder, Location, Section
from isptune.config.parameter import declared
from isptune.config.unet import UnetOptions
from isptune.config.yamlfile import read_section
from isptune.datasets.base import Dataset
from isptune.io.folders import pictures_at
from isptune.isps.config_file import listed_paths
from isptune.isps.options import IspOptions, Word
from isptune.job.data import DataOptions
from isptune.objectives.goal import MARGIN, MAX_TRIALS, Goal, MetricName, named_in
from isptune.proxies import PROXIES
from isptune.tuning_files.document import Document, read_document
from isptune.tuning_files.libcamera import is_libcamera
from isptune.tuning_files.tables import Table, position

PAPER_RENDERS = 200


class TableOptions(Section):
    """One setting for each knot of a column such as ISO."""

    column: Annotated[str, AfterValidator(str.casefold)] = "iso"
    key: Word | None = None
    """What selects an entry of the tuning file's lists, for parameters whose path has [:]."""
    knots: list[Annotated[float, Field(ge=0)]] = Field(min_length=2, max_length=32)
    """The column's values that get a setting. By default, the keys in the tuning file's lists."""
    interpolation: Literal["log", "linear"] = "log"
    """Whether the firmware blends two knots by the column's logarithm, or by the column itself."""
    shared: list[Word] = []
    """Parameters with one value for all knots."""
    single: int | None = Field(None, ge=1)
    """Trials that first go to one setting for all knots. By default half of the budget, up to 50."""

    @field_validator("knots")
    @classmethod
    def _rising(cls, knots: list[float]) -> list[float]:
        if len(set(knots)) < len(knots):
            raise ValueError("a knot is listed twice")
        return sorted(knots)

    @model_validator(mode="after")
    def _positive(self) -> Self:
        if self.interpolation == "log" and not self.knots[0]:
            raise ValueError("a knot of 0 needs `interpolation: linear`")
        return self

    def place(self, columns: dict[str, float]) -> float:
        """Where a shot lies among the knots, from 0 at the first. Flat beyond the ends."""
        return position(columns[self.column], self.knots, self.interpolation)

    def nearest(self, columns: dict[str, float]) -> float:
        """The knot that a shot helps to tune. Halfway between two, it is the lower."""
        return self.knots[math.ceil(self.place(columns) - 0.5 - 1e-9)]


def _table_in_file(table: Any, isp: IspOptions, document: Document) -> Any:
    """A job's `table`, completed from its tuning file."""
    listed = listed_paths(isp)
    if not isinstance(table, dict):
        for name in listed if table is None else ():
            if declared(isp.parameters[name]).get("default") is None:
                raise ValueError(f"{name} is every entry of a list; add a `table`, or one `default` for all")
        return table
    table = {str(key).casefold(): value for key, value in table.items()}
    if table.get("key") and not listed:
        raise ValueError("key: no parameter has [:] in its path, as ccms[:].ccm has")
    known: dict[str, Any] = {"interpolation": "linear"} if is_libcamera(document) else {}
    if listed:
        known["key"] = key = str(table.get("key") or table.get("column", "iso"))
        try:
            tables = [Table(document, path, key) for own in listed.values() for path in own]
            known["knots"] = sorted({knot for own in tables for knot in own.knots})
            known |= {} if known["knots"][0] else {"interpolation": "linear"}
            for one in tables:  # Finds a list that cannot take the knots, before any trial.
                one.resized(TableOptions.model_validate(known | table).knots)
        except ValidationError:
            pass  # The field's own validation names the key.
        except ValueError as error:
            raise ValueError(f"key: {document.path}: {error}") from None
    return known | table


class TradeoffOptions(Section):
    """The settings that no other beats on both of two metrics."""

    shorthand = "between"

    between: tuple[MetricName, MetricName]
    points: int = Field(5, ge=2, le=50)
    trials: int = Field(6, ge=0, le=1000)
    """Trials that confirm and polish each point."""

    @field_validator("between")
    @classmethod
    def _two_metrics(cls, between: tuple[str, str]) -> tuple[str, str]:
        if between[0] == between[1]:
            raise ValueError("name two different metrics")
        return between


class LandscapeOptions(Section):
    """Sweeps of the objective along single parameters, at one trial a point."""

    shorthand = "parameters"

    parameters: list[Word] = Field(min_length=1)
    points: int = Field(15, ge=2, le=10_000)


def _reference_options(source: Path, dataset: Dataset) -> dict[str, Any]:
    """The other camera's figures become part of the goal, so that a run opens without its pictures."""
    from isptune.datasets.charts import PrintedCharts, named_columns
    from isptune.objectives.traits import traits_of

    if not isinstance(dataset, PrintedCharts):
        raise ValueError("reference: it needs your own captures of the same charts, as `data.charts`")
    own = ((traits_of(path, dataset.card_source), named_columns(path)) for path in pictures_at(source))
    return {"pictures": [traits.model_dump() | {"columns": columns} for traits, columns in own]}


class Job(Goal):
    """A job file, or one entry of `experiments` in params.yaml."""

    data: DataOptions
    isp: IspOptions
    method: Literal["kernel", "unet", "least_squares"] = "kernel"
    """`unet` goes on from the U-Net's answer. `least_squares` fits many smooth parameters, with no limits."""
    proxy: Annotated[str, PlainValidator(partial(named_in, PROXIES, "proxy"))] = "kernel"
    """The model that the search uses, or your own as `module:name`."""
    renders: int = Field(0, ge=0, le=MAX_TRIALS)
    """Random settings for the U-Net: 200 with `method: unet`. Otherwise it is only reported as a peer."""
    unet: UnetOptions = Field(default_factory=UnetOptions)
    table: TableOptions | None = Field(None, validate_default=True)
    tradeoff: TradeoffOptions | None = None
    landscapes: LandscapeOptions | None = None
    sidd_benchmark: Folder | None = None
    """A folder of SIDD's validation or benchmark blocks to run the result on."""
    previews: Annotated[list[Location] | None, LISTED] = None
    """Captures with no target, checked for side effects. By default, the dataset's own."""
    reference: Location | None = None
    """Another camera's pictures of the same kinds of chart. Their look becomes the objective."""

    @classmethod
    def expand(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        defaults: dict[str, Any] = {}
        if str(data.get("method")).lower() == "unet":
            defaults["renders"] = PAPER_RENDERS
        if isinstance(data.get("data"), dict) and "charts" in (str(key).lower() for key in data["data"]):
            defaults["objective"] = MARGIN
        if data.get("reference"):
            defaults["objective"] = "reference"
        match data:
            case {"data": {"colorchecker": {"whole_frames": True}}, "isp": dict(isp)}:
                data["isp"] = {"whole_frames": True} | isp
        return super().expand(defaults | data)

    @field_validator("table", mode="before")
    @classmethod
    def _as_the_firmware_has_it(cls, table: Any, info: ValidationInfo) -> Any:
        """What a table leaves unsaid is taken from the tuning file."""
        isp = info.data.get("isp")
        if not isp or not isp.config or not isp.config.is_file():
            return table
        return _table_in_file(table, isp, read_document(isp.config))

    @model_validator(mode="after")
    def _suit_the_data(self) -> Self:
        dataset = self.data.dataset
        if "objective" not in self.model_fields_set and (usual := dataset.objective(bool(self.renders))):
            self.objective.clear()
            self.objective[usual] = 1.0
        for name, options in dataset.scorers(self.objective, self.metrics).items():
            self.metrics.setdefault(name, options)
        if self.reference and not self.metrics.get("reference", {}).get("pictures"):
            self.metrics["reference"] = _reference_options(self.reference, dataset)
        self.data.source[self.data.kind] = dataset.for_metrics(self.scored)
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.method == "unet" and not self.renders:
            raise ValueError("renders: the U-Net needs renders to train on")
        if self.method == "least_squares" and (self.limits or self.tradeoff or not self.objective):
            raise ValueError("method: least_squares needs an `objective`, and no `limits` or `tradeoff`")
        if self.method != "unet" and not self.budget:
            raise ValueError("budget: 0 trials is valid only with `method: unet`")
        if self.table and self.budget <= (single := self.table.single or 1):
            raise ValueError(f"budget: a table needs more than the {single} trials of table.single")
        if self.tradeoff and (self.table or not self.budget):
            raise ValueError(
                "tradeoff: it needs closed-loop trials, and a single setting in place of a table"
            )
        if self.renders and self.data.kind in ("charts", "colorchecker"):
            raise ValueError(
                "renders: the U-Net compares pixels, and a printed chart has no per-pixel target"
            )
        if self.renders and not self.objective:
            raise ValueError("renders: the U-Net needs an `objective` with a gradient")
        return self

    @property
    def scored(self) -> list[str]:
        return list(dict.fromkeys([*super().scored, *(self.tradeoff.between if self.tradeoff else ())]))


def read_job(path: Path) -> Job:
    return read_section(Job, path)
