"""Keeping the data that DVC tracks, and that `plan` reads, among the `deps` of that stage in dvc.yaml."""

import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from ruamel.yaml import YAML

from isptune.errors import IsptuneError
from isptune.io.files import replacing


def files_opened() -> set[str | Path]:
    """A set that gains each file that this process opens from now on, whichever key of a job leads to it."""
    opened: set[str | Path] = set()

    def note(event: str, args: tuple[object, ...]) -> None:
        if event == "open" and isinstance(args[0], str | Path):
            opened.add(args[0])

    sys.addaudithook(note)
    return opened


def depend_on(files: Iterable[str | Path], root: Path) -> list[str]:
    """Of the tracked data, depend on just what holds one of `files`. Return what git should now record."""

    def tracked(path: str) -> bool:
        return (root / f"{path}.dvc").is_file()

    paths = [Path(os.path.normpath(root / file)) for file in list(files)]
    inside = [path.relative_to(root) for path in paths if path.is_relative_to(root)]
    sources = filter(tracked, {part.as_posix() for path in inside for part in (path, *path.parents)})
    yaml = YAML()
    yaml.indent(sequence=4, offset=2)
    yaml.width, yaml.preserve_quotes = sys.maxsize, True
    pipeline = yaml.load(root / "dvc.yaml")
    before = sorted(pipeline["stages"]["plan"].get("deps", []))
    after = sorted({*sources, *(dep for dep in before if (root / dep).exists() and not tracked(dep))})
    if after == before:
        return []
    # DVC records a change to a dependency before it runs the stage, but it did not know of these.
    new = [f"{source}.dvc" for source in after if source not in before]
    commit = [sys.executable, "-m", "dvc", "--wait-for-lock", "commit", "--force", "--quiet", "--", *new]
    if new and subprocess.run(commit, cwd=root, check=False).returncode:
        raise IsptuneError(f"`dvc commit` could not record the present state of {', '.join(new)}")
    pipeline["stages"]["plan"]["deps"] = after
    with replacing(root / "dvc.yaml") as partial, partial.open("wb") as file:
        yaml.dump(pipeline, file)
    return ["dvc.yaml", *new]
