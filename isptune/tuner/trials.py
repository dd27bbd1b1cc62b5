"""A trial's scores, and the table of a run's trials."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from isptune.config.parameter import Params


@dataclass(frozen=True)
class Trial:
    params: Params
    seconds: float
    error: str | None = None
    loss: float | None = None
    scores: dict[str, float] = field(default_factory=dict)
    excess: float = 0.0
    """How far it is outside the limits."""
    promised: float | None = None
    """The loss that the proxy expected, from the trials before this one."""

    @property
    def rank(self) -> tuple[float, float | None]:
        return self.excess, self.loss


def trial_rows(trials: Sequence[Trial], before: int = 0) -> list[dict[str, Any]]:
    """A table row for each trial. A parameter named like one of the other columns becomes `param.<name>`."""
    metrics = list(dict.fromkeys(name for trial in trials for name in trial.scores))
    rows: list[dict[str, Any]] = []
    best: Trial | None = None
    for number, trial in enumerate(trials, before + 1):
        if not trial.error and (best is None or trial.rank < best.rank):
            best = trial
        row = {"trial": number, "loss": trial.loss, "best": best and best.loss, "promised": trial.promised}
        row |= {name: trial.scores.get(name) for name in metrics}
        tail = {"seconds": round(trial.seconds, 4), "error": trial.error and trial.error[:500]}
        taken = {*row, *tail, "knot"}
        rows.append(row | {f"param.{k}" if k in taken else k: v for k, v in trial.params.items()} | tail)
    return rows
