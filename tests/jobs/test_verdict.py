"""The verdict claims what the held-out scores show, and no more."""

import numpy as np
import pytest

import isptune


def judged(toy, held_out, **keys):
    """The tuning scenes want a gain of 1.4, and the held-out ones those in `held_out`."""
    for n, wanted in enumerate([1.4, 1.4, *held_out]):
        image = np.load(toy.folder / f"in{n}.npy")
        np.save(toy.folder / f"target{n}.npy", wanted * image + 0.01 * np.sign(image - 0.3)[::-1])
    toy.parameters = toy.parameters | {"lift": 0}
    result = isptune.run(toy.job(**{"budget": 6} | keys), toy.out)
    return toy.read("evaluation.json")["status"], result


@pytest.mark.parametrize(
    ("held_out", "limit", "status", "offered"),
    [
        ((1.4, 1.4), None, "Better", True),
        ((1, 1), None, "No gain", False),
        ((1.5, 1.18), None, "Gain not certain", False),
        ((1.8, 1.22), None, "Gain not certain", True),
        ((1.7, 1), None, "Mixed", False),
        ((1.4, 1.4), 0.05, "Better", True),
        ((1, 1), 0.05, "Fails a limit", False),
    ],
)
def test_the_status_follows_the_held_out_scenes(toy, held_out, limit, status, offered):
    found, result = judged(toy, held_out, limits={"l1": {"max": limit}} if limit else {})
    assert (found, result.setting is not None) == (status, offered), result.verdict
    assert f"{result.metrics['tuned']['psnr']:.2f}" in result.verdict
    assert ("L1" in result.verdict) == bool(limit)


def test_a_limit_that_no_trial_meets_is_named(toy):
    status, result = judged(toy, (1.4, 1.4), limits={"l1": {"max": 0.001}})
    assert status == "Fails a limit" and "L1" in result.verdict


def test_a_result_at_the_end_of_its_range_is_said_to_be(toy):
    toy.parameters = toy.parameters | {"gain": {"range": [0.5, 1.2], "default": 1}}
    verdict = judged(toy, (1.4, 1.4), budget=14)[1].verdict
    assert "range" in verdict and "gain" in verdict


def test_an_isp_that_ignores_its_parameters_is_found_out(toy):
    (toy.folder / "deaf.py").write_text("def render(image, params):\n    return image\n")
    toy.tune({"python": "deaf:render"}, budget=5)
    evaluation = toy.read("evaluation.json")
    assert evaluation["status"] == "No effect"
    assert all(row["idle"] and not row["influence"] for row in evaluation["parameters"])


def test_one_held_out_picture_is_said_to_be_one(toy):
    pairs = toy.folder / "pairs.csv"
    pairs.write_text(pairs.read_text().rpartition("\n")[0])
    toy.tune(budget=8)
    report = (toy.out / "report.html").read_text("utf-8")
    assert "Gain not certain" in report and "one picture" in report


def test_the_data_digest_covers_the_targets(toy):
    digests = set()
    for _ in range(2):
        toy.tune(budget=1)
        digests.add(toy.read("evaluation.json")["data"]["digest"])
        np.save(toy.folder / "target3.npy", np.load(toy.folder / "in3.npy"))
    assert len(digests) == 2
