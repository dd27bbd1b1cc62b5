"""Each command of docs/papers.md, on the examples as they stand but for their sizes and their data."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import yaml

from isptune.bayer import mosaic
from isptune.cli import main
from isptune.config.yamlfile import read_yaml
from isptune.datasets.samples import photos
from isptune.io.files import read_json
from isptune.io.images import write_image
from isptune.io.tables import read_table

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "papers.md").read_text("utf-8")
COMMANDS = [shlex.split(line) for line in re.findall(r"^(?:isptune|python) .*--.*|^python .*", PAGE, re.M)]
UNET = {"width": 2, "levels": 2, "patch": 16, "batch": 2, "epochs": 2, "steps": 2, "starts": 1}
TINY = {"renders": 3, "unet": UNET | {"descent_steps": 2, "descent_batch": 8}}
CROPS = TINY | {"data": {"crop": 16, "crops": 3, "test_crops": 1}}
SIZES = {
    "paper-bm3d": CROPS,
    "paper-cascade": CROPS,
    "paper-raw": CROPS,
    "paper-tonemap": CROPS,
    "paper-rainbow": TINY | {"data": {"chart": {"width": 480}}, "landscapes": {"points": 2}},
}
ELSEWHERE = {
    "examples/tracking.yaml": "isptune/detection/test_detection.py",
    "ablations": "benchmarks/test_metaisp_benchmark.py",
    "weights": "benchmarks/test_metaisp_benchmark.py",
    "develop": "isptune/metaisp/test_metaisp_develop.py",
}
"""Commands that other files run at a tiny size."""


def merged(job, changes):
    if not (isinstance(changes, dict) and isinstance(job, dict)):
        return changes
    return job | {key: merged(job.get(key), value) for key, value in changes.items()}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The examples, and two small scenes wherever they look for data."""
    root, rng = tmp_path_factory.mktemp("papers"), np.random.default_rng(0)
    shutil.copytree(ROOT / "examples", root / "examples")
    for scene, name in enumerate(("cat", "coffee"), 1):
        clean = photos()[name]()[100:156, 100:156]
        write_image(root / f"data/photos/{name}.png", clean)
        srgb = root / f"data/SIDD_Medium_Srgb/000{scene}_00{scene}_IP_00800_00100_5500_N"
        (raw := root / f"data/SIDD_Medium_Raw/000{scene}_00{scene}_GP_00800_00100_5500_L").mkdir(parents=True)
        for role, image in ("GT", clean), ("NOISY", np.float32(rng.normal(clean, 0.03).clip(0, 1))):
            write_image(srgb / f"{role}_SRGB_010.PNG", image, bits=8)
            scipy.io.savemat(raw / f"{role}_RAW_010.MAT", {"x": mosaic(image**2.2, "BGGR")})
    return root


@pytest.fixture
def run(clone, monkeypatch):
    """Runs the page's command that has a word, with further options."""
    monkeypatch.chdir(clone)

    def run(word, *options):
        ((program, *words),) = (command for command in COMMANDS if word in command)
        if program == "isptune":
            return main([*words, *options])
        monkeypatch.syspath_prepend(ROOT / "benchmarks")
        monkeypatch.setattr(sys, "argv", [*words, *options])
        return runpy.run_path(str(ROOT / words[0]), run_name="__main__")

    return run


def shrink(name, changes):
    path = Path("examples", f"{name}.yaml")
    path.write_text(yaml.safe_dump(merged(read_yaml(path), changes), sort_keys=False))


def test_no_command_is_left_out():
    tested = {*(f"examples/{name}.yaml" for name in SIZES), "benchmarks/functions.py", *ELSEWHERE}
    for word, file in ELSEWHERE.items():
        assert f'"{word}"' in (ROOT / "tests" / file).read_text("utf-8")
    assert len(COMMANDS) == len(tested) and all(tested & {*command} for command in COMMANDS)


@pytest.mark.parametrize("name", SIZES)
def test_the_unet_runs_leave_their_figures(run, name):
    shrink(name, SIZES[name])
    if "lpips" in read_yaml(Path("examples", f"{name}.yaml"))["objective"]:
        weights = runpy.run_path(str(ROOT / "benchmarks" / "alexnet.py"))["alexnet_weights"]()
        metrics = read_yaml(Path("examples", f"{name}.yaml")).get("metrics", [])
        shrink(name, {"metrics": {metric: {} for metric in metrics} | {"lpips": {"weights": str(weights)}}})
    run(f"examples/{name}.yaml")
    out = Path("runs", name.removeprefix("paper-"))
    report = (out / "report.html").read_text("utf-8")
    assert "The U-Net beside the ISP" in report and "Before and after" in report
    assert ("The objective along each parameter" in report) == (name == "paper-rainbow")
    assert [row.number("epoch") for row in read_table(out / "training.csv")] == [1, 2]
    assert [row.number("step") for row in read_table(out / "descent.csv")] == [0, 1, 2]


def test_the_test_functions(run):
    sizes = "--evaluations 10 --bayesian-evaluations 10 --proxy-samples 16 --starts 1 --dimensions 2"
    run("benchmarks/functions.py", *sizes.split(), "--functions", "ackley", "--methods", "proxy", "powell")
    assert read_json(Path("runs/functions/metrics.json"))["protocol"]["proxy"]["evaluations"] == 16
