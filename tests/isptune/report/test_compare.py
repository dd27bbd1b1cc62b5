"""`isptune compare`, against each run's own report and against scores worked out by hand."""

import os
import shutil
import sys

import numpy as np
import pytest

from isptune.cli import main
from isptune.io.files import read_json, write_json

MARKUP = "<b>&amp;"
ISP = """
import os
def render(image, params):
    open(os.path.join(os.path.dirname(__file__), "calls"), "a").write(".")
    return (image * params["gain"] + params.get("lift", 0)).clip(0, 1)
"""
GAIN, LIFT = {"gain": {"range": [0.5, 2], "default": 1}}, {"lift": {"range": [0, 0.2], "default": 0}}
GREYS = np.array([0.2, 0.3, 0.27, 0.36, 0.4])


def tune(folder, name, parameters, train=(0, 1), **keys):
    """Each scene is one grey, whose target is 1.4 x grey + 0.05."""
    rows = [f"{n}.npy,{n}t.npy,s{n},{100 * (n + 1)},{'train' if n in train else 'test'}" for n in range(5)]
    (folder / f"{name}.csv").write_text("\n".join(["input,target,scene,iso,split", *rows]))
    isp = {"python": "compared_isp:render", "parameters": parameters}
    write_json(folder / f"{name}.yaml", {"data": {"manifest": f"{name}.csv"}, "isp": isp, "budget": 8} | keys)
    main(["tune", str(folder / f"{name}.yaml"), "--out", str(folder / name)])
    return folder / name


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    (folder / "compared_isp.py").write_text(ISP)
    for n, grey in enumerate(GREYS):
        np.save(folder / f"{n}.npy", np.full((32, 32, 3), grey, np.float32))
        np.save(folder / f"{n}t.npy", np.full((32, 32, 3), 1.4 * grey + 0.05, np.float32))
    tune(folder, "gain", GAIN, previews=["0.npy"], limits={"psnr": {"min": 20}})
    tune(folder, "both", GAIN | LIFT, objective="l1")
    tune(folder, "table", GAIN, train=(0, 4), table={"knots": [100, 500], "single": 4})
    return folder


def compare(runs, *words):
    main(["compare", *(word if "=" in word or word[0] == "-" else str(runs / word) for word in words)])
    return read_json(runs / words[0] / "compare" / "comparison.json")["settings"]


def psnr(gain, lift=0):
    return np.mean(-20 * np.log10(np.abs((gain - 1.4) * GREYS[2:] + lift - 0.05)))


