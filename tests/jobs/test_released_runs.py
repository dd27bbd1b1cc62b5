"""Runs that release 0.1 wrote: a function, a command, a gain table and a built-in ISP."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import isptune

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "runs-v1.tar.xz"
JOBS = ["function", "command", "table", "builtin"]


@pytest.fixture
def released(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "calls.log").touch()
    return tmp_path


def settings(folder):
    return isptune.load(folder).trials[list(isptune.load(folder).params)].round(6).to_dict("records")


@pytest.mark.parametrize("name", JOBS)
def test_it_opens(released, name):
    folder = released / "runs" / name
    result = isptune.load(folder)
    assert result.metrics == json.loads((folder / "metrics.json").read_text())
    assert len(result.trials) >= 4


@pytest.mark.parametrize(("name", "lost"), [*((name, None) for name in JOBS), ("function", "crops")])
def test_it_resumes_with_none_of_its_trials_rendered_again(released, name, lost):
    """DVC deletes crops/ before it runs the stage again."""
    folder = released / "runs" / name
    before, tried = isptune.load(folder), settings(folder)
    if lost:
        shutil.rmtree(folder / lost)
    after = isptune.run(released / f"{name}.yaml", folder)
    assert set(before.trials["seconds"]) <= set(after.trials["seconds"])
    assert after.metrics["default"]["psnr"] == pytest.approx(before.metrics["default"]["psnr"])
    assert after.metrics["tuned"]["psnr"] > before.metrics["tuned"]["psnr"] - 0.1
    calls = [json.loads(line) for line in (released / "calls.log").read_text().splitlines()]
    assert (
        len({json.dumps(params) for params in calls if pytest.approx(params, abs=1e-5) in tried}) <= 2
    )  # The start and the result.


def test_a_larger_budget_continues(released):
    job, folder = released / "function.yaml", released / "runs" / "function"
    before = isptune.load(folder).trials
    job.write_text(job.read_text().replace("budget: 8", "budget: 11"))
    after = isptune.run(job, folder).trials
    assert len(after) == 11
    assert after[["gain", "seconds"]][:8].equals(before[["gain", "seconds"]])
