"""What works on Windows and macOS, as far as Linux can show it."""

import subprocess
import sys
from importlib import import_module

import pytest

from isptune.cli import main
from isptune.workspace import create


@pytest.mark.parametrize("platform", ["win32", "darwin"])
@pytest.mark.parametrize("words", [["serve"], ["serve", "--once"], ["worker", "cpu"]])
def test_serving_says_that_it_needs_linux(monkeypatch, tmp_path, platform, words):
    monkeypatch.chdir(tmp_path)
    import_module(f"isptune.cli.{words[0]}")  # Libraries choose their platform when they are imported.
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(SystemExit, match=r"^error: `isptune \w+` needs Linux[^\n]*$"):
        main(words)


def test_git_with_the_settings_of_windows_keeps_the_bytes_that_dvc_hashes(tmp_path):
    create(tmp_path / "first")
    subprocess.run(["git", "clone", "-qc", "core.autocrlf=true", "first", "second"], cwd=tmp_path, check=True)
    assert (tmp_path / "second/params.yaml").read_bytes() == (tmp_path / "first/params.yaml").read_bytes()
