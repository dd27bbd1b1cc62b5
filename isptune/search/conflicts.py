"""A job's limits on the tuning samples, and which of them conflict."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from isptune.objectives.limits import Line
from isptune.objectives.objective import allowed, limit_ratio
from isptune.search.result import Conflict, Reading
from isptune.tuner.trials import Trial
from isptune.tuner.tuner import Tuner

LARGEST_CONFLICT = 3
AT_LIMIT = 0.97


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


def readings(tuners: Sequence[Tuner]) -> dict[str, list[Reading]]:
    """Each tuner's lines at the `default` and the `tuned` setting."""
    found: dict[str, list[Reading]] = {"default": [], "tuned": []}
    for tuner in tuners:
        start = tuner.objective.baseline_scores or {}
        for side, scores in ("default", start), ("tuned", tuner.best_trial.scores):
            found[side] += [Reading.of(line, [scores[line.name]], False) for line in tuner.objective.lines]
    return found


def conflicts(tuners: Sequence[Tuner]) -> list[Conflict]:
    found = []
    for tuner in tuners:
        if clash := conflict(tuner.objective.lines, worked := tuner.candidates):
            losses = tuner.best_trial.loss or 0, min(trial.loss or 0 for trial in worked)
            lines = [(line.metric, line.where) for line in clash]
            found.append(Conflict(lines, _opposed(tuner, clash[0], worked), *losses))
    return found
