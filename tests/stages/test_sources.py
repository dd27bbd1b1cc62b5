"""Source data that DVC tracks."""

import json
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

from isptune.cli import main
from isptune.config.yamlfile import read_yaml


def run(folder, command):
    done = subprocess.run(shlex.split(command), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def deps(lab):
    return read_yaml(lab / "dvc.yaml")["stages"]["plan"]["deps"]


@pytest.fixture
def lab(toy):
    """A workspace with the captures in data/shots, a file that only the ISP's command names, and another."""
    lab = toy.folder.with_name("lab")
    main(["init", str(lab)])
    shutil.copytree(toy.folder, lab / "data" / "shots")
    for name in ("firmware.bin", "unused.bin"):
        (lab / name).write_text(name)
    isp = {"command": ["true", "firmware.bin", "{input}", "{output}", "{params}"]}
    job = json.loads(toy.job(isp, data={"manifest": "data/shots/pairs.csv"}).read_text())
    (lab / "params.yaml").write_text(json.dumps({"experiments": {"toy": job}}))
    return lab


def test_what_is_read_is_recorded_from_the_first_run_and_pulled_in_a_clone(lab):
    run(lab, re.search("git add .*", run(lab, "dvc add data/shots firmware.bin unused.bin"))[0])
    with (lab / ".dvc" / "config").open("a") as config:
        config.write(f"    remote = shelf\n['remote \"shelf\"']\n    url = {lab.with_name('shelf')}\n")
    for name in ("in0.npy", "in1.npy"):  # Before DVC knows of the dependency, and after.
        recorded = (lab / "data/shots.dvc").read_text()
        np.save(path := lab / "data/shots" / name, 0.9 * np.load(path))
        run(lab, "dvc repro plan")
        assert (lab / "data/shots.dvc").read_text() != recorded
        assert deps(lab) == ["data/shots", "firmware.bin"]
    for command in (
        "dvc push -q",
        "git add -A",
        "git -c user.name=a -c user.email=a@localhost commit -m Plan",
    ):
        run(lab, command)
    run(lab, "git clone . ../clone")
    clone = lab.with_name("clone")
    run(clone, "dvc repro --pull plan")
    assert (clone / "data/shots/in1.npy").read_bytes() == (lab / "data/shots/in1.npy").read_bytes()
    assert not (clone / "unused.bin").exists() and not run(clone, "git status --short")


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_pipeline_changes_only_in_those_deps(lab, version):
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / f"runs-v{version}.tar.xz") as archive:
        released = archive.extractfile("dvc.yaml").read().decode()
    own = "    always_changed: true\n    deps:\n      - toy.txt\n"
    listed = own.replace("- toy", "- firmware.bin\n      - toy")
    (lab / "dvc.yaml").write_text(
        released.replace("    always_changed: true\n", own + "      - unused.bin\n")
    )
    (lab / "toy.txt").write_text("A dependency of the user's own.")
    for name in ("firmware.bin", "unused.bin"):
        (lab / f"{name}.dvc").write_text(f"outs:\n- path: {name}\n")
    run(lab, "python -m isptune.stages.plan")
    assert (lab / "dvc.yaml").read_text() == released.replace("    always_changed: true\n", listed)
