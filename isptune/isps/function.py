"""An ISP that is a Python function."""

import sys
from collections.abc import Callable
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from typing import Any

from isptune.capture import Capture, Image
from isptune.config.parameter import Params
from isptune.isps.base import Isp

Render = Callable[[Any, Params], Any]


class FunctionIsp(Isp):
    """Calls `function(image, params)` on copies, which it may change. A live camera's image is None."""

    def __init__(self, function: Render) -> None:
        self.function = function

    def render(self, capture: Capture, params: Params) -> Image:
        return self.function(capture.image.copy() if capture.image.size else None, deepcopy(params))


def module_name(reference: str) -> str:
    """The module of `module:function`, which may also be written as a relative path."""
    return reference.rpartition(":")[0].removesuffix(".py").removeprefix("./").replace("/", ".")


def named_function(reference: str, folder: Path) -> Render:
    """`module:function`, looked up from `folder` by the worker process that calls it."""

    def call(image: Any, params: Params) -> Any:
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        return getattr(import_module(module_name(reference)), reference.rpartition(":")[2])(image, params)

    return call
