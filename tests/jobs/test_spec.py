"""Limits with no objective, limits for one gain, conflicts, and previews."""

import numpy as np
import pytest

import isptune

METRICS = """
def level(image, target):
    return image.mean()

def peak(image, target):
    return image.max()
"""


@pytest.fixture
def flat(toy):
    """Captures whose mean is 0.2 at ISO 100 and 0.25 at ISO 800, with a peak of twice that."""
    rows = ["input,iso,split"]
    for n, (level, iso) in enumerate([(0.2, 100), (0.25, 800)] * 2):
        ramp = np.linspace(0, 2 * level, 32 * 32 * 3, dtype=np.float32).reshape(32, 32, 3)
        np.save(toy.folder / f"in{n}.npy", ramp[::-1] if n > 1 else ramp)
        rows.append(f"in{n}.npy,{iso},{'test' if n > 1 else 'train'}")
    (toy.folder / "pairs.csv").write_text("\n".join(rows))
    (toy.folder / "m.py").write_text(METRICS)
    toy.parameters = toy.parameters | {"lift": 0}
    return toy


def test_the_widest_margin_lies_midway_between_the_limits_of_two_gains(flat):
    limits = {"m:level": [{"iso": 100, "min": 0.24}, {"iso": [400, 1600], "max": 0.48}]}
    result = isptune.run(flat.job(objective="margin", limits=limits, budget=25), flat.out)
    assert result.params["gain"] == pytest.approx(np.sqrt(1.2 * 1.92), rel=0.05)
    evaluation = flat.read("evaluation.json")
    assert evaluation["status"] == "Meets the limits"
    assert [(row["where"], row["pass"]) for row in evaluation["limits"]] == [
        ("iso 100", True),
        ("iso 400 to 1600", True),
    ]
    assert evaluation["limits"][0]["tuned"] == pytest.approx(0.2 * result.params["gain"])
    assert result.metrics["tuned"]["loss"] < 0.85 < 1 < result.metrics["default"]["loss"]


def test_limits_that_conflict_are_named(flat):
    limits = {"m:level": {"min": 0.3}, "m:peak": {"max": 0.5}}
    verdict = isptune.run(flat.job(objective="margin", limits=limits, budget=25), flat.out).verdict
    assert all(word in verdict for word in ("m:level", "m:peak", "conflict"))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"limits": {"ssim": {"min": 95}}}, "limits.ssim: 95 is outside its range"),
        ({"limits": {"m:peak": {"max": 1, "iso": 200}}}, "no tuning capture has iso 200"),
        ({"objective": "margin"}, "limits: give some"),
        ({"previews": "nowhere"}, "previews: "),
    ],
)
def test_a_spec_that_cannot_be_judged_is_refused_before_any_trial(flat, keys, cause):
    assert cause in flat.error(**{"objective": "m:level"} | keys)
    assert all(params == {"gain": 1, "lift": 0} for params in flat.calls())


def test_harm_to_a_preview_is_in_the_verdict(toy):
    (toy.folder / "scenes").mkdir()
    np.save(toy.folder / "scenes" / "sky.npy", np.full((64, 64, 3), 0.8, np.float32))
    np.save(toy.folder / "scenes" / "wall.npy", np.full((64, 64, 3), 0.4, np.float32))
    verdict = isptune.run(toy.job(previews="scenes"), toy.out).verdict
    assert "sky.npy" in verdict and "clipped" in verdict and "wall" not in verdict
    assert toy.read("evaluation.json")["status"] != "Better"


def test_a_run_in_which_every_other_setting_crashes_says_so(toy):
    source = "def render(x, p):\n    assert p == {'gain': 1, 'lift': 0}, 'register locked'\n    return x\n"
    (toy.folder / "locked.py").write_text(source)
    result = isptune.run(toy.job({"python": "locked:render"}, budget=12), toy.out)
    failed = result.trials["error"].notna().sum()
    assert f"{failed} of 12" in result.verdict and "register locked" in result.verdict
    assert result.setting is None and "Keep the setting" not in result.verdict


def test_noise_is_no_wider_margin(toy):
    source = "import numpy as np\nR = np.random.default_rng(%d)\n"
    source += "def render(x, p):\n    return 1.4 * x + 0.05 + R.normal(0, 0.02, x.shape)"
    for seed in range(2):
        (toy.folder / "noisy.py").write_text(source % seed)
        job = toy.job({"python": "noisy:render"}, objective="margin", limits={"psnr": {"min": 30}}, budget=20)
        assert isptune.run(job, toy.out / str(seed)).setting is None


def test_a_spec_with_a_landscape_and_a_preview_that_the_isp_fails_on(flat):
    np.save(flat.folder / "odd.npy", np.full((20, 20, 3), 0.9, np.float32))
    (flat.folder / "fussy.py").write_text(
        "def render(x, p):\n    assert len(x) != 20\n    return x * p['gain']"
    )
    keys = {"limits": {"m:level": {"min": 0.3, "max": 0.4}}, "landscapes": ["gain"], "previews": "odd.npy"}
    assert flat.tune({"python": "fussy:render"}, objective="margin", **keys)["improved"]
    evaluation = flat.read("evaluation.json")
    assert min(evaluation["landscapes"][0]["real"]) < 1 < max(evaluation["landscapes"][0]["real"])
    assert any("odd.npy" in note for note in evaluation["notes"])


def test_a_run_that_found_nothing_better_hands_on_its_starting_values(toy):
    for n in (2, 3):
        np.save(toy.folder / f"target{n}.npy", np.load(toy.folder / f"in{n}.npy"))
    assert not toy.tune(budget=8)["improved"] and toy.read("best.yaml")["gain"] != 1
    assert "own folder" in toy.error({"python": "toy:render", "start": "out"})
    toy.out = toy.folder / "next"
    toy.tune({"python": "toy:render", "start": "out"}, budget=2)
    assert [row["default"] for row in toy.read("evaluation.json")["parameters"]] == [1, 0]


def test_an_isp_that_renders_mid_grey_as_black_is_refused(toy):
    (toy.folder / "dark.py").write_text("def render(x, p):\n    return x * p['gain'] / 30")
    job = {"data": {"charts": {"simulate": True}}, "limits": {"snr": {"min": 30}}}
    assert "mid grey as black" in toy.error({"python": "dark:render"}, **job)
