"""Pass/fail limits, and the lines of a spec that they make on a set of samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from isptune.config.base import LISTED, Section

CONDITIONS = ("iso", "cct", "lux")
Span = Annotated[list[float], Field(min_length=1, max_length=2), LISTED]
"""One value, or the lowest and the highest."""


class Limit(Section):
    """The scores that pass. With `iso`, `cct` or `lux`, as a value or [low, high], only in those captures."""

    min: float | None = None
    max: float | None = None
    iso: Span | None = None
    cct: Span | None = None
    lux: Span | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        return self

    def met(self, score: float) -> bool:
        return (self.min is None or score >= self.min) and (self.max is None or score <= self.max)

    @property
    def spans(self) -> dict[str, list[float]]:
        return {name: span for name in CONDITIONS if (span := getattr(self, name))}

    @property
    def where(self) -> str:
        return ", ".join(f"{name} {' to '.join(f'{x:g}' for x in span)}" for name, span in self.spans.items())

    def covers(self, columns: Mapping[str, float]) -> bool:
        return all(name in columns and min(s) <= columns[name] <= max(s) for name, s in self.spans.items())


Limits = Annotated[list[Limit], Field(min_length=1), LISTED]


@dataclass(frozen=True)
class Line:
    """One limit, on the samples over which its metric is taken."""

    metric: str
    limit: Limit
    samples: tuple[int, ...]
    where: str
    """Which captures those are. Empty for all."""

    @property
    def name(self) -> str:
        """The key of its score in a trial."""
        return f"{self.metric} ({self.where})" if self.where else self.metric


def spec_lines(
    limits: Mapping[str, Sequence[Limit]], samples: Sequence[tuple[Mapping[str, float], Mapping[str, Any]]]
) -> list[Line]:
    """The lines for samples with these columns and labels.

    A limit on charts holds in each capture, which the label `shot` names, so that a good light cannot
    make up for a bad one. Any other holds over all the samples that it covers.
    """
    lines = []
    for metric, stated in limits.items():
        for limit in stated:
            groups: dict[str, list[int]] = {}
            for number, (columns, labels) in enumerate(samples):
                if limit.covers(columns):
                    groups.setdefault(labels.get("shot", limit.where), []).append(number)
            lines += [Line(metric, limit, tuple(numbers), where) for where, numbers in groups.items()]
    return lines
