"""Keeping the data that DVC tracks, and that `plan` reads, among the `deps` of that stage in dvc.yaml."""

import io
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from ruamel.yaml import YAML

from isptune.errors import IsptuneError
from isptune.io.files import write_text

PIPELINE = Path("dvc.yaml")


def files_opened() -> set[str | Path]:
    """A set that gains each file that this process opens from now on, whichever key of a job leads to it."""
    opened: set[str | Path] = set()

    def note(event: str, args: tuple[object, ...]) -> None:
        if event == "open" and isinstance(args[0], str | Path):
            opened.add(args[0])

    sys.addaudithook(note)
    return opened


def _tracked(path: str | Path) -> bool:
    return Path(f"{path}.dvc").is_file()


def depend_on(files: Iterable[str | Path]) -> None:
    """Of the tracked data, make `plan` depend on just what holds one of `files`. Other `deps` stay."""
    root = Path.cwd()
    paths = (Path(os.path.normpath(root / file)) for file in list(files))
    inside = [path.relative_to(root) for path in paths if path.is_relative_to(root)]
    sources = {part.as_posix() for part in filter(_tracked, {p for f in inside for p in (f, *f.parents)})}
    yaml, text = YAML(), io.StringIO()
    yaml.indent(sequence=4, offset=2)
    yaml.width, yaml.preserve_quotes = sys.maxsize, True
    pipeline = yaml.load(PIPELINE.read_text(encoding="utf-8"))
    before = list(pipeline["stages"]["plan"].get("deps", []))
    after = sorted({*sources, *(dep for dep in before if Path(dep).exists() and not _tracked(dep))})
    if after == sorted(before):
        return
    # DVC records a change to a dependency before it runs the stage, but it did not know of these.
    if new := [f"{source}.dvc" for source in after if source not in before]:
        commit = [sys.executable, "-m", "dvc", "--wait-for-lock", "commit", "--force", "--quiet", "--", *new]
        if subprocess.run(commit, check=False).returncode:
            raise IsptuneError(f"`dvc commit` could not record the present state of {', '.join(new)}")
    pipeline["stages"]["plan"]["deps"] = after
    yaml.dump(pipeline, text)
    write_text(PIPELINE, text.getvalue())
    print(f"The tracked data in use has changed. With dvc.lock, commit {', '.join(['dvc.yaml', *new])}")
