"""Pareto fronts between two metrics."""

import numpy as np
from numpy.typing import NDArray

from isptune.config.parameter import Params
from isptune.objectives.objective import Objective
from isptune.rig.journal import Journal
from isptune.rig.loop import Loop, replay, stored
from isptune.steps.run import Run
from isptune.tuner.trials import Trial
from isptune.tuner.tuner import Tuner


def undominated(losses: NDArray[np.float64]) -> list[int]:
    """The rows of an Nx2 array that no other row beats on both, in order of the first column."""
    front, lowest = [], np.inf
    for row in np.lexsort((losses[:, 1], losses[:, 0])):
        if losses[row, 1] < lowest:
            front.append(int(row))
            lowest = losses[row, 1]
    return front


def spread(points: NDArray[np.float64], count: int) -> list[int]:
    """Up to `count` rows of a front: its two ends, then always the one farthest from those chosen."""
    points = points / (np.ptp(points, axis=0) + 1e-30)
    chosen = {0, len(points) - 1}
    while len(chosen) < min(count, len(points)):
        gaps = np.linalg.norm(points[:, None] - points[sorted(chosen)], axis=2).min(1)
        chosen.add(int(gaps.argmax()))
    return sorted(chosen)


def pareto_front(run: Run, main: Tuner, journal: Journal) -> tuple[list[Params], list[Trial]]:
    """The front's points, every one rendered, and the further trials that it took.

    Each blend of the two metrics is a new objective for the renders that are already stored. The proxy
    proposes that blend's optimum, and a few trials confirm and polish it.
    """
    job, options = run.job, run.job.tradeoff
    assert options
    both = Objective(dict.fromkeys(options.between, 1.0), main.objective.samples, job.metrics)
    journals = [(journal, job.budget)]
    found: list[tuple[Trial, list[float]]] = []
    added: list[Trial] = []
    scale = np.ones(2)
    for point in [0, options.points - 1, *range(1, options.points - 1)]:
        share = np.clip(point / (options.points - 1), 1e-4, 1 - 1e-4)
        if not found:
            start = both(journal.images(0))
            scale = np.array([term.loss or 1 for term in start.terms[:2]])
        weights = dict(zip(options.between, (np.array([1 - share, share]) / scale).tolist(), strict=True))
        objective = Objective(weights, main.objective.samples, job.metrics, job.limits)
        tuner = Tuner(run.space, objective=objective, seed=job.seed, noisy=run.noisy, proxy=job.proxy)
        for earlier, count in journals:
            replay(tuner, stored(earlier, count))
        known = tuner.inherited = len(tuner.trials)
        own = run.journal("journal", journal.path.name, options.between, point, options.points)
        tuner.budget = known + options.trials
        Loop(tuner, own).run(run.rig, f"trade-off {len(journals)} of {options.points}")
        journals.append((own, options.trials))
        added += tuner.trials[known:]
        found = [
            (trial, [both.metrics[name].loss(trial.scores[name]) for name in options.between])
            for trial in tuner.trials
            if not trial.error and (not trial.excess or trial is tuner.best_trial)
        ]
        losses = np.array([pair for _, pair in found])
        front = undominated(losses)
        if len(journals) > 2 and len(front) > 1:
            scale = np.ptp(losses[front], axis=0)  # With both ends known, the blends spread evenly between.
    return [found[front[row]][0].params for row in spread(losses[front], options.points)], added
