"""An ISP that is a user's Python function or class."""

from collections.abc import Callable
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from isptune.capture import Capture, Image
from isptune.config.parameter import Params
from isptune.isps.base import Isp
from isptune.registry import Own

Render = Callable[[Any, Params], Any]


class FunctionIsp(Isp):
    """Calls `function(image, params)` on copies, which it may change. A live camera's image is None."""

    def __init__(self, function: Render) -> None:
        self.function = function

    def render(self, capture: Capture, params: Params) -> Image:
        return self.function(capture.image.copy() if capture.image.size else None, deepcopy(params))


@cache
def _loaded(reference: str, folder: Path) -> Isp:
    named = Own(reference, folder).load()
    return named() if isinstance(named, type) and issubclass(named, Isp) else FunctionIsp(named)


class NamedIsp(Isp):
    """`module:function` or `module:Class`, looked up from `folder` by the worker process that calls it."""

    def __init__(self, reference: str, folder: Path) -> None:
        self.reference, self.folder = str(reference), folder

    def render(self, capture: Capture, params: Params) -> Image:
        return _loaded(self.reference, self.folder).render(capture, params)
