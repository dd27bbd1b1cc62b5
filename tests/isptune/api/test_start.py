"""`start` and `Result.preview`, against the true renders of a small ISP on two sensors."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from skimage import data

import isptune
from isptune.preview.preview import Preview, proxy_of, scene_of
from isptune.proxies.transfer.effects import read_effects

PARAMETERS = {
    "gain": {"range": [0.5, 3], "log": True, "default": 1},
    "red": {"range": [0.6, 1.6], "default": 1},
    "blue": {"range": [0.6, 1.6], "default": 1},
    "curve": {"range": [0.6, 1.6], "default": 1},
    "color": {"range": [0.5, 2], "default": 1},
    "blur": {"range": [0, 1], "default": 0.3},
    "mode": {"choices": ["plain", "warm", "dull"]},
}


def isp(image, p):
    image = image + p["blur"] * (cv2.GaussianBlur(image, (0, 0), 1.2) - image)
    image = p["gain"] * (image * np.float32([p["red"], 1, p["blue"]])).clip(0) ** p["curve"]
    grey = image.mean(axis=2, keepdims=True)
    image = grey + p["color"] * (image - grey) + (p["mode"] == "warm") * grey * (1 - grey) * [0.2, 0, -0.2]
    return np.float32(np.clip(image - (p["mode"] == "dull") * 0.1 * image**2, 0, 1))


def sensor(photos, gains, power, noise):
    targets = [
        np.float32(cv2.resize(photo(), (64, 48), interpolation=cv2.INTER_AREA) / 255) for photo in photos
    ]
    rng = np.random.default_rng(0)
    return [np.float32(t**power * gains + rng.normal(0, noise, t.shape)) for t in targets], targets


FIRST = sensor([data.astronaut, data.coffee], [0.7, 0.8, 0.9], 1.0, 0.02)
SECOND = sensor([data.chelsea, data.rocket], [0.7, 0.6, 0.5], 1.15, 0.03)


@pytest.fixture(scope="module")
def first():
    return isptune.tune(isp, PARAMETERS, *FIRST, budget=30)


@pytest.fixture(scope="module")
def cold(first):
    """The loss that 25 trials reach from the first run's values alone."""
    parameters = {name: spec | {"default": first.params[name]} for name, spec in PARAMETERS.items()}
    return isptune.tune(isp, parameters, *SECOND, budget=25).scores["mse"]


def test_five_trials_from_an_earlier_run_match_twenty_five_from_its_values(first, cold):
    second = isptune.tune(isp, PARAMETERS, *SECOND, budget=5, start=first)
    assert second.scores["mse"] < 1.03 * cold < 0.3 * second.trials.loss[0] and not second.notes
    assert second.trials.gain[0] == first.params["gain"]
    # So few trials teach little, so the earlier run's effects are handed on.
    assert second.effects.settings == first.effects.settings and second.effects.best == second.params


def test_parameters_are_matched_by_name_in_any_order_and_range(first, cold, tmp_path):
    first.save(tmp_path / "first.npz")
    parameters = dict(reversed(PARAMETERS.items())) | {"gain": {"range": [1, 4]}, "unused": {"range": [0, 1]}}
    parameters["mode"] = {"choices": ["new", "warm", "plain"]}
    tuner = isptune.Tuner(parameters, SECOND[1], budget=6, start=tmp_path / "first.npz")
    while params := tuner.ask():
        tuner.tell(params, [isp(image, params) for image in SECOND[0]])
    assert tuner.best_trial.loss < 1.05 * cold and (tmp_path / "first.npz").stat().st_size < 100_000
    frame = tuner.result().frame(isp(SECOND[0][0], tuner.best))
    assert frame.predict(frame.setting({"unused": 0.9})).error == np.inf


def test_a_changed_isp_is_found_out_and_costs_nothing(first, caplog):
    def changed(image, p):
        return isp(image, p | {"gain": 2 / p["gain"], "red": p["blue"], "blue": p["red"]})

    second = isptune.tune(changed, PARAMETERS, *SECOND, budget=40, start=first)
    assert "does not respond as it did" in second.notes[0] and second.notes[0] in caplog.text
    assert second.scores["mse"] < 1.05 * isptune.tune(changed, PARAMETERS, *SECOND, budget=40).scores["mse"]
    assert second.effects.settings != first.effects.settings


