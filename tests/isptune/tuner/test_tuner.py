"""Telling any setting, dropped captures, and saving the state."""

import cv2
import numpy as np
import pytest

from isptune import Tuner
from isptune.errors import IsptuneError
from isptune.proxies.kernel import proxy

from .toys import GRAIN, PHOTO, PLANTED, TONE, spend, tone

TARGET = tone(PLANTED) + GRAIN


@pytest.fixture
def small_proxy(monkeypatch):
    monkeypatch.setattr(proxy, "CAPACITY", 12)


@pytest.mark.usefixtures("small_proxy")
def test_a_repeat_that_scores_lower_enters_the_proxy():
    tuner = spend(Tuner(TONE, [TARGET], budget=8, noisy=False), tone)
    repeated = tuner.trials[1].params
    tuner.tell(repeated, [TARGET + GRAIN / 10])
    tuner.budget = 20
    assert spend(tuner, tone).best == repeated
    assert tuner.optimizer.predict(repeated) < GRAIN.var()


def test_the_first_trials_may_fail_or_be_any_setting():
    tuner = Tuner(TONE, [TARGET], budget=35)
    tuner.tell({"gain": 3}, None)
    with pytest.raises(IsptuneError, match="no best setting"):
        _ = tuner.best
    tuner.tell({}, None)
    tuner.tell({"gamma": 2}, [tone(tuner.space.defaults | {"gamma": 2})])
    assert spend(tuner, tone).best == pytest.approx(PLANTED, abs=0.05)


@pytest.mark.parametrize(
    ("gain", "constraints"), [({"range": [0.75, 4]}, []), ({}, ["gain >= 0.75"])], ids=["range", "constraint"]
)
def test_a_baseline_that_is_not_allowed_is_scored_but_not_recommended(gain, constraints):
    parameters = {name: TONE[name] | {"default": PLANTED[name]} for name in TONE}
    parameters["gain"] |= gain
    tuner = spend(Tuner(parameters, [TARGET], budget=25, constraints=constraints), tone)
    assert tuner.trials[0].params == PLANTED
    assert 0.75 <= tuner.best["gain"] < 0.76


def test_a_setting_that_gives_a_black_frame_has_failed():
    tuner = spend(Tuner(TONE, [TARGET], budget=40), lambda p: tone(p) * (p["gamma"] <= 1.3))
    assert {trial.error for trial in tuner.trials} == {None, "the ISP's output is blank"}
    assert 1.2 < tuner.best["gamma"] <= 1.3


@pytest.mark.parametrize("dropped", [1, 3, 6, 8])
def test_one_dropped_capture_leaves_the_noise_model_on(dropped):
    rng, flat = np.random.default_rng(0), cv2.GaussianBlur(PHOTO, (0, 0), 2)

    def render(params):
        return tone(params, flat + rng.normal(0, 0.06, flat.shape).astype(np.float32))

    def expected(params):
        return np.mean([(render(params) - target) ** 2 for _ in range(20)])

    target = tone(PLANTED | {"blur": 0}, flat)
    tuner = Tuner(TONE, [target], budget=40, noisy=True)
    spend(tuner, lambda params: None if len(tuner.trials) + 1 == dropped else render(params))
    assert expected(tuner.best) < 1.2 * expected(PLANTED | {"blur": 1})


@pytest.mark.usefixtures("small_proxy")
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_restored_tuner_proposes_exactly_the_same(tmp_path, noise):
    rng, parameters = np.random.default_rng(0), TONE | {"unused": {"range": [0, 9], "default": [1, 2]}}
    steady, restored = (Tuner(parameters, [TARGET], budget=22, limits={"l1": {"max": 0.05}}) for _ in "ab")
    while params := steady.ask():
        np.savez(tmp_path / "state.npz", allow_pickle=False, **restored.state())
        restored = Tuner(parameters, [TARGET], budget=22, limits={"l1": {"max": 0.05}})
        restored.restore(dict(np.load(tmp_path / "state.npz")))
        assert restored.ask() == params
        images = None if len(steady.trials) in (2, 9) else [tone(params) + rng.normal(0, noise, PHOTO.shape)]
        for tuner in (steady, restored):
            tuner.tell(params, images)
    assert restored.trials == steady.trials
    assert restored.best == steady.best


def test_trials_that_moved_a_fixed_parameter_teach_but_are_never_the_best():
    tuner = Tuner(TONE, [tone(PLANTED)], budget=20, fixed=["lift"], constraints=["gain + lift / 16 >= 0.8"])
    tuner.tell(PLANTED, [tone(PLANTED)])
    spend(tuner, tone)
    assert [trial.params["lift"] for trial in tuner.trials] == [5] + [0] * 19
    assert tuner.best["lift"] == 0 and tuner.candidates == tuner.trials[1:]
    assert tuner.best_trial.loss < tuner.trials[1].loss / 20


@pytest.mark.parametrize(
    ("change", "constraints", "allowed"),
    [
        ({"gain": {"range": [0.8, 4], "default": 1}}, [], lambda p: p["gain"] >= 0.8),
        ({}, ["gain + gamma <= 2"], lambda p: p["gain"] + p["gamma"] <= 2 + 1e-9),
        ({"lift": {"choices": [-8, 0, 8], "default": 0}}, [], lambda p: p["lift"] in (-8, 0, 8)),
        ({"lift": 0}, [], lambda p: p["lift"] == 0),
    ],
    ids=["range", "constraint", "choices", "frozen"],
)
def test_recorded_trials_that_are_no_longer_allowed_are_never_recommended(change, constraints, allowed):
    earlier = [trial.params for trial in spend(Tuner(TONE, [TARGET], budget=20), tone).trials]
    tuner = Tuner(TONE | change, [TARGET], budget=32, constraints=constraints, noisy=False)
    for params in [earlier[0], *earlier[:0:-1]]:
        tuner.record(params, [tone(params)])
        assert allowed(tuner.best)
    tuner.inherited = 20
    assert all(allowed(trial.params) for trial in spend(tuner, tone).candidates)
    assert allowed(tuner.best)
    assert tuner.best_trial.loss < tuner.trials[0].loss / 10


def test_a_wider_range_goes_on_from_shuffled_trials_without_another_opening():
    narrow = TONE | {"gamma": {"range": [0.9, 1.1], "default": 1}}
    earlier = [trial.params for trial in spend(Tuner(narrow, [TARGET], budget=25), tone).trials]
    tuner = Tuner(TONE, [TARGET], budget=35, noisy=False)
    for params in [earlier[0], *earlier[:0:-1]]:
        tuner.record(params, [tone(params)])
    tuner.inherited = 25
    assert spend(tuner, tone).best_trial.loss < 1.1 * GRAIN.var()
