import os
import time
from itertools import combinations

import numpy as np
import pytest

import isptune

INPUTS = list(np.random.default_rng(0).uniform(0.1, 0.6, (2, 24, 24, 3)).astype(np.float32))
PARAMETERS = {
    "gain": {"range": [0.5, 2], "default": 1},
    "shift": {"range": [0, 3], "type": "int", "default": 0},
    "curve": {"choices": ["linear", "root", "square"], "default": "linear"},
}
PLANTED = {"gain": 1.3, "shift": 2, "curve": "square"}


def render(image, params):
    power = {"linear": 1, "root": 0.5, "square": 2}[params["curve"]]
    return params["gain"] * image**power + 0.05 * params["shift"]


TARGETS = [render(image, PLANTED) for image in INPUTS]


def test_a_closure_runs_here_within_its_budget_and_finds_the_planted_setting():
    calls = []

    def counted(image, params):
        calls.append((os.getpid(), params))
        return render(image, params)

    result = isptune.tune(counted, PARAMETERS, INPUTS, TARGETS, budget=40)
    assert result.params == pytest.approx(PLANTED, abs=0.02)
    assert (os.getpid(), result.params) in calls
    assert len(calls) <= 40 * len(INPUTS)
    assert len(result.trials) == 40
    assert result.trials["loss"].min() == result.scores["mse"]


def test_failures_are_recorded_and_the_run_goes_on():
    def fragile(image, params):
        if params["gain"] > 1.45:
            raise OverflowError("too bright")
        return render(image, params) * (np.nan if params["curve"] == "root" else 1)

    result = isptune.tune(fragile, PARAMETERS, INPUTS, TARGETS, budget=50)
    failed = result.trials.dropna(subset="error")
    assert 0 < len(failed) < 20
    assert ((failed["gain"] > 1.45) | (failed["curve"] == "root")).all()
    assert result.params == pytest.approx(PLANTED, abs=0.03)


def test_a_finite_space_ends_early_without_repeats():
    small = PARAMETERS | {"gain": 1.3}
    result = isptune.tune(render, small, INPUTS, TARGETS, budget=100, noisy=False)
    assert len(result.trials) == len(result.trials.drop_duplicates(["shift", "curve"])) == 12
    assert result.params == PLANTED


def test_workers_keep_several_trials_in_flight(tmp_path):
    def slow(image, params):
        began = time.time()
        time.sleep(0.4)
        (tmp_path / str(began)).write_text(str(time.time()))
        return image * params["gain"]

    isptune.tune(slow, {"gain": PARAMETERS["gain"]}, INPUTS[:1], INPUTS[:1], budget=14, workers=2)
    spans = sorted((float(path.name), float(path.read_text())) for path in tmp_path.iterdir())
    assert len(spans) == 14
    assert any(later[0] < earlier[1] for earlier, later in combinations(spans, 2))


def test_a_journal_resumes_only_the_same_version(tmp_path):
    calls = []

    def counted(image, params):
        calls.append(params)
        return render(image, params)

    for budget, version, total in ((6, "a", 6), (9, "a", 9), (3, "b", 12)):
        isptune.tune(
            counted, PARAMETERS, INPUTS[:1], TARGETS[:1], budget=budget, journal=tmp_path, version=version
        )
        assert len(calls) == total


def test_the_output_need_not_have_the_inputs_size():
    targets = [1.5 * image[::2, ::2, 0] for image in INPUTS]
    gain = {"gain": PARAMETERS["gain"]}
    result = isptune.tune(lambda x, p: p["gain"] * x[::2, ::2, 0], gain, INPUTS, targets, budget=15)
    assert result.params["gain"] == pytest.approx(1.5, abs=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"targets": TARGETS[:1]}, "2 inputs, 1 targets"),
        ({"targets": [TARGETS[0], TARGETS[1] * np.nan]}, r"targets\[1\]: it holds NaN"),
        ({"targets": [target[1:] for target in TARGETS]}, "fails at its starting values.*shape"),
        ({"objective": "sharpness"}, "unknown metric"),
        ({"budget": 0}, "at least one trial"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(isptune.IsptuneError, match=message):
        isptune.tune(
            **{"render": render, "parameters": PARAMETERS, "inputs": INPUTS, "targets": TARGETS} | change
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"render": lambda image, params: 255 * render(image, params)}, "starting values.*scale white to 1"),
        ({"inputs": [255 * image for image in INPUTS]}, r"inputs\[0\].*scale white to 1"),
        ({"inputs": [np.rint(60 * image) for image in INPUTS]}, r"inputs\[0\].*scale white to 1"),
        ({"targets": [255 * target for target in TARGETS]}, r"targets\[0\].*scale white to 1"),
        ({"inputs": [np.uint8(255 * image) for image in INPUTS]}, r"inputs\[0\].*uint8.*by 255"),
    ],
)
def test_pixels_on_another_scale_are_refused(change, message):
    test_bad_arguments_are_named(change, message)


@pytest.mark.parametrize("brightest", [1, 10, 100, 1e4])
def test_hdr_input_and_overshoot_are_no_faults(brightest):
    inputs = [brightest * image for image in INPUTS]
    gain = {"gain": {"range": [1e-5, 1e3], "log": True, "default": 2}}
    result = isptune.tune(lambda x, p: p["gain"] * x, gain, inputs, INPUTS, budget=12)
    assert result.trials["error"].isna().all()


def test_a_journal_is_not_shared_between_grey_and_rgb_targets(tmp_path):
    grey = [INPUTS[0][..., 0]]
    for targets in (grey, [np.dstack(grey * 3)]):
        isptune.tune(render, PARAMETERS, grey, targets, budget=2, journal=tmp_path, version="a")
