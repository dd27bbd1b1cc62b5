"""`method: least_squares`, on a colour matrix and a gamma with a planted answer."""

import numpy as np
import pytest

from isptune.tuner.least_squares import LeastSquares
from isptune.tuner.tuner import Tuner

SCENE = np.random.default_rng(0).uniform(0.1, 0.7, (16, 16, 3))
PARAMETERS = {
    "matrix": {"range": [-0.5, 1.7], "shape": "matrix", "default": [1.0, 0, 0, 0, 1, 0, 0, 0, 1]},
    "gamma": {"range": [0.5, 2], "default": 1},
    "whites": {"range": [-1, 1], "default": 0},  # The scene has hardly any.
}
PLANTED = {"matrix": [0.8, 0.15, 0.05, -0.1, 1, 0.1, 0, 0.2, 0.8], "gamma": 0.7, "whites": 0}


def render(params):
    picture = (SCENE @ np.reshape(params["matrix"], (3, 3)).T).clip(0) ** params["gamma"]
    return [np.float32(picture + 1e-3 * params["whites"] * (SCENE > 0.69))]


def tuned(budget=60, at_once=1, fails=lambda params: False, **keys):
    target = render(PLANTED)[0] + np.random.default_rng(1).normal(0, 0.01, SCENE.shape).astype(np.float32)
    tuner = Tuner(PARAMETERS, [target], budget=budget, noisy=False, optimizer=LeastSquares, **keys)
    while True:
        pending = []
        while len(pending) < at_once and (params := tuner.ask(pending)):
            pending.append(params)
        if not pending:
            return tuner
        for params in pending:
            tuner.tell(params, None if fails(params) else render(params))


@pytest.mark.parametrize("objective", ["mse", "delta_e"])
def test_it_finds_the_planted_setting_stops_and_leaves_what_the_scene_lacks(objective):
    tuner = tuned(objective=objective)
    assert tuner.best["matrix"] == pytest.approx(PLANTED["matrix"], abs=0.01)
    assert tuner.best["gamma"] == pytest.approx(0.7, abs=0.005) and abs(tuner.best["whites"]) < 0.05
    assert len(tuner.trials) < 45


def test_workers_and_seeds_do_not_change_the_result():
    assert tuned(14, at_once=3, seed=1).best == tuned(14).best


def test_a_parameter_whose_probe_fails_stays():
    best = tuned(14, fails=lambda params: params["whites"] != 0).best
    assert best["whites"] == 0 and best["gamma"] == pytest.approx(0.7, abs=0.02)
