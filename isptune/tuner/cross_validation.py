"""Whether to hold the parameters to their defaults, by cross-validation on the stored renders.

Parameters with strong effects can be moved far against each other, as a colour matrix can against
saturation. Their effects then cancel for the colours in the tuning crops, and perhaps for no others.
"""

import numpy as np

from isptune.space import Vector
from isptune.tuner.cost import Cost, restraint
from isptune.tuner.criteria import LeastLoss
from isptune.tuner.grid import Grid
from isptune.tuner.history import History
from isptune.tuner.search import Search

SIGMAS = 1.5
"""The restraint is lifted if it raises the left-out loss by so many standard errors."""


def restraint_holds(grid: Grid, history: History, best: int) -> bool:
    start, weights = history.points[best], history.weights
    if history.chance or not weights.any() or not (folds := history.proxy.folds(weights > 0)):
        return False
    criterion = LeastLoss(np.tile([-np.inf, np.inf], (len(weights), 1)), weights)
    reach = history.proxy.reach(start, criterion.worth(history.losses[best]))

    def left_out(slopes: Vector) -> Vector:
        """Each fold's log loss, at the optimum of the others."""
        values = []
        for others, own in folds:
            cost = Cost(grid, others, 0, criterion, slopes)
            point = Search(grid, cost, start, np.ones(len(start)), np.minimum(reach, 1)).slide()
            values.append(criterion.value(own.losses(point[None], 0))[0])
        return np.array(values)

    rise = left_out(restraint(grid, history, best, reach)) - left_out(np.zeros(len(start)))
    return bool(rise.mean() <= SIGMAS * rise.std(ddof=1) / np.sqrt(len(rise)))
