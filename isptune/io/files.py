"""Writes that a crash cannot leave half done."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from isptune.errors import IsptuneError, check_version


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def _spare(path: Path) -> Path:
    return path.with_suffix(".new.csv")


def latest_table(path: Path) -> Path:
    """Where the CSV file that was last written to `path` is."""
    return _spare(path) if _spare(path).exists() else path


def _move(source: Path, path: Path) -> None:
    """Put a file or folder in another's place. Windows cannot replace a CSV file that Excel has open."""
    if source.is_dir():
        shutil.rmtree(path, ignore_errors=True)
        if not path.is_dir():
            source.replace(path)
        for entry in sorted(source.iterdir()) if source.exists() else ():
            _move(entry, path / entry.name)
    elif path.suffix != ".csv":
        source.replace(path)
    else:
        try:
            source.replace(path)
        except PermissionError:
            source.replace(_spare(path))
            print(f"{path} is open in another program; the new table is {_spare(path).name}", file=sys.stderr)
        else:
            _spare(path).unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path for a file or folder that takes the place of `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    _remove(partial)
    try:
        yield partial
        if partial.is_file():
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        _move(partial, path)
    except OSError as error:
        if error.errno and not error.filename:  # A failed write, as on a full disk, names no file.
            error.filename = str(path)
        raise
    finally:
        _remove(partial)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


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
