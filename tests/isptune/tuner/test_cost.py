"""What the search minimises, and its gradients against finite differences."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from isptune.proxies.base import Proxy
from isptune.space import Space
from isptune.tuner.cost import Cost
from isptune.tuner.criteria import LeastLoss, WidestMargin, log_bounds
from isptune.tuner.failures import FailureModel
from isptune.tuner.grid import Grid

SPACE = Space({"a": {"range": [0.1, 10], "log": True}, "b": {"range": [0, 4]}}, ["a + 2 * b <= 9"])
BOUNDS = log_bounds(np.array([[-np.inf, np.inf], [-np.inf, 1.2], [0.9, 1.1]]))


class Bowls(Proxy):
    def add(self, trial, point, outcome, best, noisy):
        pass

    def losses(self, points, caution):
        return 0.7 + ((points[:, None] - [[0, 0], [1, 0], [0.5, 1]]) ** 2).sum(axis=2)


@pytest.mark.parametrize(
    "criterion", [LeastLoss(BOUNDS, np.array([1, 0.5, 0])), WidestMargin(BOUNDS, np.arange(3) == 1)]
)
def test_the_costs_gradient_matches_finite_differences(criterion):
    points = np.random.default_rng(0).random((30, 2))
    failures = FailureModel(SPACE, points, points[:, 0] > 0.6)
    cost = Cost(Grid(SPACE), Bowls(SPACE), 0.3, criterion, np.array([0.1, 0.002]), failures)
    assert 0 < np.count_nonzero(cost.risk(points)) < len(points)
    for point in points:
        value, gradient = cost.gradient(point)
        assert value == pytest.approx(cost.values(point[None])[0])
        numeric = approx_fprime(point, lambda x: cost.values(x[None])[0])
        np.testing.assert_allclose(gradient, numeric, rtol=1e-4, atol=1e-3)


def test_a_constraints_slope_matches_finite_differences():
    grid, point = Grid(SPACE), np.array([0.7, 0.2])
    np.testing.assert_allclose(grid.slopes(point)[0], approx_fprime(point, grid.excess), rtol=1e-5)


@pytest.mark.parametrize(
    ("losses", "expected"), [([0.8, 0.5, 0.1], 0.8), ([1.5, 0.5, 0.1], 1.5), ([1.5, 1.2, 0.1], 1.5 * 1.2)]
)
def test_a_spec_is_judged_by_its_narrowest_margin_or_else_by_all_its_violations(losses, expected):
    criterion = WidestMargin(log_bounds(np.array([[-np.inf, 1]] * 3)), np.zeros(3, dtype=bool))
    assert np.exp(criterion.value(np.array(losses))) == pytest.approx(expected, rel=1e-4)
