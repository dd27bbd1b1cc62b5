"""Influence, idle parameters and unexplored ones."""

import numpy as np

from isptune import Tuner

from .toys import GRAIN, PHOTO, PLANTED, TONE, spend, tone


def test_every_entry_of_an_equality_has_influence():
    names = [row + column for row in "rgb" for column in "rgb"]
    parameters = {name: {"range": [-1, 2], "default": float(name[0] == name[1])} for name in names}
    matrix = np.float32([[1.4, -0.3, -0.1], [-0.2, 1.3, -0.1], [0, -0.3, 1.3]])
    constraints = [f"{row}r + {row}g + {row}b == 1" for row in "rgb"]
    tuner = Tuner(parameters, [PHOTO @ matrix.T + GRAIN], budget=40, constraints=constraints)
    spend(tuner, lambda p: PHOTO @ np.float32([p[name] for name in names]).reshape(3, 3).T)
    assert min(tuner.optimizer.influence().values()) > 0.03
    assert tuner.optimizer.idle() == tuner.optimizer.unexplored() == []


def test_an_idle_bound_takes_no_credit_for_what_it_bounds():
    parameters = TONE | {"cap": {"range": [0, 1], "default": 0.9}}
    tuner = spend(Tuner(parameters, [tone(PLANTED) + GRAIN], budget=40, constraints=["blur <= cap"]), tone)
    influence = tuner.optimizer.influence()
    assert influence["cap"] < influence["blur"] / 20


def test_an_array_is_one_parameter():
    parameters = {"gains": {"range": [0.5, 2], "default": [1, 1, 1]}, "unused": {"range": [0, 1]}}
    tuner = Tuner(parameters, [PHOTO * np.float32([1.1, 0.8, 1]) + GRAIN], budget=30)
    optimizer = spend(tuner, lambda p: PHOTO * np.float32(p["gains"])).optimizer
    assert list(optimizer.influence()) == ["gains", "unused"]
    assert optimizer.influence()["gains"] > 0.99
    assert optimizer.idle() == ["unused"]


def test_what_was_not_explored_is_not_called_idle():
    extra = {
        "mode": {"choices": ["a", "b", "c"]},
        "child": {"range": [0, 1], "when": {"mode": "c"}},
        "untouched": {"range": [0, 1]},
        "unused": {"range": [0, 1]},
    }
    tuner, rng = Tuner(TONE | extra, [tone(PLANTED) + GRAIN]), np.random.default_rng(0)
    assert tuner.optimizer.unexplored() == [*TONE, *extra]
    for trial in range(40):
        params = tuner.space.sample(rng) | {"mode": "ab"[trial % 2], "child": 0.5, "untouched": 0.5}
        tuner.tell(params, [tone(params)])
    assert tuner.optimizer.unexplored() == ["mode", "child", "untouched"]
    assert tuner.optimizer.idle() == ["unused"]


def test_a_few_trials_of_many_parameters_call_none_idle():
    parameters = TONE | {f"idle_{k}": {"range": [0, 1]} for k in range(200)}
    optimizer = spend(Tuner(parameters, [tone(PLANTED)], budget=5), tone).optimizer
    assert optimizer.idle() == []
    assert len(optimizer.unexplored()) > 150
