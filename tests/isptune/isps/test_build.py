import os

import pytest

from isptune.isps.identity import Identity
from isptune.isps.options import IspOptions


def identity(folder, **way):
    way = way or {"command": ["sh", "isp.sh", "named.txt"]}
    return Identity(IspOptions(**way, parameters={"gain": {}}, directory=folder), folder / "note.json")


def run(folder, *contents):
    """One call for each content, which the named file then has. The result is the ISP's identity."""
    isp = identity(folder)
    with isp.running():
        for number, content in enumerate(contents):
            (folder / "named.txt").write_text(content)
            os.utime(folder / "named.txt", (number, number))
            isp.watch()
    return isp.value()


@pytest.mark.parametrize("during", ["1111", "1331", "1133"])
def test_an_edit_counts_though_the_file_was_saved_during_a_run(tmp_path, during):
    (tmp_path / "named.txt").write_text("1")
    first = run(tmp_path, *during)
    assert run(tmp_path) == first
    (tmp_path / "named.txt").write_text("2")
    planned = identity(tmp_path).value()
    assert planned != first
    assert run(tmp_path, "2", "4") == planned == identity(tmp_path).value()


def test_a_log_may_be_shared_or_deleted(tmp_path):
    (tmp_path / "named.txt").write_text("old")
    first = run(tmp_path, "a", "ab", "abc")
    (tmp_path / "named.txt").write_text("abc, and another run's lines")
    assert run(tmp_path) == first
    (tmp_path / "named.txt").unlink()
    assert run(tmp_path) == first


def test_a_kill_in_a_call_that_wrote_changes_nothing(tmp_path):
    first = run(tmp_path, "a rare warning")
    killed = identity(tmp_path)
    with killed.running():
        (tmp_path / "named.txt").write_text("a rare warning, and another")
        assert identity(tmp_path).value() == first


@pytest.mark.parametrize(
    ("way", "edited"),
    [
        ({"command": ["python", "-m", "single"]}, "single.py"),
        ({"command": ["python", "-m", "pk"]}, "pk/__main__.py"),
        ({"command": ["python", "-m", "pk"]}, "pk/m.py"),
        ({"command": ["python", "single.py"]}, "pk/__init__.py"),
        ({"python": "pk.m:render"}, "pk/__init__.py"),
    ],
)
def test_an_edit_of_any_module_that_runs_counts(tmp_path, way, edited):
    (tmp_path / "pk").mkdir()
    sources = {"single": "import pk.m", "pk/__init__": "", "pk/__main__": "from . import m", "pk/m": ""}
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(source)
    first = identity(tmp_path, **way).value()
    (tmp_path / "unused.py").touch()
    assert identity(tmp_path, **way).value() == first
    (tmp_path / edited).write_text("GAIN = 2")
    assert identity(tmp_path, **way).value() != first
