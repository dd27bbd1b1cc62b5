"""A job's limits, line by line: on the tuning captures, on the held-out ones, and which conflict."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from isptune.objectives.base import Metric
from isptune.objectives.limits import Line, spec_lines
from isptune.objectives.objective import allowed, limit_ratio
from isptune.steps.heldout import HeldOut, Scored
from isptune.tuner.trials import Trial
from isptune.tuner.tuner import Tuner

Row = dict[str, Any]
LARGEST_CONFLICT = 3
AT_LIMIT = 0.97


def _row(line: Line, scorer: Metric, default: float, tuned: float, held_out: bool) -> Row:
    scores, inside = {"default": default, "tuned": tuned}, allowed(scorer, line.limit)
    row: Row = {"metric": line.metric, "min": line.limit.min, "max": line.limit.max, "where": line.where}
    row |= {"guard": False, "automatic": False}
    ratios = {side: limit_ratio(scorer.loss(score), inside) for side, score in scores.items()}
    return row | scores | {"ratios": ratios, "passed": line.limit.met(tuned), "held_out": held_out}


def conflict(lines: Sequence[Line], trials: Sequence[Trial]) -> list[Line]:
    """The fewest lines that no trial met together. Empty if some trial met them all."""
    met = np.array([[line.limit.met(t.scores[line.name]) for line in lines] for t in trials if not t.error])
    if met.all(axis=1).any():
        return []
    missed = [n for n in np.argsort(met.sum(axis=0), kind="stable") if not met[:, n].all()]
    groups = (group for size in range(LARGEST_CONFLICT) for group in combinations(missed[:30], size + 1))
    found = next((group for group in groups if not met[:, group].all(axis=1).any()), missed)
    return [lines[n] for n in sorted(found)]


def _opposed(tuner: Tuner, line: Line, trials: Sequence[Trial]) -> list[str]:
    """The other metrics that are at or past a limit in the trial that came nearest to meeting `line`."""

    def ratio(one: Line, trial: Trial) -> float:
        scorer = tuner.objective.metrics[one.metric]
        return limit_ratio(scorer.loss(trial.scores[one.name]), allowed(scorer, one.limit))

    nearest = min(trials, key=lambda trial: ratio(line, trial))
    others = (one for one in tuner.objective.lines if one.metric != line.metric)
    return list(dict.fromkeys(one.metric for one in others if ratio(one, nearest) > AT_LIMIT))


def tuning_spec(tuners: Sequence[Tuner]) -> dict[str, Any]:
    """The `lines` at each tuner's best trial, and their `conflicts`.

    A conflict's `losses` are the best trial's and the lowest of any, which shows what the limits cost.
    """
    spec: dict[str, Any] = {"lines": [], "conflicts": []}
    for tuner in tuners:
        lines, worked = tuner.objective.lines, tuner.candidates
        first, best = tuner.objective.baseline_scores(), tuner.best_trial
        for line in lines:
            scorer = tuner.objective.metrics[line.metric]
            spec["lines"].append(_row(line, scorer, first[line.name], best.scores[line.name], False))
        if clash := conflict(lines, worked):
            spec["conflicts"].append(
                {
                    "lines": [{"metric": line.metric, "where": line.where} for line in clash],
                    "opposed": _opposed(tuner, clash[0], worked),
                    "losses": [best.loss, min(trial.loss or 0 for trial in worked)],
                }
            )
    return spec


def held_out_spec(held: HeldOut, scored: dict[str, Scored], tuning: list[Row]) -> list[Row]:
    """Each line on the held-out samples. A capture that has none there is judged as it was tuned."""
    run, entries = held.run, held.store.entries
    rows = []
    for line in spec_lines(run.job.limits, [(entry["columns"], entry["labels"]) for entry in entries]):
        if line.metric not in held.scorers:
            continue
        sides = [scored[side] for side in ("default", "tuned")]
        each = [side.each[line.metric][list(line.samples)] for side in sides]
        if len(line.samples) == len(entries):
            before, after = (side.overall[line.metric] for side in sides)
        elif np.isfinite(each[1]).any():
            before, after = np.nanmean(each, axis=1).tolist()
        else:
            continue
        rows.append(_row(line, held.scorers[line.metric], before, after, True))

    def key(row: Row) -> tuple[Any, ...]:
        return row["metric"], row["min"], row["max"], row["where"]

    proved = set(map(key, rows))
    rows += [row for row in tuning if key(row) not in proved]
    return sorted(rows, key=lambda row: list(run.job.limits).index(row["metric"]))
