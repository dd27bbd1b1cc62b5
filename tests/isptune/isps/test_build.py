import os

import pytest

from isptune.isps.identity import Identity
from isptune.isps.options import IspOptions


def identity(folder, **way):
    way = way or {"command": ["sh", "isp.sh", "named.txt"]}
    return Identity(IspOptions(**way, parameters={"gain": {}}, directory=folder), folder / "note.json")


def run(folder, before_check, during_check=None):
    """The named file is written, and a check then finds the ISP unchanged. The result is its identity."""
    isp = identity(folder)
    (folder / "named.txt").write_text(before_check)
    os.utime(folder / "named.txt", (1, 1))
    stamps = isp.stamps()
    if during_check:
        (folder / "named.txt").write_text(during_check)
    isp.note_writes(stamps)
    assert not isp.files_changed()
    return isp.value()


def test_a_file_that_changed_to_no_effect_counts_again_when_it_is_edited(tmp_path):
    (tmp_path / "named.txt").write_text("1")
    assert run(tmp_path, "1 # a comment") == (first := identity(tmp_path).value())
    (tmp_path / "named.txt").write_text("2")
    assert identity(tmp_path).value() != first


def test_a_log_may_be_shared_or_deleted(tmp_path):
    (tmp_path / "named.txt").write_text("old")
    first = run(tmp_path, "a", "ab")
    (tmp_path / "named.txt").write_text("ab, and another run's lines")
    assert identity(tmp_path).value() == first
    (tmp_path / "named.txt").unlink()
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
