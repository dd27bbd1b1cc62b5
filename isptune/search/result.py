"""What a search found: the content of search.json."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from isptune.checks.profile import Profile
from isptune.config.parameter import Params
from isptune.io.files import read_json, write_json
from isptune.objectives.limits import Line
from isptune.registry import resolve
from isptune.tuner.trials import Trial

SEARCH = "search.json"


@dataclass(frozen=True)
class Reading:
    """One line of a spec, at one setting."""

    metric: str
    where: str
    min: float | None
    max: float | None
    score: float
    passed: bool
    held_out: bool = True
    spread: float | None = None
    """The standard deviation between captures, on a rig that varies."""
    remark: str = ""
    """Why it fails, if `score` does not show that."""

    @classmethod
    def of(cls, line: Line, takes: Sequence[float], held_out: bool = True) -> Self:
        """It passes only if every capture does."""
        limit, score = line.limit, float(np.mean(takes))
        failed = sum(not limit.met(one) for one in takes)
        spread = float(np.std(takes, ddof=1)) if len(takes) > 1 else None
        remark = f"{failed} of {len(takes)} captures fail" if failed and limit.met(score) else ""
        return cls(line.metric, line.where, limit.min, limit.max, score, not failed, held_out, spread, remark)

    @property
    def line(self) -> tuple[str, str, float | None, float | None]:
        return self.metric, self.where, self.min, self.max

    @property
    def margin(self) -> float:
        """How far inside its limit the score lies, as a share of that. Negative where it misses."""
        bounds = ((self.min, 1), (self.max, -1))
        return min(
            sign * (self.score - bound) / (abs(bound) or 1) for bound, sign in bounds if bound is not None
        )


@dataclass(frozen=True)
class Conflict:
    lines: list[tuple[str, str]]
    """The metric and the captures of each of the fewest lines that no trial met together."""
    opposed: list[str]
    """The other metrics that were at their limits in the trial that came nearest to the first line."""
    loss: float
    lowest_loss: float
    """Those of the result and of any trial, which show what the limits cost."""


@dataclass(frozen=True)
class Undoing:
    """The predicted `change` of a score if one parameter went back to its start, at a knot or else at 0."""

    parameter: str
    knot: int
    metric: str
    where: str
    change: float
    share: float
    """That as a share of the objective, or of the line's limit."""


@dataclass(frozen=True)
class Landscape:
    parameter: str
    values: list[Any]
    real: list[float | None]
    proxy: list[float | None]


@dataclass(frozen=True)
class Search:
    params: Params
    """The best setting. For a gain table, the single one."""
    profile: Profile
    code: str = ""
    """A digest of the code that searched."""
    trials: int = 0
    failed: int = 0
    commonest_failure: str | None = None
    failed_renders: int = 0
    isp_seconds: float = 0.0
    history: list[Trial] = field(default_factory=list)
    influence: dict[str, float] = field(default_factory=dict)
    idle: list[str] = field(default_factory=list)
    unexplored: list[str] = field(default_factory=list)
    undoings: list[Undoing] = field(default_factory=list)
    inert: bool = False
    """Whether different settings were rendered, and all gave the same images."""
    readings: dict[str, list[Reading]] = field(default_factory=dict)
    """The spec on the tuning samples, at the `default` and the `tuned` setting."""
    conflicts: list[Conflict] = field(default_factory=list)
    unet: dict[str, Any] | None = None
    """The content of optimum.json."""
    table: dict[str, Any] | None = None
    """The `column`, `knots` and `interpolation`, and the `settings` at the knots."""
    front: list[Params] = field(default_factory=list)
    landscapes: list[Landscape] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


_JSON = TypeAdapter(Search)


def write_search(folder: Path, search: Search) -> None:
    write_json(folder / SEARCH, _JSON.dump_python(search, mode="json"))


def read_search(folder: Path) -> Search:
    content = read_json(folder / SEARCH)
    if "profile" not in content:
        content = resolve("isptune.upgrade.results:search")(content)
    return _JSON.validate_python(content)
