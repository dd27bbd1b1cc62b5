"""Tables of `module:attribute` names, imported on use so that a job pays only for what it needs."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from isptune.errors import IsptuneError, unknown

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


def lookup(table: Mapping[str, str], name: str, kind: str) -> Any:
    """Import the entry `name` of a table of `kind`s."""
    if name not in table:
        raise IsptuneError(unknown(kind, name, table))
    return resolve(table[name])
