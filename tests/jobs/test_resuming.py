"""What a run keeps through kills, a full disk, a dead rig and changes to its job."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np

from isptune.job.run import exclusive
from isptune.renders.log import TrialLog


def settings(toy):
    return [(row["gain"], row["lift"], row["loss"]) for row in toy.trials()]


def test_kills_at_random_moments_lose_no_trial_and_change_no_answer(toy):
    toy.tune(budget=20)
    unbroken, needed = settings(toy), len(toy.calls())
    shutil.rmtree(toy.out)
    (toy.folder / "calls.log").unlink()
    rng = np.random.default_rng(0)
    for kill in range(5):
        before = len(toy.calls())
        command = ["isptune", "tune", toy.folder / "job.yaml", "--out", toy.out]
        process = subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True)
        more = rng.integers(2, 12)
        while process.poll() is None and len(toy.calls()) < before + more:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.004))
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT if kill % 5 == 4 else signal.SIGKILL)
        printed = process.communicate()[1]
        assert process.returncode in (0, 130, -signal.SIGKILL), printed
        assert "Traceback" not in printed
    toy.tune(budget=20)
    assert settings(toy) == unbroken
    assert (
        needed <= len(toy.calls()) <= needed + 5 * 6
    )  # Resuming takes two, and a kill may lose some checks.


def test_a_full_disk_stops_plainly_and_resumes(toy):
    toy.tune(budget=6)
    size = next(toy.out.glob("journal/*.journal")).stat().st_size
    full = subprocess.run(
        [sys.executable, "-m", "isptune", "tune", toy.job(), "--out", toy.out],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (int(1.5 * size),) * 2),
        capture_output=True,
        text=True,
    )
    assert "Earlier trials are safe" in full.stderr
    assert "Traceback" not in full.stderr
    toy.tune()
    resumed = settings(toy)
    shutil.rmtree(toy.out)
    toy.tune()
    assert resumed == settings(toy)


def new_trials(toy, *args, **keys):
    def logged():
        return sum(len(TrialLog(path).entries) for path in toy.out.glob("journal/*.trials"))

    before = logged()
    toy.tune(*args, **keys)
    return logged() - before


def test_what_is_reused_and_what_is_kept_apart(toy):
    assert new_trials(toy, budget=6) == 6
    assert new_trials(toy, budget=8) == 2
    assert new_trials(toy, budget=8, objective="l1") == 0
    for scene in range(4):
        np.save(toy.folder / f"target{scene}.npy", np.load(toy.folder / f"in{scene}.npy"))
    assert new_trials(toy, budget=8) == 0
    assert toy.read("best.yaml") == {"gain": 1, "lift": 0}

    source = (toy.folder / "toy.py").read_text()
    (toy.folder / "toy.py").write_text(source.replace('params["gain"] *', '0.8 * params["gain"] *'))
    assert new_trials(toy, budget=2) == 2
    (toy.folder / "toy.py").write_text(source)
    wider = {"python": "toy:render", "parameters": toy.parameters | {"lift": {"range": [0, 1], "default": 0}}}
    assert new_trials(toy, wider, budget=9) == 1
    original = np.load(toy.folder / "in0.npy")
    np.save(toy.folder / "in0.npy", original * 0.9)
    assert new_trials(toy, budget=2) == 2
    np.save(toy.folder / "in0.npy", original)
    assert new_trials(toy, budget=8) == 0


def test_a_named_file_is_part_of_the_isp_unless_the_isp_writes_it(toy, monkeypatch):
    monkeypatch.setattr("isptune.checks.timing.PAUSES", ())
    (toy.folder / "calls.log").touch()
    (toy.folder / "lut.txt").write_text("one")
    command = ["sh", "-c", 'echo >> calls.log; cp "$1" "$2"', "{params}", "{input}", "{output}"]
    isp = {"command": [*command, "calls.log", "--lut=lut.txt"], "input_format": "npy", "output_format": "npy"}
    assert [new_trials(toy, isp, budget=2) for _ in range(2)] == [2, 0]
    (toy.folder / "lut.txt").write_text("two")
    assert new_trials(toy, isp, budget=2) == 2


def test_a_second_writer_is_refused(toy):
    with exclusive(toy.out):
        second = subprocess.run(
            ["isptune", "tune", toy.job(), "--out", toy.out], capture_output=True, text=True
        )
    assert "another isptune process" in second.stderr
    assert not toy.calls()


def test_an_isp_that_fails_at_its_defaults_shows_its_own_words(toy):
    error = toy.error(
        {"command": ["sh", "-c", "echo no sensor found >&2; exit 7", "{input}", "{output}", "{params}"]}
    )
    assert "fails at its starting values" in error
    assert "status 7" in error
    assert "no sensor found" in error


def test_a_rig_that_goes_down_costs_no_budget(toy):
    source = (toy.folder / "toy.py").read_text()
    cable = (
        "    here = os.path.dirname(__file__)\n    assert not os.path.exists(here + '/unplugged')\n    with"
    )
    (toy.folder / "toy.py").write_text(source.replace("    with", cable, 1))
    toy.tune(budget=4)
    (toy.folder / "unplugged").touch()
    assert "has stopped working" in toy.error(budget=20)
    (toy.folder / "unplugged").unlink()
    toy.tune(budget=20)
    assert [row["error"] for row in toy.trials()] == [""] * 20
