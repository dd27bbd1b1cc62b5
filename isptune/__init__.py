"""Tune a black-box camera ISP in about a hundred trials."""

from typing import TYPE_CHECKING, Any

from isptune.errors import IsptuneError
from isptune.registry import resolve
from isptune.version import __version__

if TYPE_CHECKING:
    from isptune.alignment import align
    from isptune.api.arrays import tune

__all__ = ["IsptuneError", "__version__", "align", "tune"]

_LAZY = {"align": "isptune.alignment:align", "tune": "isptune.api.arrays:tune"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'isptune' has no attribute {name!r}")
    return resolve(_LAZY[name])
