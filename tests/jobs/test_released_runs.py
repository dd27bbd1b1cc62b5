"""Whole runs that the releases wrote. tests/fixtures/make_runs.py says what is in each archive."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import isptune
from isptune.cli import main
from isptune.explore.explorer import Explorer
from isptune.report import write_report

pytestmark = pytest.mark.usefixtures("same_process")
FIXTURES = Path(__file__).parents[1] / "fixtures"
BOTH = ["function", "command", "table", "limits", "unet", "builtin"]
SECOND = ["narrowed", "exposure", "live", "tradeoff", "spec", "add_noise"]
FINISHED = [*((1, name) for name in BOTH), *((2, name) for name in BOTH + SECOND)]


class Released:
    def __init__(self, folder, version, name):
        shutil.unpack_archive(FIXTURES / f"runs-v{version}.tar.xz", folder)
        self.folder, self.job, self.run = folder, folder / f"{name}.yaml", folder / "runs" / name
        self.paid = set((folder / "logs" / f"{name}.log").read_text().splitlines())
        (folder / "calls.log").touch()

    def paid_again(self):
        """The settings that the ISP gets now, and also got from the release."""
        return self.paid & set((self.folder / "calls.log").read_text().splitlines())


CHECKED = 4
"""The settings that a resumed run may repeat: the start, the result, its last trial and the checks' own."""


@pytest.mark.parametrize(("version", "name"), FINISHED)
def test_it_opens_whole_with_no_call(tmp_path, capsys, version, name):
    old = Released(tmp_path, version, name)
    result = isptune.load(old.run)
    assert result.metrics.items() >= json.loads((old.run / "metrics.json").read_text()).items()
    assert len(result.trials) >= 4 and result.verdict
    main(["export", str(old.run), "--force", *["--single"] * (name == "table")])
    assert json.loads(capsys.readouterr().out) == result.params
    (old.run / "report.html").unlink()
    write_report(old.run)
    assert "<img" in (old.run / "report.html").read_text("utf-8")
    assert name != "function" or len(result.effects.settings) > 3
    frame, preview = Explorer(old.run).shown(0)
    assert (frame.tuned == result.params or name == "table") and preview.predict(frame.tuned)[0].any()
    assert not (tmp_path / "calls.log").read_text()


@pytest.mark.parametrize(
    ("version", "name", "lost"),
    [*((*run, None) for run in FINISHED), (1, "function", "crops"), (2, "narrowed", "crops")],
)
def test_it_resumes_with_none_of_its_trials_rendered_again(tmp_path, version, name, lost):
    """DVC deletes crops/ before it runs the stage again."""
    old = Released(tmp_path, version, name)
    before = isptune.load(old.run)
    if lost:
        shutil.rmtree(old.run / lost)
    after = isptune.run(old.job, old.run)
    assert set(before.trials["seconds"]) <= set(after.trials["seconds"])
    assert len(old.paid_again()) <= CHECKED + (name in ("table", "tradeoff"))
    if name == "spec":
        assert after.setting
    elif name != "builtin":  # Its frames are held out as crops.
        assert after.metrics["default"]["psnr"] == pytest.approx(before.metrics["default"]["psnr"], abs=0.3)
        assert after.metrics["tuned"]["psnr"] > before.metrics["tuned"]["psnr"] - 0.3


@pytest.mark.parametrize(("version", "name"), [(1, "function"), (2, "function"), (2, "narrowed")])
def test_a_larger_budget_continues_also_in_a_wider_range(tmp_path, version, name):
    old = Released(tmp_path, version, name)
    before, job = isptune.load(old.run).trials, json.loads(old.job.read_text())
    if version > 1:  # The first release did not record its ranges in full.
        job["isp"]["parameters"]["gain"]["range"][1] = 2.5
    old.job.write_text(json.dumps(job | {"budget": len(before) + 3}))
    after = isptune.run(old.job, old.run).trials
    assert len(after) == len(before) + 3 and len(old.paid_again()) <= CHECKED
    assert after[["gain", "lift"]][:-3].equals(before[["gain", "lift"]])


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_that_was_killed_goes_on(tmp_path, version):
    old = Released(tmp_path, version, "interrupted")
    result = isptune.run(old.job, old.run)
    assert len(old.paid) >= 6 and len(old.paid_again()) <= CHECKED
    assert len(result.trials) == 14 and result.params["gain"] == pytest.approx(1.4, abs=0.1)


def test_an_upgrade_that_is_interrupted_loses_no_trial(tmp_path, monkeypatch):
    def interrupt(_):
        if any((old.run / "journal").glob("*.trials")):
            raise KeyboardInterrupt

    old = Released(tmp_path, 2, "table")
    before = isptune.load(old.run).trials
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("os.fsync", interrupt)
        isptune.run(old.job, old.run)
    assert set(before["seconds"]) <= set(isptune.run(old.job, old.run).trials["seconds"])
    assert len(old.paid_again()) <= CHECKED


@pytest.mark.parametrize("version", [1, 2])
def test_a_request_from_before_the_upgrade_is_told_after_it(tmp_path, capsys, monkeypatch, version):
    old = Released(tmp_path, version, "asked")
    monkeypatch.chdir(tmp_path)
    render = runpy.run_path(str(tmp_path / "camera.py"))["render"]
    first = request = json.loads((tmp_path / "asked.json").read_text())
    while not request["done"]:
        for source, target in zip(request["inputs"], request["outputs"], strict=True):
            np.save(target, render(np.load(source), request["params"]))
        for command in ("tell", "ask"):
            capsys.readouterr()
            main([command, str(old.job), "--out", str(old.run)])
        request = json.loads(capsys.readouterr().out)
    gains = isptune.load(old.run).trials["gain"]
    assert len(gains) == 12 and np.isclose(gains, first["params"]["gain"]).any()
    assert len(old.paid) >= 5 and len(old.paid_again()) <= CHECKED
