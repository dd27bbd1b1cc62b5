"""How much of each frame a trial renders: crops where they give the frame's pixels, and else few frames."""

from statistics import mode

import cv2
import numpy as np
import pytest

from .bench import EXTRA, SIDE, gain, grainy


def shading(image, strength):
    y, x = np.meshgrid(*(np.linspace(-1, 1, side, dtype="f4") for side in image.shape[:2]), indexing="ij")
    return image * (1 + strength * (x**2 + y**2) / 2)[..., None]


def local_tone(image, strength):
    return image + strength * (image - cv2.blur(image, (61, 61))) / 2


def exposed(image, p):
    return (image * p["gain"] * (0.3 / image.mean()) ** p["extra"]).clip(0, 1)


EFFECTS = {
    "shading": (shading, True),
    "auto exposure": (lambda image, strength: image * (0.3 / image.mean()) ** strength, True),
    "wide filter": (local_tone, False),
    "narrow filter": (lambda image, strength: image + strength * (cv2.blur(image, (5, 5)) - image), False),
}


@pytest.mark.parametrize("name", EFFECTS)
def test_an_effect_that_is_off_at_the_defaults_is_tuned_on_as_much_of_the_frame_as_it_needs(bench, name):
    effect, needs_frames = EFFECTS[name]
    bench.pairs(lambda x: effect(0.9 * x, 0.6))
    best = bench.tune(lambda x, p: effect(gain(x, p), p["extra"]).clip(0, 1), EXTRA, 14)
    assert best["extra"] == pytest.approx(0.6, abs=0.05)
    assert ("whole frames" in bench.notes) == needs_frames
    assert mode(bench.calls_of_trials()) <= 1 + needs_frames


def test_an_effect_that_shows_only_at_the_result_is_tuned_on_frames_after_all(bench):
    def render(image, p):
        return shading(image * (1 + p["extra"] / 2), max(p["extra"] - 0.5, 0))

    bench.pairs(lambda x: render(x, {"extra": 0.8}), lambda x: 0.5 * x)
    assert bench.tune(render, {"extra": EXTRA["extra"]}, 20)["extra"] == pytest.approx(0.8, abs=0.02)
    assert "misleading" in bench.notes and len(bench.result.trials) <= 20


def test_an_isp_that_takes_only_its_own_frame_size_gets_frames(bench):
    bench.pairs()
    best = bench.tune(lambda x, p: gain(x.reshape(SIDE, SIDE, 3), p))
    assert best["gain"] == pytest.approx(1.2, abs=0.01)
    assert "fails on crops" in bench.notes


@pytest.mark.parametrize("needs", ["shading", "its frame size"])
def test_crops_of_many_frames_share_one_in_their_own_places(bench, needs):
    def render(image, p):
        return shading(gain(image if needs == "shading" else image.reshape(640, 640, 3), p), p["extra"])

    bench.pairs(lambda x: shading(0.9 * x, 0.4), side=640)
    best = bench.tune(render, EXTRA, 14)
    assert best == pytest.approx({"gain": 0.9, "extra": 0.4}, abs=0.02)
    assert mode(bench.calls_of_trials()) == 1 and not bench.notes
    assert len(bench.calls) < 14 + 32


def test_later_trials_take_one_frame_where_that_gives_the_answer_of_all(bench):
    bench.pairs(lambda x: grainy(1.2 * x**1.1), train=3, side=256)
    render, keys = lambda x, p: gain(x, p) ** (1 + p["extra"]), {"budget": 30, "whole_frames": True}
    best = bench.tune(render, EXTRA, **keys)
    assert best == pytest.approx({"gain": 1.18, "extra": 0.1}, abs=0.01)
    assert mode(bench.calls_of_trials()[-15:]) == 1
    assert (calls := len(bench.calls)) < 3 * 12 + 18 + 20
    assert bench.tune(render, EXTRA, **keys) == best and len(bench.calls) <= calls + 2


def test_automatic_exposure_keeps_the_two_frames_that_tell_it_from_gain(bench):
    bench.pairs(lambda x: grainy(exposed(x, {"gain": 0.9, "extra": 0.6})), train=3, side=256)
    best = bench.tune(exposed, EXTRA, 30, whole_frames=True)
    assert best == pytest.approx({"gain": 0.9, "extra": 0.6}, abs=0.02)
    assert mode(bench.calls_of_trials()[-15:]) == 2


def test_frames_that_want_different_settings_all_have_their_say(bench):
    factors = iter([1.0, 1.3, 1.3, 1.2])
    bench.pairs(lambda x: next(factors) * x, train=3, side=256)
    assert 1.13 < bench.tune(gain, budget=24, whole_frames=True)["gain"] < 1.27


def test_a_long_run_survives_a_lower_budget_and_a_later_limit(bench):
    bench.pairs(side=256)
    bench.tune(gain, budget=24)
    bench.tune(gain, budget=2)
    assert not bench.notes
    best = bench.tune(gain, budget=24, keys={"limits": {"psnr": {"min": 30}}})
    assert best["gain"] == pytest.approx(1.2, abs=0.01)


def test_a_metric_of_the_users_own_gets_large_crops_and_its_own_score_of_the_set(bench):
    bench.pairs()
    bench.tune(gain, budget=2)
    (bench.folder / "mine.py").write_text(
        "import numpy as np\nfrom isptune.objectives.base import Metric\n"
        "class Worst(Metric):\n"
        "    def scores(self, images):\n"
        "        assert min(len(image) for image in images) >= 64\n"
        "        return np.array([image.mean() for image in images])\n"
        "    def score(self, images): return float(self.scores(images).max())\n"
    )
    bench.tune(gain, budget=2, keys={"objective": "mine:Worst"})
    each = [sample["default"]["mine:Worst"] for sample in bench.evaluation["samples"]]
    assert bench.result.metrics["default"]["mine:Worst"] == max(each) > min(each)
