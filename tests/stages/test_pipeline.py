"""The pipeline under real DVC, in a workspace made by an installed wheel."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from .dvc_yaml import PIPELINE, current

ROOT = Path(__file__).parents[2]
TUNING = {"refine@toy", "evaluate@toy", "report@toy", "index"}


@pytest.fixture
def installed(tmp_path):
    """A folder holding isptune as pip installs it from a wheel."""
    source = tmp_path / "source"
    source.mkdir()
    for name in ("isptune", "stages", "flows"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "dvc.yaml"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", tmp_path / "site", source], check=True)
    return tmp_path / "site"


def test_each_change_reruns_what_depends_on_it_and_no_more(toy, installed):
    def run(*words):
        env = os.environ | {"PYTHONPATH": str(installed)}
        done = subprocess.run(words, cwd=toy.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def rerun(*words):
        return set(re.findall(r"Running stage '(.+?)'", run("dvc", *words))) - {"plan"}

    def aim_at(level):
        (toy.folder / "mine.py").write_text(f"def off(image, target):\n    return image - {level} * target")

    def verdict():
        text = json.loads((toy.folder / "data/toy/evaluation.json").read_text("utf-8"))["verdict"]
        assert text in (toy.folder / "data/index.html").read_text("utf-8")
        return text

    toy.folder = toy.folder.rename(toy.folder.with_name("no braces, which DVC trips on"))
    run(sys.executable, "-m", "isptune", "init", ".")
    job = json.loads(toy.job(objective="mine:off", budget=4).read_text())
    (toy.folder / "params.yaml").write_text(json.dumps({"experiments": {"toy": job}}))
    aim_at(1)
    output = run("dvc", "repro")
    assert output.count("Running stage") == 10
    assert re.findall(r"git add (.*)", output) == ["dvc.lock"] and "WARNING" not in output
    assert "toy/report.html" in (toy.folder / "data" / "index.html").read_text()
    assert not re.search(r"data/|\.dvc|\.gitignore", run("git", "status", "--short"))
    run("git", "add", "dvc.lock", "params.yaml")
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Run")

    template = next((installed / "isptune" / "report").rglob("*.css"))
    template.write_text(template.read_text() + "\n")
    assert rerun("repro") == {"report@toy", "index"}

    calls = len(toy.calls())
    assert rerun("exp", "run", "-S", "experiments.toy.budget=9") == TUNING
    assert len({str(params) for params in toy.calls()[calls:]}) <= 5 + 3  # The checks repeat three.
    changes = json.loads(run("dvc", "metrics", "diff", "--json"))["data/toy/metrics.json"]
    assert changes["trials"] == {"old": 4, "new": 9, "diff": 5}
    plots = json.loads(run("dvc", "plots", "show", "--json"))
    assert "data/toy/trials.csv" in plots["data"] and "errors" not in plots

    # An edit to the user's metric counts, and a run of one experiment brings the index up to date.
    before = verdict()
    aim_at(0.9)
    assert rerun("repro", "report@toy") == TUNING - {"index"}
    assert verdict() != before

    shutil.copy(toy.folder / "target2.npy", toy.folder / "target3.npy")
    shutil.copy(toy.folder / "in2.npy", toy.folder / "in3.npy")
    assert rerun("repro") == {"crop@toy", "evaluate@toy", "report@toy", "index"}


def test_dvc_yaml_follows_the_table_of_stages():
    assert PIPELINE.read_text() == current(), "run `python tests/stages/dvc_yaml.py`"


def test_the_shipped_parameters_plan(tmp_path):
    for name in ("params.yaml", "dvc.yaml"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-m", "isptune.stages.plan"], cwd=tmp_path, check=True)
    train = {
        path.parent.name: json.loads(path.read_text()) for path in tmp_path.glob("data/plan/*/train.json")
    }
    assert train["raw"]["inputs"] is None
    assert train["bm3d"]["inputs"]["seed"] == 0


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    refused = subprocess.run(["isptune", "init", tmp_path], capture_output=True, text=True)
    assert "exists already" in refused.stderr
    assert (tmp_path / "params.yaml").read_text() == "mine"
