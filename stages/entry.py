"""Finding the entry of params.yaml that a stage's command line names."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isptune.errors import plain_errors
from isptune.job.workspace import Workspace, read_workspace

if TYPE_CHECKING:
    from isptune.job.run import Run

DATA = Path("data")
LOOKS = DATA / "looks.d"
"""No entry of params.yaml can have this name."""


def open_run(workspace: Workspace, name: str, present: bool) -> "Run":
    from isptune.job.run import Run

    return Run(workspace.entry("experiments", name, present), DATA / name, f"params.yaml: experiments.{name}")


@contextmanager
def experiment() -> Iterator["Run"]:
    with plain_errors():
        run = open_run(read_workspace(), sys.argv[1], present=False)
        with (
            nullcontext(run) if int(os.environ.get("RANK", 0)) else run
        ):  # Under torchrun, one holds the lock.
            yield run


@contextmanager
def entry(kind: str) -> Iterator[tuple[Any, Path]]:
    """The options and the folder of a model or a study."""
    with plain_errors():
        yield read_workspace().entry(kind, sys.argv[1], present=False), DATA / sys.argv[1]
