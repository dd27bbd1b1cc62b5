"""Starting and ending an ISP's commands."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from isptune.errors import TrialError
from isptune.isps import process
from isptune.isps.process import program, run_command

TUNE = """
import numpy as np
from isptune.capture import Capture, Sample
from isptune.isps.options import IspOptions
from isptune.rig.rig import Rig
command = ["sh", "-c", "sleep 30 & echo $! > pid; wait", "{output}"]
with Rig(None, IspOptions(command=command, parameters={"a": 1}, workers=WORKERS)) as rig:
    rig.submit({}, [Sample(Capture(np.zeros((8, 8), "f4")), None)]).result()
"""


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGTERM, 1), (signal.SIGHUP, 2)])
def test_a_signal_ends_the_commands_children_and_removes_its_files(tmp_path, monkeypatch, number, workers):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = f"import signal; signal.signal({int(number)}, signal.SIG_DFL)" + TUNE.replace(
        "WORKERS", str(workers)
    )
    tuning, note = subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path), tmp_path / "pid"
    while tuning.poll() is None and not (note.exists() and note.read_text()):
        time.sleep(0.01)
    child = psutil.Process(int(note.read_text()))
    tuning.send_signal(number)
    assert tuning.wait(20) == 128 + number
    time.sleep(0.1)
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
    assert list(tmp_path.iterdir()) == [note]


def test_a_log_is_kept_short_and_its_end_is_shown(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "LOG_CAP", 10_000)
    script = "for i in 1 2 3; do seq 100000; sleep 0.2; done; echo the cause; exit 1"
    with pytest.raises(TrialError, match=r"100000\nthe cause$"):
        run_command(["sh", "-c", script], tmp_path, tmp_path / "log", None, lambda _: None)
    assert (tmp_path / "log").stat().st_size <= 10_000


def test_a_program_is_found_from_the_jobs_folder_with_either_slash(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for path in (tmp_path / "bin" / "isp", tmp_path / "beside"):
        path.touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    assert program("./bin/isp", tmp_path) == program(".\\bin\\isp", tmp_path) == str(tmp_path / "bin" / "isp")
    assert program("beside", tmp_path) == str(tmp_path / "beside")
    assert program("python", tmp_path) == sys.executable
