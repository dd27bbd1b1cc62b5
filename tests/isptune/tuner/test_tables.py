"""Curves and grids at their full resolution, against planted lenses and tone curves."""

import cv2
import numpy as np
import pytest
from skimage import data

import isptune
from isptune import Tuner
from isptune.color import linear_to_srgb

Y, X = np.mgrid[-1:1:132j, -1:1:176j]
PHOTOS = [
    np.float32(photo()[::6, ::6][:48, :64] / 255) for photo in (data.astronaut, data.coffee, data.rocket)
]
GRID = {"range": [1, 4], "default": [[1.0] * 17] * 13, "shape": "smooth"}
LINE = np.linspace(0, 1, 33)
CURVE = {"range": [0, 1], "default": LINE.tolist(), "shape": "rising"}
WAVY = LINE + 0.025 * np.sin(7 * np.pi * LINE)


def lens(channel):
    """Off centre, with a ripple, and another for each channel."""
    radius2 = (X - 0.2 - 0.05 * channel) ** 2 + 0.6 * (Y + 0.15) ** 2
    return (1 + 0.05 * np.sin(5 * X + channel) * np.cos(4 * Y)) / (
        1 + (0.9 + 0.1 * channel) * radius2 / (1 + 0.3 * radius2)
    )


FIELD = 0.3 * np.dstack([lens(channel) for channel in range(3)])


def shaded(tables, light=FIELD):
    gains = np.dstack([cv2.resize(np.float32(table), light.shape[1::-1]) for table in tables])
    return np.float32(np.rint(255 * linear_to_srgb((light * gains).clip(0, 1))) / 255)


def unevenness(image):
    blocks = cv2.resize(image**2.2, (11, 11), interpolation=cv2.INTER_AREA)
    return (1 - blocks.min(axis=(0, 1)) / blocks.max(axis=(0, 1))).max()


def curved(params, image):
    return np.float32(np.interp(image, LINE, params["curve"]))


def spend(tuner, render, workers=1):
    flying = []
    while True:
        while len(flying) < workers and (params := tuner.ask(flying)):
            flying.append(params)
        if not flying:
            return tuner
        tuner.tell(params := flying.pop(), render(params))


@pytest.mark.parametrize(("turn", "workers", "noise"), [(np.asarray, 1, 0), (np.flipud, 4, 0.003)])
def test_three_shading_tables_are_flat_in_ten_trials_whichever_way_they_lie(turn, workers, noise):
    rng = np.random.default_rng(0)

    def render(params):
        return shaded([turn(params[name]) for name in "rgb"])

    tuner = Tuner(dict.fromkeys("rgb", GRID), [np.full(FIELD.shape, 0.62, np.float32)], budget=10)
    spend(tuner, lambda params: [render(params) + rng.normal(0, noise, FIELD.shape)], workers)
    assert unevenness(render(tuner.space.defaults)) > 0.4
    assert unevenness(render(tuner.best)) < 0.02
    assert len(tuner.trials) == 10


def test_a_curve_follows_detail_that_its_knots_cannot_within_its_constraints():
    targets = [curved({"curve": WAVY}, photo) for photo in PHOTOS]
    tuner = Tuner({"curve": CURVE}, targets, budget=12, constraints=["curve[0] == 0", "curve[32] == 1"])
    spend(tuner, lambda params: [curved(params, photo) for photo in PHOTOS])
    assert all(tuner.space.allows(trial.params) for trial in tuner.trials)
    assert np.abs(tuner.best["curve"] - WAVY).max() < 0.005
    assert tuner.best_trial in tuner.candidates


def test_a_list_is_found_to_act_by_place_where_it_does():
    radii = np.linspace(0, 1.5, 24)
    right = 1 + radii**2 / 2 + 0.06 * np.sin(12 * radii) ** 2
    scene = np.float32(cv2.resize(data.astronaut(), X.shape[::-1]) / 600)

    def render(gains):
        return [np.float32(scene * np.interp(np.hypot(X, Y), radii, gains)[..., None])]

    tuner = Tuner({"gains": GRID | {"default": [1.0] * 24}}, render(right), budget=7)
    assert np.abs(spend(tuner, lambda p: render(p["gains"])).best["gains"] - right)[1:21].max() < 0.02


def test_a_grid_does_not_learn_what_differs_from_scene_to_scene():
    rng = np.random.default_rng(0)
    blotches = [cv2.resize(rng.normal(0, 0.03, (6, 8)), (64, 48))[..., None] for _ in PHOTOS]
    targets = [np.float32(0.6 * photo * (1 + own)) for photo, own in zip(PHOTOS, blotches, strict=True)]
    tuner = Tuner({"gains": GRID}, targets, budget=8)
    spend(
        tuner,
        lambda p: [0.5 * photo * cv2.resize(np.float32(p["gains"]), (64, 48))[..., None] for photo in PHOTOS],
    )
    assert np.std(tuner.best["gains"]) < 0.012 and np.mean(tuner.best["gains"]) == pytest.approx(
        1.2, abs=0.01
    )


def test_a_table_that_does_nothing_keeps_its_values():
    parameters = {"gain": {"range": [0.5, 2], "default": 1}, "curve": CURVE}
    tuner = Tuner(parameters, [0.8 * PHOTOS[0] ** 1.1], budget=25)
    assert spend(tuner, lambda p: [p["gain"] * PHOTOS[0]]).best["curve"] == CURVE["default"]


def test_solving_goes_on_from_a_state_or_a_journal(tmp_path):
    targets = [curved({"curve": WAVY}, photo) for photo in PHOTOS]
    steady = Tuner({"curve": CURVE}, targets, budget=9)
    for _ in range(3):
        steady.tell(params := steady.ask(), [curved(params, photo) for photo in PHOTOS])
    restored = Tuner({"curve": CURVE}, targets, budget=9)
    restored.restore(steady.state())
    for tuner in steady, restored:
        spend(tuner, lambda params: [curved(params, photo) for photo in PHOTOS])
    assert restored.trials == steady.trials and steady.state() is None

    calls = []

    def render(image, params):
        calls.append(params)
        return curved(params, image)

    for _ in range(2):
        result = isptune.tune(
            render, {"curve": CURVE}, PHOTOS, targets, budget=9, journal=tmp_path, version="1"
        )
        assert (result.params, len(calls)) == (steady.best, 9 * len(PHOTOS))