def test_a_guided_run_resumes_from_its_journal_and_is_a_start_itself(first, tmp_path):
    whole = isptune.tune(isp, PARAMETERS, *SECOND, budget=4, start=first)
    for budget in 2, 4:
        resumed = isptune.tune(
            isp, PARAMETERS, *SECOND, budget=budget, start=first, journal=tmp_path, version="1"
        )
    assert resumed.params == whole.params
    assert isptune.Tuner(PARAMETERS, FIRST[1], start=tmp_path).ask() == whole.params


def test_a_setting_that_fails_is_followed_by_a_shorter_step(first):
    tuner = isptune.Tuner(PARAMETERS, SECOND[1], start=first)
    tuner.tell(start := tuner.ask(), [isp(image, start) for image in SECOND[0]])
    step = tuner.ask()
    assert tuner.ask([step]) is None
    tuner.tell(step, None)
    full, shorter = (tuner.space.encode(one) - tuner.space.encode(start) for one in (step, tuner.ask()))
    assert 0.1 < full[:-1] @ shorter[:-1] / (full[:-1] @ full[:-1]) < 0.6


@pytest.mark.parametrize("grey", [False, True])
def test_a_preview_shows_the_change_of_a_frame_that_no_trial_saw(first, grey):
    source = np.float32(0.8 * data.rocket()[:300, :290] / 255)
    source += np.random.default_rng(1).normal(0, 0.02, source.shape)
    changes = [{"gain": 1.15 * first.params["gain"]}, {"blur": first.params["blur"] + 0.3}]
    for change in changes + [{"red": 1.2 * first.params["red"], "color": 0.8}] * (not grey):
        shown, true = (isp(source, first.params | one) for one in ({}, change))
        if grey:
            shown, true = shown.mean(axis=2), true.mean(axis=2)
        preview = first.preview(shown, change, None if grey else source)
        assert np.square(preview - true).sum() < (0.3 if grey else 0.1) * np.square(shown - true).sum()


@pytest.mark.parametrize(
    ("rendered", "source", "cause"),
    [
        (np.full((8, 8, 4), 0.5), None, "HxW or HxWx3"),
        (np.full((8, 8, 3), 200.0), None, "rendered: it"),
        (np.full((8, 8, 3), 0.5), np.zeros((9, 8)), "source: its shape"),
    ],
)
def test_a_bad_frame_gets_its_cause(first, rendered, source, cause):
    with pytest.raises(isptune.IsptuneError, match=cause):
        first.preview(rendered, {"red": 1.1}, source)


def test_a_bad_start_gets_its_cause(first, tmp_path):
    first.save(tmp_path / "whole.npz")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "whole.npz").read_bytes()[:5000])
    causes = {
        tmp_path / "cut.npz": "damaged",
        tmp_path / "no": "not found",
        tmp_path: "best.yaml",
        3: "a path",
    }
    for start, cause in causes.items():
        with pytest.raises(isptune.IsptuneError, match=f"start: .*{cause}"):
            isptune.Tuner(PARAMETERS, FIRST[1], start=start)
    with pytest.raises(isptune.IsptuneError, match="none of the parameters"):
        isptune.Tuner({"other": {"range": [0, 1]}}, FIRST[1], start=first)


def test_effects_of_version_1_still_preview():
    """The file is `first`, saved. This fails if the features change and the version does not."""
    effects = read_effects(Path(__file__).parents[2] / "fixtures" / "effects-v1.npz")
    source, params = SECOND[0][0], effects.best | {"blur": 0.1, "red": 1.05 * effects.best["red"]}
    shown, true = isp(source, effects.best), isp(source, params)
    frame = Preview(proxy_of(effects), effects.space, effects.best, [scene_of(shown, source)])
    (preview,) = frame.predict(params)
    assert np.square(preview - true).sum() < 0.05 * np.square(shown - true).sum()
