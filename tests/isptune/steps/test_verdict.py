import re

import numpy as np
import pytest

from isptune.steps.verdict import judge

HIGHER = {"psnr": True, "map": True, "soft_map": True, "mse": False, "l1": False, "loss": False}
BETTER = {"psnr": (30, 31), "mse": (2, 1), "loss": (2, 1)}
WORSE = {"psnr": (31, 30), "mse": (1, 2), "loss": (1, 2)}


def judged(scores, objective="mse", l1=None, spread=0.1, count=4, unsure=(), **more):
    """`scores` holds each metric before and after. `l1` is the same for one that may be at most 0.5."""
    scores = scores | ({"l1": l1} if l1 else {})
    gains = {}
    for name, (before, after) in scores.items():
        mean, known = after - before, count > 1 and name not in unsure
        low, high = (mean - spread, mean + spread) if known else (None, None)
        gains[name] = {"mean": mean, "low": low, "high": high, "over": "scenes", "count": count}
    limit = l1 and {"metric": "l1", "min": None, "max": 0.5, "default": l1[0], "tuned": l1[1]}
    if l1:
        limit |= {"where": "", "automatic": False, "ratios": {"default": l1[0] / 0.5, "tuned": l1[1] / 0.5}}
    return judge(
        {
            "objective": {objective: 1},
            "scores": {
                side: {name: pair[n] for name, pair in scores.items()}
                for n, side in enumerate(("default", "tuned"))
            },
            "higher_is_better": HIGHER,
            "gains": gains,
            "limits": [limit | {"passed": l1[1] <= 0.5}] if l1 else [],
            "held_out": "scenes",
            "simulated": False,
            **{"inert": False, "changed": True, "failed": 0, "images_worse": 0, "previews": []},
            **{"varies": False, "parameters": [], "conflicts": []},
            **more,
        }
    )


@pytest.mark.parametrize(
    ("case", "improved", "status", "words"),
    [
        ({"scores": BETTER}, True, "Better", "Better than .*: PSNR 30.00 to 31.00 dB.$"),
        ({"scores": WORSE}, False, "No gain", "No better than .* Keep the setting"),
        ({"scores": BETTER | {"psnr": (47, 30)}}, False, "Mixed", "A mixed .*Only MSE .*`objective: psnr`"),
        ({"scores": WORSE | {"psnr": (30, 47)}}, False, "Mixed", "A mixed .*Only PSNR improved"),
        ({"scores": BETTER, "spread": 2}, True, "Gain not certain", "An uncertain .*between scenes"),
        (
            {"scores": BETTER, "spread": 2, "images_worse": 1},
            False,
            "Gain not certain",
            ".*1 picture got worse",
        ),
        (
            {"scores": BETTER | {"loss": (1, 0.97)}, "count": 1, "varies": True},
            False,
            "Gain not certain",
            "An",
        ),
        ({"scores": BETTER, "changed": False}, False, "No gain", "No better than"),
        ({"scores": {"psnr": (30, 30.001), "loss": (1, 0.9998)}, "spread": 0}, False, "No gain", "No better"),
        (
            {"scores": BETTER, "previews": [{"name": "a.dng", "effects": ["the shadows turn purple"]}]},
            True,
            "Better, with side effects",
            "Better than .* In a.dng, the shadows turn purple.$",
        ),
        (
            {
                "scores": WORSE,
                "l1": (0.9, 0.6),
                "conflicts": [{"lines": [{"metric": "l1", "where": ""}], "opposed": [], "losses": [2, 0.5]}],
            },
            False,
            "Fails a limit",
            ".*No trial met the limit on L1. Coming this near cost .* 2 in place of 0.5",
        ),
        ({"scores": BETTER, "count": 1}, True, "Gain not certain", "An uncertain .*one picture"),
        ({"scores": BETTER, "l1": (0.6, 0.4)}, True, "Better", "Better than .*meets the limit on L1"),
        (
            {"scores": WORSE, "l1": (0.6, 0.4)},
            True,
            "Meets the limits",
            "Nearer .*31.00 to 30.00.*0.6 to 0.4",
        ),
        ({"scores": WORSE, "l1": (0.9, 0.6)}, False, "Fails a limit", "Nearer .*fails the limit on L1"),
        ({"scores": BETTER, "l1": (0.4, 0.6)}, False, "Fails a limit", "Further .*fails the limit on L1"),
    ],
)
def test_the_verdict_claims_what_the_scores_show(case, improved, status, words):
    found = judged(**case)
    assert (found["improved"], found["status"]) == (improved, status)
    assert re.match(words, found["verdict"]), found["verdict"]


def test_a_detector_is_judged_by_map_with_the_objectives_interval():
    scores = {"soft_map": (0.2, 0.3), "loss": (0.8, 0.7)}
    assert judged(scores, "soft_map")["headline"] == "soft_map"
    assert judged(scores | {"map": (0.3, 0.2)}, "soft_map")["status"] == "Mixed"
    found = judged(scores | {"map": (0.2, 0.3)}, "soft_map", spread=1, unsure=["map"])
    assert (found["headline"], found["status"]) == ("map", "Gain not certain")


def test_an_isp_that_ignores_its_parameters_is_found_out(toy):
    (toy.folder / "deaf.py").write_text("def render(image, params):\n    return image\n")
    toy.tune({"python": "deaf:render"}, budget=5)
    evaluation = toy.read("evaluation.json")
    assert "No parameter changed the output" in evaluation["verdict"]
    assert all(row["idle"] and not row["influence"] for row in evaluation["parameters"])


def test_one_held_out_picture_is_said_to_be_one(toy):
    pairs = toy.folder / "pairs.csv"
    pairs.write_text(pairs.read_text().rpartition("\n")[0])
    toy.tune(budget=8)
    report = (toy.out / "report.html").read_text("utf-8")
    assert "Gain not certain" in report and "no interval from one picture" in report


def test_the_data_digest_covers_the_targets(toy):
    digests = set()
    for _ in range(2):
        toy.tune(budget=1)
        digests.add(toy.read("evaluation.json")["data"]["digest"])
        np.save(toy.folder / "target3.npy", np.load(toy.folder / "in3.npy"))
    assert len(digests) == 2


def test_random_settings_that_failed_are_counted(toy):
    source = "def render(image, p):\n    assert p['gain'] < 1.5\n    return image * p['gain']\n"
    (toy.folder / "frail.py").write_text(source)
    unet = {"width": 2, "levels": 1, "epochs": 1, "steps": 1, "starts": 1, "descent_steps": 1}
    toy.tune({"python": "frail:render"}, method="unet", renders=6, budget=0, unet=unet)
    evaluation = toy.read("evaluation.json")
    assert 0 < evaluation["failed_renders"] < 6 and evaluation["isp_seconds"] > 0
    failed = f"6 random settings, of which {evaluation['failed_renders']} failed"
    assert failed in (toy.out / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("after", "named"), [(0.4, True), (0.58, False), (0.8, False)])
def test_a_reported_score_that_fell_clearly_is_named(after, named):
    verdict = judged(BETTER | {"map": (0.6, after)})["verdict"]
    assert ("worse in what was not tuned for: mAP 0.6 to" in verdict) == named
