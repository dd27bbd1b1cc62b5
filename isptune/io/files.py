"""Writes that a crash cannot leave half done."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from isptune.errors import IsptuneError, check_version


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path for a file or folder that takes the place of `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    _remove(partial)
    try:
        yield partial
        if partial.is_dir():
            _remove(path)
        else:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        _remove(partial)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_versioned(path: Path, version: int, remedy: str) -> dict[str, Any]:
    """A JSON object of ours with a `version`. `remedy` tells the user how to get a sound one."""
    if not path.is_file():
        raise IsptuneError(f"{path.parent}: holds no {path.name}; {remedy}")
    try:
        content: dict[str, Any] = read_json(path)
        found = int(content["version"])
    except (ValueError, KeyError, TypeError):
        raise IsptuneError(f"{path}: is damaged; {remedy}") from None
    check_version(path, found, version)
    return content
