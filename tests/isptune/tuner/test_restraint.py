"""The result keeps the user's value for every parameter that earns nothing."""

import numpy as np
import pytest

from isptune import Tuner, run
from isptune.config.yamlfile import yaml_text
from isptune.isps.raw import RawIsp
from isptune.space import Space

from .toys import GRAIN, PHOTO, PLANTED, TONE, spend, tone

IDLE = {
    "black_sun": {"range": [0, 1], "default": 0.123456789012},
    "defects": {"range": [0, 255], "type": "int", "default": 64},
    "correct": {"choices": [True, False], "default": True},
    "flicker": {"choices": ["hz50", "hz60", "none"], "default": "hz60"},
    "period": {"range": [1, 9], "default": 2, "when": {"flicker": "hz50"}},
    "curve": {"range": [0, 255], "type": "int", "shape": "rising", "default": [0, 90, 150, 210, 255]},
}


def changed(tuner):
    return {name for name, value in tuner.best.items() if value != tuner.space.defaults[name]}


@pytest.mark.parametrize(
    ("grain", "noise", "workers", "budget"),
    [(1, 0, 1, 60), (1, 0, 1, 30), (0, 0, 1, 60), (0, 0.01, 1, 60), (1, 0, 6, 70)],
    ids=["clean", "short", "exact", "noisy", "parallel"],
)
def test_parameters_that_do_nothing_keep_their_values(grain, noise, workers, budget):
    rng = np.random.default_rng(1)
    tuner = Tuner(TONE | IDLE, [tone(PLANTED) + grain * GRAIN], budget=budget)
    spend(tuner, lambda params: tone(params) + rng.normal(0, noise, PHOTO.shape), workers)
    assert changed(tuner) == set(TONE)
    assert tuner.best_trial.loss < 1.15 * GRAIN.var()
    assert len(tuner.trials) == budget


@pytest.mark.parametrize("seed", [6, 8])
def test_a_short_run_on_a_noisy_rig_ships_no_idle_change(seed):
    rng = np.random.default_rng(seed)
    tuner = Tuner(
        {name: TONE[name] for name in ("gain", "gamma")} | IDLE, [tone(PLANTED)], budget=25, seed=seed
    )
    spend(tuner, lambda params: tone(PLANTED | params) + rng.normal(0, 0.03, PHOTO.shape))
    assert changed(tuner) == {"gain", "gamma"}


def test_a_spec_that_is_met_exactly_ships_no_idle_change():
    tuner = Tuner({"gain": TONE["gain"]} | IDLE, [tone(PLANTED)], "margin", 20, limits={"l1": {"max": 0.05}})
    assert changed(spend(tuner, lambda params: tone(PLANTED | params))) == {"gain"}


def test_idle_parameters_under_constraints_keep_their_values():
    register = {"range": [0, 100], "type": "int"}
    starts = {"a": 20, "b": 30, "c": 50, "low": 40, "high": 41, "cap": 80}
    parameters = TONE | {name: register | {"default": start} for name, start in starts.items()}
    constraints = ["a + b + c == 100", "low < high", "100 * blur <= cap"]
    tuner = spend(Tuner(parameters, [tone(PLANTED) + GRAIN], budget=50, constraints=constraints), tone)
    assert changed(tuner) == set(TONE)


def test_of_two_parameters_that_do_the_same_only_one_is_changed():
    parameters = TONE | {"trim": {"range": [0.9, 1.1], "default": 1}}
    tuner = Tuner(parameters, [tone(PLANTED) + GRAIN], budget=50)
    assert changed(spend(tuner, lambda p: tone(p | {"gain": p["gain"] * p["trim"]}))) == set(TONE)


def test_a_small_gain_is_kept():
    parameters = TONE | {"clean": {"range": [0, 1], "default": 0}}
    tuner = Tuner(parameters, [tone(PLANTED) + GRAIN], budget=50)
    assert spend(tuner, lambda p: tone(p) + 0.02 * p["clean"] * GRAIN).best["clean"] > 0.9


def test_a_larger_budget_goes_on_from_a_spent_one():
    tuner = spend(Tuner(TONE | IDLE, [tone(PLANTED) + GRAIN], budget=14), tone)
    tuner.budget = 60
    assert changed(spend(tuner, tone)) == set(TONE)
    assert tuner.best_trial.loss < 1.02 * GRAIN.var()


def test_trials_that_put_nothing_back_still_give_their_best():
    many = {f"idle_{k}": {"range": [0, 1]} for k in range(300)}
    tuner = Tuner(TONE | many, [tone(PLANTED) + GRAIN], budget=2)
    for change in ({}, dict.fromkeys(many, 0.7) | {"gain": 0.95}):
        tuner.tell(change, [tone(tuner.space.defaults | change)])
    assert tuner.best["gain"] == 0.95


def test_a_search_that_inherits_its_trials_still_searches():
    earlier = spend(Tuner(TONE | IDLE, [tone(PLANTED) + GRAIN], budget=40), tone)
    tuner = Tuner(TONE | IDLE, [tone(PLANTED | {"gain": 0.8, "blur": 0.2}) + GRAIN], budget=44)
    for trial in earlier.trials:
        tuner.tell(trial.params, [tone(trial.params)])
    tuner.inherited = 40
    assert tuner.ask() == tuner.optimizer.ask(inherited=40)
    assert spend(tuner, tone).best_trial.loss < 1.1 * GRAIN.var()


def test_a_colorchecker_leaves_sharpening_and_denoising_alone(shared, tmp_path):
    shot = {
        "file": str(shared / "raw/infinite-isp/Indoor1_2592x1536_8bit_GRBG.raw"),
        "raw": {"pattern": "GRBG", "width": 2592, "height": 1536, "bits": 8, "black": 12.5},
    }
    shot["raw"]["gains"] = [1.769, 1, 1.641]
    job = {"data": {"colorchecker": shot}, "isp": {"builtin": "raw"}, "objective": "mse"}
    (tmp_path / "job.yaml").write_text(yaml_text(job | {"metrics": {"color_accuracy": {"norm": 1}}}))
    result, defaults = run(tmp_path / "job.yaml", out=tmp_path / "run"), Space(RawIsp.parameters).defaults
    detail = [name for name in defaults if "sharpen" in name or "_nr_" in name]
    assert [name for name in detail if result.params[name] != defaults[name]] == []
    assert result.metrics["tuned"]["color_accuracy"] < 3
