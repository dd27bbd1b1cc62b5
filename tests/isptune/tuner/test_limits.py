"""Specs, margins, and limits that cannot be met."""

import numpy as np
import pytest

from isptune import Tuner

from .toys import PHOTO, spend

UNIT = {"range": [0, 1], "default": 0.1}


def red(image, target):
    return float(image[..., 0].mean())


def green(image, target):
    return float(image[..., 1].mean())


def blue(image, target):
    return float(image[..., 2].mean())


def flat(*levels):
    return np.ones_like(PHOTO) * np.float32(levels)


def test_a_spec_is_met_with_the_widest_margin():
    """The first two ratios, (0.2 + a / 2) / 0.6 and (0.8 - a / 2) / 0.5, are equal at 1 / 1.1."""
    limits = {red: {"max": 0.6}, green: {"max": 0.5}, blue: {"max": 0.3}}
    tuner = Tuner(dict.fromkeys("abc", UNIT), [None], limits=limits, budget=40)
    spend(tuner, lambda p: flat(0.2 + p["a"] / 2, 0.8 - p["a"] / 2, 0.1 + (p["b"] - 0.7) ** 2))
    assert tuner.best_trial.loss == pytest.approx(1 / 1.1, abs=0.01)
    assert tuner.best_trial.scores["blue"] < 0.9 * 0.3
    assert tuner.best["c"] == 0.1
    assert tuner.optimizer.predict(tuner.best) == pytest.approx(tuner.best_trial.loss, rel=0.01)


def test_a_line_that_cannot_be_met_does_not_cost_the_others():
    limits = {red: {"max": 0.1}, green: {"max": 0.3}}
    tuner = Tuner(dict.fromkeys("ab", UNIT), [None], limits=limits, budget=40)
    spend(tuner, lambda p: flat(0.3 + (p["a"] - 0.6) ** 2, 0.2 + (p["b"] - 0.8) ** 2, 0))
    assert tuner.best_trial.scores["red"] < 0.31
    assert tuner.best_trial.scores["green"] <= 0.3


def test_a_limit_that_cannot_be_met_keeps_the_objective():
    """The last thousandth of `green` would cost four times the least `red`."""
    tuner = Tuner(dict.fromkeys("ab", UNIT), [None], red, limits={green: {"max": 0.1}}, budget=45)
    spend(tuner, lambda p: flat(0.1 + (p["b"] - 0.7) ** 2, 0.3 + (p["a"] - 0.6) ** 2 + p["b"] / 2000, 0))
    assert tuner.best_trial.scores["green"] < 0.306
    assert tuner.best_trial.scores["red"] < 0.105


@pytest.mark.parametrize("seed", range(3))
def test_the_margin_survives_a_fresh_capture(seed):
    rng = np.random.default_rng(seed)

    def render(params):
        return flat(0.9 - params["a"], (0.2 + params["a"]) * (1 + rng.normal(0, 0.015)), 0).clip(0.01)

    tuner = spend(Tuner({"a": UNIT}, [None], red, 50, seed, limits={green: {"max": 0.7}}), render)
    assert np.mean([green(render(tuner.best), None) <= 0.7 for _ in range(200)]) > 0.95
    assert tuner.best["a"] > 0.42


def test_a_register_is_rounded_to_the_side_that_meets_the_limit():
    parameters = {"code": {"range": [0, 200], "type": "int", "default": 100}, "a": UNIT}
    tuners = (
        Tuner(parameters, [None], red, limits={green: {"max": 0.45}}, budget=40, seed=n) for n in range(7)
    )

    def render(params):
        steps = params["code"] - 100
        return flat(0.2 + (params["a"] - 0.8) ** 2 + 1e-4 * (steps - 30) ** 2, 0.01 + (steps / 4) ** 2, 0)

    codes, values = np.transpose([[*spend(tuner, render).best.values()] for tuner in tuners])
    assert codes.max() == np.median(codes) == 102 and np.median(values) == pytest.approx(0.8, abs=0.05)
