"""Short hashes that tell whether settings, files or code have changed."""

import ast
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from isptune.capture import Capture
from isptune.io.files import read_json, write_json
from isptune.registry import Own

PACKAGE = Path(__file__).parent
ASSETS = (".html", ".css", ".js")
OWN_IMPORT = re.compile(rb"(?m)^ *(from isptune\S* import (?:\([^)]*\)|.*)|import isptune.*)")
"""Parsing only these statements takes a twentieth of the time of whole files."""


def digest_file(path: Path) -> str | None:
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path's, this copes with any word as a name.
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def plain(value: Any, file: Callable[[Path], str | None] = digest_file) -> Any:
    """`value` as JSON data that is the same in every clone: a path stands for its content."""

    def convert(item: Any) -> Any:
        return item.model_dump() if isinstance(item, BaseModel) else file(item)

    return json.loads(json.dumps(value, default=convert))


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(plain(values)).encode()).hexdigest()[:16]


_CAPTURES: WeakKeyDictionary[Capture, str] = WeakKeyDictionary()


def digest_capture(capture: Capture) -> str:
    if capture not in _CAPTURES:
        pixels = hashlib.sha256(capture.image.ravel().data).hexdigest()
        # A neutral digital gain is left out, as in the digests that name stored renders.
        raw = capture.raw and {k: v for k, v in asdict(capture.raw).items() if (k, v) != ("digital_gain", 1)}
        _CAPTURES[capture] = digest(capture.image.shape, pixels, raw, capture.scene)
    return _CAPTURES[capture]


def read_note(path: Path) -> dict[str, Any]:
    """A JSON file that only saves work, so that a missing or damaged one counts as empty."""
    try:
        return dict(read_json(path))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


@contextmanager
def remembered(path: Path) -> Iterator[Callable[[Path], str | None]]:
    """Yield a `digest_file` that skips the files whose size and time match a note kept at `path`."""
    known = read_note(path)
    seen: dict[str, list[Any]] = {}

    def file(name: Path) -> str | None:
        if not name.is_file():
            return None
        stat = name.stat()
        stamp = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        before = known.get(str(name), [])
        known[str(name)] = seen[str(name)] = before if before[:3] == stamp else [*stamp, digest_file(name)]
        return seen[str(name)][3]

    try:
        yield file
    finally:
        write_json(path, seen)


@cache
def _imports(text: bytes) -> list[tuple[int, str]]:
    """Every module that a source might import, each with its number of leading dots."""
    found = []
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return []  # Running the file reports this better.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            found += [(node.level, module), *((node.level, f"{module}.{a.name}") for a in node.names)]
    return found


def module_files(name: str, root: Path) -> list[Path]:
    base = root.joinpath(*name.split("."))
    return [path for path in (Path(f"{base}.py"), base / "__init__.py") if path.is_file()]


def imported_files(name: str, root: Path) -> list[Path]:
    """What importing `name` runs: the module, and the packages that it is in."""
    parts = name.split(".")
    return [path for n in range(len(parts)) for path in module_files(".".join(parts[: n + 1]), root)]


def _closure(entries: Iterable[Path], imports: Callable[[Path], Iterable[Path]]) -> list[Path]:
    files: set[Path] = set()
    found = set(entries)
    while found:
        files |= found
        found = {imported for path in found for imported in imports(path)} - files
    return sorted(files)


def source_closure(entries: Iterable[Path], root: Path, within: Path | None = None) -> list[Path]:
    """The given Python files and all those under `root`, and `within` it, that they import in turn."""

    def imports(path: Path) -> Iterator[Path]:
        for dots, name in _imports(path.read_bytes()):
            files = imported_files(name, path.parents[dots - 1] if dots else root)
            yield from (file for file in files if not within or file.is_relative_to(within))

    return _closure(entries, imports)


def _uses(importer: Path, imported: Path) -> bool:
    """The top-level package and the tables that configuration looks names up in would reach every module."""
    job = PACKAGE / "job"
    return imported != PACKAGE / "__init__.py" and (importer.parent != job or imported.parent == job)


def digest_source(path: Path) -> str:
    """The same in a clone whose lines end in CRLF."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]


@cache
def _own_files(name: str) -> list[Path]:
    return module_files(name, PACKAGE.parent) if name.startswith("isptune") else []


@cache
def _own_imports(path: Path) -> set[Path]:
    """The files of isptune that one of them imports. They do not change while it runs."""
    statements = b"\n".join(OWN_IMPORT.findall(path.read_bytes()))
    return {f for _, name in _imports(statements) for f in _own_files(name) if _uses(path, f)}


@cache
def _own_digests(path: Path) -> list[str]:
    """Of one of isptune's files, and for a package also of its pages' templates."""
    package = path.name == "__init__.py" and path.parent != PACKAGE
    assets = (file for file in path.parent.rglob("*") if file.suffix in ASSETS) if package else ()
    return [digest_source(file) for file in (path, *assets)]


def digest_code(references: Iterable[str]) -> str:
    """Hash the named `module:attribute`s of isptune and what they import."""
    entries = (path for name in references for path in _own_files(name.partition(":")[0]))
    return digest(sorted(one for path in _closure(entries, _own_imports) for one in _own_digests(path)))


def digest_part(table: Mapping[str, str], name: str, folder: Path = Path()) -> str:
    """Hash the code of a table's entry, or of a user's `module:name` and what it imports from its package."""
    if name in table:
        return digest_code([table[name]])
    own = name if isinstance(name, Own) else Own(name, folder)
    root, installed = own.folder, None
    spec = None if module_files(own.module, root) else find_spec(own.module.partition(".")[0])
    if spec and spec.origin:
        installed = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        root = installed.parent
    return digest([*map(digest_source, source_closure(imported_files(own.module, root), root, installed))])
