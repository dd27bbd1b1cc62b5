"""Tune a black-box camera ISP in about fifty trials."""

from typing import TYPE_CHECKING, Any

from isptune.errors import IsptuneError
from isptune.registry import resolve
from isptune.version import __version__

if TYPE_CHECKING:
    from isptune.alignment import align
    from isptune.api.arrays import tune
    from isptune.api.ask_tell import Tuner
    from isptune.api.jobs import load, run
    from isptune.api.result import Result
    from isptune.isps.base import Isp
    from isptune.objectives.base import Metric

__all__ = ["Isp", "IsptuneError", "Metric", "Result", "Tuner", "__version__", "align", "load", "run", "tune"]

_LAZY = {
    "Isp": "isptune.isps.base:Isp",
    "Metric": "isptune.objectives.base:Metric",
    "Result": "isptune.api.result:Result",
    "Tuner": "isptune.api.ask_tell:Tuner",
    "align": "isptune.alignment:align",
    "load": "isptune.api.jobs:load",
    "run": "isptune.api.jobs:run",
    "tune": "isptune.api.arrays:tune",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'isptune' has no attribute {name!r}")
    return resolve(_LAZY[name])
