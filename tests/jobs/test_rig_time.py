"""No render is paid for twice, a budget is kept, and a kill loses no finished trial."""

import json
import signal
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import isptune
from isptune.cli import main

from .bench import blur, grainy, span

PARAMETERS = {"radius": span(0, 2, 0.5), "gain": span(0.5, 1.6, 1)}
WANTED = {"radius": 1, "gain": 1.3}


def soft(image, p):
    return (blur(image, p["radius"]) * p["gain"]).clip(0, 1)


def repeats(bench, count):
    """The calls after the first `count` that were made before. Checks make up to six."""
    earlier = set(bench.rendered(0, count))
    return sum(call in earlier for call in bench.rendered(count))


def test_a_wider_range_goes_on_from_the_trials_of_the_narrow_one(bench):
    bench.pairs(lambda x: grainy(soft(x, WANTED)))
    bench.tune(soft, PARAMETERS | {"gain": span(0.5, 1.2, 1)}, 14)
    count = len(bench.calls)
    bench.tune(soft, PARAMETERS, 14)
    assert "Raise `budget`" in bench.notes
    assert bench.tune(soft, PARAMETERS, 20)["gain"] == pytest.approx(1.3, abs=0.03)
    assert len(bench.calls) - count <= 6 + 14 and len(bench.result.trials) == 20 and not bench.notes


def test_a_filter_that_outgrows_its_margin_stays_within_the_budget(bench):
    bench.pairs(lambda x: blur(x, 9), side=400)
    best = bench.tune(soft, {"radius": span(0, 10, 0.5), "gain": span(0.5, 1.5, 0.9)}, 30)
    assert best["radius"] == pytest.approx(9, abs=0.3)
    assert len(bench.result.trials) <= 30 and len(bench.calls) <= 30 + 30


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"limits": {"psnr": {"min": 30}}}, {"objective": "l1"}], ids=str
)
def test_a_changed_job_renders_nothing_twice(bench, change):
    bench.pairs(lambda x: grainy(soft(x, WANTED)))
    bench.tune(soft, PARAMETERS, 10)
    count = len(bench.calls)
    bench.tune(soft, PARAMETERS, 10, keys=change)
    assert repeats(bench, count) <= 6
    count = len(bench.calls)
    bench.tune(soft, PARAMETERS, 10)
    assert len(bench.calls) <= count + 2


def test_a_table_draws_on_the_renders_of_the_single_setting(bench):
    bench.pairs(lambda x: grainy(soft(x, WANTED)))
    manifest = bench.folder / "pairs.csv"
    rows = zip(manifest.read_text().splitlines(), ["iso", 100, 1600, 100, 1600], strict=True)
    manifest.write_text("\n".join(f"{row},{iso}" for row, iso in rows))
    bench.tune(soft, PARAMETERS, 8)
    count, paid = len(bench.calls), {setting for setting, _ in bench.rendered()}
    bench.tune(soft, PARAMETERS, 16, keys={"table": {"knots": [100, 1600], "single": 8}})
    assert repeats(bench, count) <= 6
    assert sum(setting in paid for setting, _ in bench.rendered(count)) <= 6


def test_a_comparison_renders_only_what_is_new(bench):
    bench.pairs(lambda x: grainy(soft(x, WANTED)))
    bench.tune(soft, PARAMETERS, 6)
    for new in (2, 0):
        count = len(bench.calls)
        main(["compare", str(bench.out), "--set", "gain=1.25"])
        assert [params["gain"] for params in bench.calls[count:]].count(1.25) <= new + 1
        assert len(bench.calls) <= count + new + 3
    assert (bench.out / "compare" / "report.html").exists()


RADIUS = """
import sys, cv2, numpy as np
print(sys.argv[3:], file=open("calls.log", "a"))
np.save(sys.argv[2], float(sys.argv[4]) * cv2.GaussianBlur(np.load(sys.argv[1]), (0, 0), float(sys.argv[3])))
"""


def test_a_command_whose_radius_ends_far_above_its_default_takes_about_one_call_a_trial(bench):
    bench.pairs(lambda x: blur(x, 10), side=400, train=3)
    (bench.folder / "soft.py").write_text(RADIUS)
    isp = {
        "command": [sys.executable, "soft.py", "{input}", "{output}", "{radius}", "{gain}"],
        "parameters": {"radius": span(0.3, 12, 0.5), "gain": span(0.5, 1.5, 0.9)},
    } | dict.fromkeys(["input_format", "output_format"], "npy")
    job = bench.folder / "job.yaml"
    job.write_text(json.dumps({"data": {"manifest": "pairs.csv"}, "isp": isp, "budget": 20}))
    assert isptune.run(job, bench.out).params["radius"] == pytest.approx(10, abs=0.5)
    assert len((bench.folder / "calls.log").read_text().splitlines()) <= 20 + 26


KILLER = """
import os, signal, toy
from pathlib import Path

def render(image, params):
    folder = Path(__file__).parent
    picture = toy.render(image, params)
    if str(len((folder / "calls.log").read_text().splitlines())) in os.environ.get("KILL_AT", "").split():
        os.killpg(0, signal.SIGKILL)
    return picture
"""


def test_a_kill_in_the_checks_the_search_or_the_evaluation_loses_no_finished_trial(toy, monkeypatch):
    (toy.folder / "killer.py").write_text(KILLER)
    isp = {"python": "killer:render"}
    toy.tune(isp, budget=12)
    unbroken, calls = toy.trials(), len(toy.calls())
    (toy.folder / "calls.log").unlink()
    toy.out = toy.folder / "killed"
    with monkeypatch.context() as patch:
        patch.setenv("KILL_AT", f"3 {calls - 10} {calls + 4}")
        for _ in range(3):
            command = ["isptune", "tune", toy.folder / "job.yaml", "--out", toy.out]
            assert subprocess.run(command, start_new_session=True).returncode == -signal.SIGKILL
    toy.tune(isp, budget=12)
    losses = [[float(row["loss"]) for row in trials] for trials in (unbroken, toy.trials())]
    np.testing.assert_allclose(*losses)
    gains = Counter(params["gain"] for params in toy.calls())
    assert sum(gains[float(row["gain"])] > 1 for row in unbroken[1:]) <= 5
    assert (
        len(toy.calls()) <= calls + 3 * (1 + 2) + 3
    )  # The call that was cut short, and a resumed run's two.


def test_a_value_that_was_taken_out_of_a_range_never_reaches_the_isp_again(bench):
    bench.pairs(lambda x: grainy(soft(x, WANTED)))
    bench.tune(soft, PARAMETERS, 6)
    count, kept = len(bench.calls), bench.result.trials["seconds"][0]
    bench.tune(soft, PARAMETERS | {"gain": span(0.5, 1.1, 1)}, 8)
    assert max(params["gain"] for params in bench.calls[count:]) <= 1.1
    assert len(bench.result.trials) == 8 and bench.result.trials["seconds"][0] == kept
