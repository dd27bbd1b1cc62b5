"""What to optimise: the objective, the limits and the metrics' options, as a job or a call states them."""

from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from isptune.config.base import Section, parse
from isptune.errors import unknown
from isptune.objectives import METRICS
from isptune.registry import resolve

MAX_TRIALS = 1_000_000


def metric_name(name: object) -> str:
    if str(name).lower() not in METRICS:
        raise ValueError(unknown("metric", name, METRICS))
    return str(name).lower()


def by_metric(value: Any, bare: Any = None) -> Any:
    """A mapping keyed by metric. A name, or a list of names, stands for a mapping to `bare`."""
    if isinstance(value, str | list):
        value = dict.fromkeys(map(str, [value] if isinstance(value, str) else value), bare)
    return {metric_name(name): item for name, item in value.items()} if isinstance(value, dict) else value


class Limit(Section):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        return self

    def met(self, score: float) -> bool:
        return (self.min is None or score >= self.min) and (self.max is None or score <= self.max)


class Goal(Section):
    """What to optimise and for how long. `isptune.tune` takes these as arguments."""

    objective: dict[str, Annotated[float, Field(ge=0)]] = {"mse": 1.0}
    metrics: dict[str, Any] = {}
    limits: dict[str, Limit] = {}
    budget: int = Field(100, ge=0, le=MAX_TRIALS)
    seed: int = Field(0, ge=0)

    @field_validator("objective", mode="before")
    @classmethod
    def _weights(cls, objective: Any) -> Any:
        return by_metric(objective, 1.0)

    @field_validator("objective")
    @classmethod
    def _not_empty(cls, objective: dict[str, float]) -> dict[str, float]:
        if not any(objective.values()):
            raise ValueError("give at least one metric a weight above 0")
        return {name: weight for name, weight in objective.items() if weight}

    @field_validator("limits", mode="before")
    @classmethod
    def _limited(cls, limits: Any) -> Any:
        return by_metric(limits)

    @field_validator("metrics", mode="before")
    @classmethod
    def _typed(cls, metrics: Any, info: ValidationInfo) -> Any:
        metrics = by_metric(metrics)
        if not isinstance(metrics, dict):
            return metrics
        return {
            name: parse(resolve(METRICS[name]).Options, options, name, **(info.context or {})).model_dump()
            for name, options in metrics.items()
        }
