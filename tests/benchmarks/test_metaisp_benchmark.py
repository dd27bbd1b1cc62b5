"""The commands of docs/papers.md, at a tiny size."""

import json
import runpy
from pathlib import Path

import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "metaisp.py"))


@pytest.fixture
def run(tmp_path, capsys):
    def printed(*words):
        BENCHMARK["main"]([*words, "--out", str(tmp_path), "--steps", "1"])
        return capsys.readouterr().out

    return printed


def test_a_part_is_taken_out_on_the_look_that_needs_it(run, tmp_path):
    assert run("parts", "--only", "scene", "--shots", "1").startswith("| scene | seed 0 |")
    files = (tmp_path / f"scene-{name}-0/model.safetensors" for name in ("default", "no-scene"))
    assert [bool(BENCHMARK["Model"].load(file).network.scene) for file in files] == [True, False]


def test_ablations_of_a_job_keep_its_other_settings(run, tmp_path):
    shots = {"need": "place", "size": 128, "monitor": 1, "train": 1, "test": 1}
    short = {"epochs": 1, "batch": 2}
    model = {
        "data": {"needs:Needing": shots},
        "network": {"guide": False},
        "pretrain": short,
        "finetune": short,
    }
    (tmp_path / "needs.py").write_text((BENCHMARK["HERE"] / "needs.py").read_text())
    (tmp_path / "job.yaml").write_text(json.dumps({"models": {"mine": model}}))
    rows = run("ablations", "--job", str(tmp_path / "job.yaml"), "--only", "channel-attention", "alone")
    assert "| place-alone | mean |" in rows
    network = json.loads((tmp_path / "channel-attention-0/evaluation.json").read_text())["network"]
    assert (network["attention"], network["guide"]) == ("channel", False)
    assert (tmp_path / "place-alone-0/report.html").is_file()
    for changes in BENCHMARK["ABLATIONS"].values():
        BENCHMARK["_options"](BENCHMARK["_merged"](model, changes), folder=tmp_path)


def test_the_papers_network_is_counted_and_trained(run):
    assert float(run("weights").split()[0]) == pytest.approx(6.4, rel=0.05)
    first, _, last = json.loads(run("paper", "--patch", "32").partition(": ")[2].partition(";")[0])
    assert last != first
