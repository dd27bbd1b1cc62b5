"""Tables of `module:attribute` names, imported on use so that a job pays only for what it needs.

Wherever a table is looked up, a user may name a part of their own as `module:name`.
"""

import sys
from collections.abc import Mapping
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from isptune.errors import IsptuneError, described, unknown

EXTRAS = {
    "bm3d": "bm3d",
    "optuna": "benchmarks",
    "distributed": "dask",
    "pycocotools": "detection",
    "transformers": "detection",
}


def resolve(reference: str) -> Any:
    """Import `module` or `module:attribute`."""
    module, _, attribute = reference.partition(":")
    try:
        loaded = import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        extra = EXTRAS[error.name]
        raise IsptuneError(f"{error.name} is not installed; install isptune's [{extra}] extra") from None
    return getattr(loaded, attribute) if attribute else loaded


class Own(str):
    """The name of a user's part: `module:name` as seen from `folder`, or that of a Python object."""

    folder: Path
    given: Any

    def __new__(cls, name: str, folder: Path = Path(), given: Any = None) -> Self:
        own = super().__new__(cls, name)
        own.folder, own.given = folder.absolute(), given
        return own

    @property
    def module(self) -> str:
        """It may also be written as a relative path."""
        return self.rpartition(":")[0].removesuffix(".py").removeprefix("./").replace("/", ".")

    def load(self) -> Any:
        if self.given is not None:
            return self.given
        try:
            module = _import_from(self.folder, self.module)
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and f"{self.module}.".startswith(f"{error.name}."):
                raise IsptuneError(f"{self}: there is no module {self.module!r} in {self.folder}") from None
            raise IsptuneError(f"{self}: importing it raised {described(error)}") from None
        if not hasattr(module, name := self.rpartition(":")[2]):
            public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
            raise IsptuneError(f"{self}: {unknown('name', name, public)}")
        return getattr(module, name)


_IMPORTED: dict[tuple[Path, str], tuple[ModuleType, dict[Path, bytes]]] = {}
_SEARCHED: list[str] = []


def _search_last(folder: Path) -> None:
    """For what a user's functions import when they are called. Another job's folder makes way."""
    if str(folder) not in sys.path:
        sys.path[:] = [*(entry for entry in sys.path if entry not in _SEARCHED), str(folder)]
        _SEARCHED[:] = [str(folder)]


def _import_from(folder: Path, name: str) -> ModuleType:
    """Import a module as its files now stand, and leave it out of `sys.modules`.

    One process may run several jobs, each with its own `metrics.py`, or one job again after an edit.
    """
    _search_last(folder)
    module, sources = _IMPORTED.get((folder, name), (None, {}))
    if module and all(path.is_file() and path.read_bytes() == text for path, text in sources.items()):
        return module
    top = name.partition(".")[0]
    if not ((folder / f"{top}.py").is_file() or (folder / top).is_dir()):
        return import_module(name)
    shadowed = {key: sys.modules.pop(key) for key in list(sys.modules) if key.partition(".")[0] == top}
    before, cached = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # A cached file would hide an edit of the same size in the same second.
    invalidate_caches()
    try:
        module = import_module(name)
    finally:
        sys.dont_write_bytecode = cached
        sys.path.remove(str(folder))
        files = {
            key: Path(getattr(sys.modules[key], "__file__", "") or "") for key in set(sys.modules) - before
        }
        own = {
            key: path
            for key, path in files.items()
            if key == top
            or path == folder / f"{key}.py"
            or path.is_relative_to(folder / key.partition(".")[0])
        }
        for key in own:
            del sys.modules[key]
        sys.modules.update(shadowed)
    _IMPORTED[folder, name] = module, {path: path.read_bytes() for path in own.values() if path.is_file()}
    return module


def entry_name(table: Mapping[str, str], name: Any, kind: str, folder: Path = Path()) -> str:
    """A key of `table` as it is spelt there, or an `Own` for `module:name` or a Python object."""
    if isinstance(name, Own):
        return name
    if callable(name):
        return Own(getattr(name, "__name__", type(name).__name__), given=name)
    if ":" in str(name):
        return Own(str(name), folder)
    if str(name).lower() not in table:
        raise IsptuneError(unknown(kind, name, table))
    return str(name).lower()


def lookup(table: Mapping[str, str], name: Any, kind: str, folder: Path = Path(), base: Any = None) -> Any:
    """The entry `name` of a table of `kind`s, or a user's own, which must be a subclass of any `base`."""
    name = entry_name(table, name, kind, folder)
    if not isinstance(name, Own):
        return resolve(table[name])
    part = name.load()
    if base and not (isinstance(part, type) and issubclass(part, base)):
        raise IsptuneError(f"{name}: it is no subclass of {base.__module__}.{base.__name__}")
    if not callable(part):
        raise IsptuneError(f"{name}: it is neither a function nor a class")
    if missing := getattr(part, "__abstractmethods__", None):
        raise IsptuneError(f"{name}: it lacks {', '.join(sorted(missing))}")
    return part
