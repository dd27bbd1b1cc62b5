"""What each change of a result has earned: the proxy's forecast of the scores with that one undone."""

import math
from collections.abc import Iterator

import numpy as np

from isptune.config.parameter import Params
from isptune.objectives.base import Metric
from isptune.objectives.objective import TINY, allowed, limit_ratio
from isptune.search.result import Undoing
from isptune.tuner.tuner import Tuner


def _score_at(scorer: Metric, loss: float, near: float) -> float:
    """A metric has no inverse of its `loss`, but that is monotonic."""
    scores = np.clip(near + (abs(near) + 1e-6) * np.sinh(np.linspace(-3, 3, 601)), *scorer.bounds)
    losses = np.array([scorer.loss(float(score)) for score in scores])
    return float(np.interp(loss, np.sort(losses), scores[np.argsort(losses)]))


def _costs(tuner: Tuner, name: str, start: Params, knot: int) -> Iterator[Undoing]:
    """One for each metric of the objective and each line of the spec."""
    best, objective, space = tuner.best_trial, tuner.objective, tuner.space
    undone = space.moved(best.params, space.encode(best.params | {name: start[name]}))
    after, before = (tuner.optimizer.losses(params) + TINY for params in (undone, best.params))
    lines = {line.name: line for line in objective.lines}
    for (part, score), ratio in zip(best.scores.items(), (after / before).tolist(), strict=False):
        metric, where = (lines[part].metric, lines[part].where) if part in lines else (part, "")
        loss = (scorer := objective.metrics[metric]).loss(score)
        if part in objective.weights:
            share = objective.weights[part] * loss * (ratio - 1) / (best.loss or 1)
        else:
            limits = allowed(scorer, lines[part].limit)
            share = limit_ratio(loss * ratio, limits) - limit_ratio(loss, limits)
        if metric == "mse":
            yield Undoing(name, knot, "psnr", where, -10 * math.log10(ratio), share)
        else:
            yield Undoing(name, knot, metric, where, _score_at(scorer, loss * ratio, score) - score, share)


def undoings(tuner: Tuner, start: Params, knot: int) -> list[Undoing]:
    """For each parameter that has left its `start`, the score that would suffer most."""
    changed = (name for name in tuner.space.tuned if tuner.best_trial.params[name] != start[name])
    return [max(_costs(tuner, name, start, knot), key=lambda cost: cost.share) for name in changed]
