"""How hard to hold the parameters to their defaults, by cross-validation on the stored renders.

Parameters with strong effects can be moved far against each other, as a colour matrix can against
saturation. Their effects then cancel for the colours in the tuning crops, and perhaps for no others.
"""

import numpy as np

from isptune.space import Vector
from isptune.tuner.cost import Cost
from isptune.tuner.criteria import LeastLoss
from isptune.tuner.grid import Grid
from isptune.tuner.history import History
from isptune.tuner.search import Search

STRENGTHS = (0.03, 0.01)
"""The values of c in equation (15) of docs/methods.md, besides 0."""
SIGMAS, MOST = 1.5, 0.04
"""A strength must not raise the left-out loss by SIGMAS standard errors, or by the share MOST."""
CAUTION = 0.1


def validated_restraint(grid: Grid, history: History, best: int) -> Vector:
    """What each axis's distance from its default should cost, in log loss."""
    start, losses, weights = history.points[best], history.losses, history.weights
    few_measurements = history.chances[weights > 0].any()
    if few_measurements or not weights.any() or not (folds := history.proxy.folds(weights > 0)):
        return np.zeros(len(start))
    criterion = LeastLoss(np.tile([-np.inf, np.inf], (len(weights), 1)), weights)
    reach = history.proxy.reach(start, criterion.worth(losses[best]))
    first, now = losses[[int(np.argmin(history.failed)), best]] @ weights + 1e-30
    unit = np.sqrt(min(now / first, 1)) / reach * ~grid.choice

    def left_out(strength: float) -> Vector:
        """Each fold's log loss, at the optimum of the others."""
        values = []
        for others, own in folds:
            cost = Cost(grid, others, CAUTION, criterion, strength * unit)
            point = Search(grid, cost, start, np.ones(len(start)), np.minimum(reach, 1)).slide()
            values.append(criterion.value(own.losses(point[None], CAUTION))[0])
        return np.array(values)

    free = left_out(0)
    for strength in STRENGTHS:
        rise = left_out(strength) - free
        if rise.mean() < min(SIGMAS * rise.std(ddof=1) / np.sqrt(len(rise)), MOST):
            return np.asarray(strength * unit)
    return np.zeros(len(start))