def test_runs_with_other_parameters_score_as_in_their_own_reports(runs, visit, on_screen, capsys):
    (runs / f"{MARKUP}.yaml").write_text("gain: 1.2\n")
    before = {path: path.read_bytes() for path in runs.glob("*/heldout/*")}
    settings = compare(runs, "gain", "both", f"{MARKUP}.yaml", "--set", "gain=0.5")
    for key, name in (("tuned", "gain"), ("2", "both")):
        own = read_json(runs / name / "metrics.json")["tuned"]
        assert all(settings[key]["scores"][metric] == own[metric] for metric in own if metric != "loss")
    assert [settings[key]["scores"]["psnr"] for key in "34"] == pytest.approx(
        [psnr(1.2), psnr(0.5)], abs=0.01
    )
    assert "gain with gain=0.5: PSNR" in (said := capsys.readouterr().out) and "worse than gain" in said
    assert before == {path: path.read_bytes() for path in runs.glob("*/heldout/*")}

    page = visit(runs / "gain" / "compare" / "report.html", 360)
    assert page.locator("#parameters tbody th").all_inner_texts() == ["gain", "lift"]
    assert page.locator("#spec .badge").all_inner_texts()[-1] == "Fail" and MARKUP in page.inner_text(
        "#scores"
    )
    page.select_option("#left", label=f"{MARKUP}.yaml")
    page.select_option("#right", label="gain with gain=0.5")
    page.locator(".shot").last.click()
    shown = on_screen(page)[..., 0]
    assert shown[len(shown) // 2, [len(shown.T) // 3, -len(shown.T) // 3]].tolist() == [61, 26]


def test_nothing_is_rendered_twice(runs):
    calls = (runs / "calls").read_text()
    assert len(compare(runs, "both")) == 2
    assert (runs / "calls").read_text() == calls


def test_a_gain_table_from_other_data_is_interpolated_and_its_advantage_named(runs):
    table = compare(runs, "gain", "table")["2"]
    assert table["knots"] == [100, 500] and "tuned on 1 of these scenes" in table["notes"][0]
    gains = np.interp(np.log([300, 400, 500]), np.log([100, 500]), [one["gain"] for one in table["values"]])
    assert table["scores"]["mse"] == pytest.approx(np.mean(((gains - 1.4) * GREYS[2:] - 0.05) ** 2), rel=0.01)


def test_a_run_without_its_job_is_compared_only_if_all_its_values_have_a_place(runs):
    for name in ("gain", "both"):
        shutil.copytree(runs / name, runs / "moved" / name)
    moved = compare(runs, "both", "moved/gain")["2"]
    assert moved["scores"]["psnr"] == read_json(runs / "gain" / "metrics.json")["tuned"]["psnr"]
    with pytest.raises(SystemExit, match="cannot render its result"):
        compare(runs, "gain", "moved/both")


def test_a_changed_job_is_scored_as_it_was_or_refused(runs):
    job = read_json(runs / "gain.yaml")
    write_json(runs / "strict.yaml", job | {"limits": {"psnr": {"min": 90}}})
    assert compare(runs, "gain", "--job", "strict.yaml")["tuned"]["limits"][0]["min"] == 20
    job["isp"]["parameters"]["gain"]["default"] = 1.3
    write_json(runs / "restarted.yaml", job)
    with pytest.raises(SystemExit, match=r"job has changed .* starting value of gain"):
        compare(runs, "gain", "--job", "restarted.yaml")


def test_a_read_only_run_is_left_as_it_is(runs, tmp_path, monkeypatch):
    """Permissions do not hold for root, so they are told to it, and the folder is watched."""
    run, access = runs / "both", os.access
    monkeypatch.setattr(os, "access", lambda path, mode: path != run and access(path, mode))
    monkeypatch.chdir(tmp_path)
    before = {path: path.stat().st_mtime_ns for path in (run, *run.rglob("*"))}
    main(["compare", str(run), "--set", "gain=0.77"])
    assert (tmp_path / "both-compare" / "report.html").exists()
    assert before == {path: path.stat().st_mtime_ns for path in (run, *run.rglob("*"))}


def test_a_tuning_file_is_rendered_as_it_is(runs):
    """The job's file has a lift that the other lacks."""
    code = "import json, sys, numpy as np; own = json.load(open(sys.argv[1]))['tone']; "
    code += "np.save(sys.argv[3], np.load(sys.argv[2]) * own['gain'] + own.get('lift', 0))"
    (runs / "file_isp.py").write_text(code)
    write_json(runs / "sensor.json", {"tone": {"gain": 1.0, "lift": 0.1}})
    write_json(runs / "other.json", {"tone": {"gain": 1.3}})
    command = [sys.executable, "file_isp.py", "{config}", "{input}", "{output}"]
    isp = {"command": command, "config": "sensor.json", "input_format": "npy", "output_format": "npy"}
    isp |= {"parameters": {"tone.gain": {"range": [0.5, 2]}}, "whole_frames": True}
    tune(runs, "file", {}, isp=isp, budget=1)
    assert compare(runs, "file", "other.json")["2"]["scores"]["psnr"] == pytest.approx(psnr(1.3), abs=0.01)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["gain", "absent"], "absent: not found"),
        (["gain.yaml"], "must be a run's folder"),
        (["gain", "--set", "gian=1"], "did you mean 'gain'"),
        (["gain", "--set", "gain=1,5"], "decimals take a point"),
        (["gain", "--set", "gain=9"], "outside the range"),
        (["gain", "--set", "gain="], "expected NAME=VALUE"),
        (["gain", "--out", "both"], "holds another report"),
    ],
)
def test_bad_input_gets_one_line(runs, words, cause):
    with pytest.raises(SystemExit, match=cause):
        compare(runs, *words)
