"""Rows that belong together because they have something in common, directly or through other rows."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from isptune.digest import digest_file
from isptune.errors import IsptuneError
from isptune.io.images import read_image
from isptune.io.rawfile import is_raw_file

START = 1 << 16


def _start(path: Path) -> tuple[int, int]:
    with path.open("rb") as file:
        return path.stat().st_size, hash(file.read(START))


def _pixels(path: Path) -> object:
    with suppress(IsptuneError):  # Whoever loads the file knows its layout, and reports its faults.
        image = read_image(path)
        return image.shape, hashlib.sha256(image.data).digest()
    return None


def contents(inputs: Iterable[Path | None], targets: Iterable[Path | None]) -> dict[Path | None, object]:
    """A key for each file, equal for files with the same bytes and for targets with the same pixels."""
    pictures = {path for path in targets if path}
    starts = {path: _start(path) for path in {*inputs, *pictures} if path}
    counts = Counter(starts.values())
    keys = {path: digest_file(path) if counts[start] > 1 else start for path, start in starts.items()}
    one_each = {keys[path]: path for path in pictures if not is_raw_file(path)}
    decoded = {key: _pixels(path) for key, path in one_each.items()}
    return {None: None} | {path: decoded.get(key) or key for path, key in keys.items()}


def group_names(names: Sequence[str], keys: Iterable[Iterable[object]]) -> list[str]:
    """For each row, the least of the names in its group. Rows with a common key, None aside, are a group."""
    # SciPy and NetworkX have this, but importing either adds 0.15 s or more to every check of a job.
    parents = list(range(len(names)))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    firsts: dict[object, int] = {}
    for row, own in enumerate(keys):
        for key in set(own) - {None}:
            least, other = sorted((root(row), root(firsts.setdefault(key, row))), key=names.__getitem__)
            parents[other] = least
    return [names[root(row)] for row in range(len(names))]
