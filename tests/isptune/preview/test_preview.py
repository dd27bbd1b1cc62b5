"""Previews against the true renders of a small ISP."""

import cv2
import numpy as np
import pytest
from skimage import color, data

from isptune.capture import Capture, Sample, Window
from isptune.errors import IsptuneError
from isptune.preview.looks import Steering
from isptune.preview.preview import Preview, proxy_of
from isptune.proxies.transfer.effects import MOST
from isptune.proxies.transfer.features import features
from isptune.proxies.transfer.scenes import Scene, scenes_of
from isptune.proxies.transfer.view import Region, changed
from isptune.renders.cache import Render
from isptune.search.effects import learned
from isptune.space import Space

PARAMETERS = {
    "gain": {"range": [0.7, 1.4], "default": 1},
    "red": {"range": [0.8, 1.25], "default": 1},
    "blue": {"range": [0.8, 1.25], "default": 1},
    "curve": {"range": [0.7, 1.4], "default": 1},
    "colour": {"range": [0.5, 1.5], "default": 1},
    "blur": {"range": [0, 1], "default": 0.5},
    "invert": {"choices": [False, True]},
    "mode": "fixed",
}
NOISE = np.random.default_rng(0).normal(0, 0.02, (64, 80, 3))
INPUTS = [np.float32(0.8 * photo()[:384:6, :400:5] / 255 + NOISE) for photo in (data.astronaut, data.coffee)]


def isp(image, p):
    image = image + p["blur"] * (cv2.GaussianBlur(image, (0, 0), 1.2) - image)
    image = p["gain"] * (image * np.float32([p["red"], 1, p["blue"]])).clip(0) ** p["curve"]
    grey = image.mean(axis=2, keepdims=True)
    return np.clip(grey + p["colour"] * (image - grey), 0, 1)


def preview_of(space, settings, render, inputs):
    samples = [Sample(Capture(image), None) for image in inputs]
    renders = [Render(p, lambda p=p: [render(image, p) for image in inputs]) for p in settings]
    effects = learned(space, space.defaults, samples, renders)
    return Preview(proxy_of(effects), space, space.defaults, scenes_of(samples, renders[0].images()), renders)


def previewed(parameters=PARAMETERS, render=isp, count=50, inputs=INPUTS):
    """No trial inverts."""
    space, rng = Space(parameters), np.random.default_rng(0)
    settings = [space.defaults] + [space.sample(rng) | {"invert": False} for _ in range(count)]
    return preview_of(space, settings, render, inputs)


@pytest.fixture(scope="module")
def preview():
    return previewed()


def explained(preview, changes, render=isp, inputs=INPUTS):
    prediction = preview.predict(preview.setting(changes))
    true = np.array([render(image, prediction.params) for image in inputs])
    return 1 - np.square(true - prediction).sum() / np.square(true - preview.best_images).sum(), prediction


@pytest.mark.parametrize("changes", [{"gain": 1.1}, {"blur": 0.2}, {"red": 0.9, "colour": 1.2, "curve": 1.1}])
def test_a_preview_shows_nearly_all_of_the_true_change(preview, changes):
    share, prediction = explained(preview, changes)
    assert share > 0.95 and prediction.sure and not prediction.rendered


@pytest.mark.parametrize("room", [0, 20_000, 10**6])
def test_any_window_of_a_large_frame_is_predicted_as_its_pixels_are(preview, room):
    """Tiles, strips and what is held from the last window change nothing."""
    scene, params = (
        Scene(np.tile(preview.best_images[0], (5, 4, 1))[:301, :283]),
        preview.setting({"blur": 0.2}),
    )
    frame = Preview(preview.proxy, preview.space, preview.best, [scene])
    whole = changed(scene.picture, features(scene.picture), frame.mixing(params)).clip(0, 1)
    frame.view.room = room
    for window in scene.whole, Window(123, 7, 140, 125), Window(130, 130, 171, 153), Window(5, 255, 1, 2):
        np.testing.assert_allclose(
            frame.predict(params, [Region(0, window)])[0], whole[window.slices], atol=1e-4
        )


def test_a_rendered_setting_is_exact_and_an_untried_one_unsure(preview):
    prediction = preview.predict(tried := preview.proxy.effects.settings[7])
    assert prediction.rendered and prediction.error == 0
    assert np.array_equal(prediction, [isp(image, tried) for image in INPUTS])
    assert not preview.predict(preview.setting({"invert": True})).sure


@pytest.mark.parametrize(
    ("changes", "cause"), [({"gian": 1}, "did you mean"), ({"gain": 3}, "outside"), ({"mode": "x"}, "frozen")]
)
def test_a_bad_change_gets_its_cause(preview, changes, cause):
    with pytest.raises(IsptuneError, match=cause):
        preview.setting(changes)


def test_an_array_on_tiny_grey_pictures_after_many_trials():
    def render(image, p):
        return np.float32(np.interp(image, np.linspace(0, 1, 33), p["lut"]))

    lut = {"range": [0, 1], "default": np.linspace(0, 1, 33).tolist(), "shape": "rising"}
    inputs = [image[:20, :9, 1] for image in INPUTS]
    space, rng = Space({"lut": lut}), np.random.default_rng(0)
    near = [space.decode(space.origin + rng.normal(0, 0.04, len(space.free))) for _ in range(150)]
    preview = preview_of(space, [space.defaults, *near[1:]], render, inputs)
    assert (
        len(preview.proxy.effects.settings) == MOST and explained(preview, near[0], render, inputs)[0] > 0.95
    )
    kinked = sorted(np.clip(np.linspace(0, 1, 33) + 0.1 * (np.arange(33) % 2), 0, 1).tolist())
    assert not preview.predict(preview.setting({"lut": kinked})).sure


@pytest.mark.parametrize("way", [1, -1])
def test_each_worded_change_moves_its_own_measure_alone(preview, way):
    def measured(params):
        lab = color.rgb2lab(np.hstack([cv2.GaussianBlur(isp(i, params), (0, 0), 1.2) for i in INPUTS]))
        return lab[..., 0].mean(), lab[..., 0].std(), np.hypot(lab[..., 1], lab[..., 2]).mean()

    steering = Steering(preview)
    for number, look in enumerate(["brightness", "contrast", "saturation"]):
        steered = steering.steer(preview.best, {look: way})
        moves = way * np.subtract(measured(steered.params), measured(preview.best))
        assert not steered.unmet and moves[number] > 0.7
        assert np.abs(np.delete(moves, number)).max() < moves[number] / 3
    warmer = steering.steer(preview.best, {"warmth": way}).params
    assert way * np.log(warmer["red"] / warmer["blue"]) > 0.03


def test_a_look_moves_only_the_parameters_that_it_needs(preview):
    steered = Steering(preview).steer(preview.best, {"saturation": 1}).params
    changed = {name for name in steered if steered[name] != preview.best[name]}
    assert {"colour"} <= changed <= {"colour", "red", "blue"}  # The gains hold the greys still.


def test_a_look_that_the_isp_cannot_follow_says_so():
    frozen = previewed(PARAMETERS | {"red": 1, "blue": 1, "colour": 1}, count=20)
    steered = Steering(frozen).steer(frozen.best, {"warmth": 1})
    assert "cannot" in steered.unmet["warmth"] and steered.params == frozen.best
