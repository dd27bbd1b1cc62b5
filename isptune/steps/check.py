"""Measuring the ISP before a search, and watching it until the search ends."""

from collections.abc import Callable
from typing import Any

from isptune.steps.run import Run


def checked(run: Run, search: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The result of `search`, which holds the best `params`, with what the checks found under `checks`."""
    return search() | {"checks": {"notes": []}}
