"""Pareto fronts between two metrics."""

import numpy as np
from numpy.typing import NDArray

from isptune.checks.setup import Setup
from isptune.config.parameter import Params
from isptune.job.run import Run
from isptune.objectives.objective import Objective
from isptune.renders.log import TrialLog
from isptune.renders.renderer import Request
from isptune.search.loop import Loop, inherit
from isptune.search.tuners import log_path, new_tuner
from isptune.tuner.trials import Trial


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


def pareto_front(run: Run, setup: Setup, main: Loop) -> tuple[list[Params], list[Trial]]:
    """The front's points, every one rendered, and the further trials that it took.

    Each blend of the two metrics is a new objective for the renders that are already stored. The proxy
    proposes that blend's optimum, and a few trials confirm and polish it.
    """
    job, options, renders = run.job, run.job.tradeoff, setup.renders
    assert options
    both = Objective(dict.fromkeys(options.between, 1.0), renders.samples, job.metrics)
    told = list(main.told)
    found: list[tuple[Trial, list[float]]] = []
    added: list[Trial] = []
    start = both(renders.images(Request(run.space.defaults, renders.all)))
    scale = np.array([term.loss or 1 for term in start.terms[:2]])
    for turn, point in enumerate([0, options.points - 1, *range(1, options.points - 1)]):
        share = np.clip(point / (options.points - 1), 1e-4, 1 - 1e-4)
        weights = dict(zip(options.between, (np.array([1 - share, share]) / scale).tolist(), strict=True))
        objective = Objective(weights, renders.samples, job.metrics, job.limits)
        inherit(tuner := new_tuner(run, setup, objective), renders, told, renders.all)
        tuner.budget = tuner.inherited + options.trials
        log = TrialLog(log_path(run, setup.profile.state, options.between, point, options.points))
        loop = Loop(tuner, renders, log)
        loop.run(f"trade-off {turn + 1} of {options.points}")
        told += loop.told
        added += tuner.trials[tuner.inherited :]
        found = [
            (trial, [both.metrics[name].loss(trial.scores[name]) for name in options.between])
            for trial in tuner.trials
            if not trial.error and (not trial.excess or trial is tuner.best_trial)
        ]
        losses = np.array([pair for _, pair in found])
        front = undominated(losses)
        if turn and len(front) > 1:
            scale = np.ptp(losses[front], axis=0)  # With both ends known, the blends spread evenly between.
    return [found[front[row]][0].params for row in spread(losses[front], options.points)], added
