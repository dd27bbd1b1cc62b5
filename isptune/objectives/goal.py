"""What to optimise: the objective, the limits and the metrics' options, as a job or a call states them."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, ValidationInfo, field_validator, model_validator

from isptune.config.base import Section, parse
from isptune.objectives import METRICS
from isptune.objectives.limits import Limits
from isptune.registry import Own, entry_name

MAX_TRIALS = 1_000_000
MARGIN = "margin"
"""The objective that has no metric: meet the limits by as much as possible."""


def _metric_class(name: str) -> Any:
    from isptune.objectives.objective import metric_class  # Most jobs are read without OpenCV.

    return metric_class(name)


def named_in(table: Mapping[str, str], kind: str, name: Any, info: ValidationInfo) -> str:
    """A validator for a table's key, or for `module:name` beside the file that is being read."""
    return entry_name(table, name, kind, (info.context or {}).get("folder", Path()))


_metric_name = partial(named_in, METRICS, "metric")
MetricName = Annotated[str, PlainValidator(_metric_name)]


def _by_metric(value: Any, info: ValidationInfo, bare: Any = None) -> Any:
    """A mapping keyed by metric. One metric, or a list of them, stands for a mapping to `bare`."""
    if isinstance(value, str) or callable(value):
        value = [value]
    if isinstance(value, list | tuple):
        pairs = [(name, bare) for name in value]
    elif isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        return value
    return {_metric_name(name, info): item for name, item in pairs}


class Goal(Section):
    """What to optimise and for how long. `isptune.tune` takes these as arguments."""

    objective: dict[MetricName, Annotated[float, Field(ge=0)]] = {"mse": 1.0}
    """A metric, or weights such as `{lpips: 1, l1: 2}`. `margin`, the default on charts, meets the limits."""
    metrics: dict[MetricName, Any] = {}
    """More metrics to report: a list, or with their options, as in `{lpips: {net: vgg}}`."""
    limits: dict[MetricName, Limits] = {}
    """For each metric, one limit or a list. A result ships only if it meets them all."""
    budget: int = Field(100, ge=0, le=MAX_TRIALS)
    """The number of trials."""
    seed: int = Field(0, ge=0)
    """Seeds the search. The split and the crops do not depend on it."""

    @classmethod
    def expand(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        """Number Python objects that have one name, as all lambdas do."""
        names: dict[int, Own] = {}

        def named(part: Any) -> Any:
            if callable(part) and id(part) not in names:
                name = entry_name(METRICS, part, "metric").strip("<>")
                taken = name in METRICS or name in (MARGIN, "loss") or name in names.values()
                names[id(part)] = Own(f"{name}_{len(names) + 1}" if taken else name, given=part)
            return names.get(id(part), part)

        for key in data.keys() & {"objective", "metrics", "limits"}:
            if isinstance(value := data[key], Mapping):
                data[key] = {named(name): item for name, item in value.items()}
            else:
                data[key] = [*map(named, value)] if isinstance(value, list | tuple) else named(value)
        return data

    @field_validator("objective", mode="wrap")
    @classmethod
    def _weights(cls, objective: Any, validate: Any, info: ValidationInfo) -> Any:
        if str(objective).lower() == MARGIN:
            return {}
        weights = validate(_by_metric(objective, info, 1.0))
        if not any(weights.values()):
            raise ValueError("give at least one metric a weight above 0")
        return {name: weight for name, weight in weights.items() if weight}

    @field_validator("limits", mode="before")
    @classmethod
    def _limited(cls, limits: Any, info: ValidationInfo) -> Any:
        return _by_metric(limits, info)

    @field_validator("metrics", mode="before")
    @classmethod
    def _typed(cls, metrics: Any, info: ValidationInfo) -> Any:
        metrics = _by_metric(metrics, info)
        if not isinstance(metrics, dict):
            return metrics
        return {
            name: parse(_metric_class(name).Options, options, name, **(info.context or {})).model_dump()
            for name, options in metrics.items()
        }

    @model_validator(mode="after")
    def _within_reach(self) -> Self:
        if not self.objective and not self.limits:
            raise ValueError("limits: give some to meet, or an `objective`")
        for name, limits in self.limits.items():
            low, high = _metric_class(name).bounds
            for value in (x for limit in limits for x in (limit.min, limit.max) if x is not None):
                if not low <= value <= high:
                    raise ValueError(f"limits.{name}: {value:g} is outside its range, {low:g} to {high:g}")
        return self

    @property
    def scored(self) -> list[str]:
        """Every metric that the goal names."""
        return list(dict.fromkeys([*self.objective, *self.metrics, *self.limits]))

    def stated(self) -> dict[str, Any]:
        """The goal as JSON data that reads back the same."""
        goal = self.model_dump(mode="json", include=set(Goal.model_fields), exclude_defaults=True)
        return goal | {"objective": self.objective or MARGIN}
