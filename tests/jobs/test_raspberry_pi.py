"""The walk-through in examples/raspberry-pi, by the commands that its jobs' comments give."""

import json
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from isptune.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "raspberry-pi"


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "pi", ignore=shutil.ignore_patterns("runs")))
    isp, sensor = runpy.run_path("isp.py"), runpy.run_path("simulate.py")
    # The same program, without an interpreter's start in every call.
    monkeypatch.setattr("isptune.isps.command.run_command", lambda words, *_: isp["main"](*words[2:]) or "")
    sensor["main"](Path())
    return isp, sensor


def test_shading_is_solved_from_another_lens_s_tables(example, shared):
    start = shared / "tuning-files" / "rpi-vc4-imx219.json"
    main(["measure", "captures/dark", "--into", str(start), "--out", "sensor.json"])
    Path("job.yaml").write_text(Path("1-shading.yaml").read_text().replace(", default: 1.0", ""))
    main(["tune", "job.yaml", "--out", "run"])
    assert json.loads(Path("run/metrics.json").read_text())["ship"]


def test_captures_become_a_finished_file_with_the_planted_values(example):
    isp, sensor = example
    for job in sorted(Path().glob("*.yaml")):
        assert len(job.read_text().splitlines()) <= 20
        for command in re.findall(r"(?m)^# +isptune (.*)", job.read_text()):
            main(command.split())
        assert json.loads(Path(command.split()[-1], "metrics.json").read_text())["ship"]

    algorithms = json.loads(Path("runs/detail/tuned/sensor.json").read_text())["algorithms"]
    blocks = {name: block for entry in algorithms for name, block in entry.items()}
    assert blocks["rpi.black_level"]["black_level"] / 16 == pytest.approx(sensor["BLACK"], abs=1)
    assert [entry["ct"] for entry in blocks["rpi.ccm"]["ccms"]] == list(sensor["LIGHTS"])
    for entry, (ct, (_, matrix, _)) in zip(blocks["rpi.ccm"]["ccms"], sensor["LIGHTS"].items(), strict=True):
        assert entry["ccm"] == pytest.approx(matrix, abs=0.05)
        lens = sensor["vignetting"](ct)
        corrected = lens * isp["shading_gains"](blocks["rpi.alsc"], ct, lens.shape[:2])
        assert np.abs(corrected / np.median(corrected) - 1).max() < 0.02
    assert blocks["rpi.sdn"] != {"deviation": 1, "strength": 0.5} and blocks["rpi.sharpen"]["strength"] > 0.2
