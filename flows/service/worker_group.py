"""The workers of one clone, from joining a server to leaving it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import httpx
from filelock import FileLock, Timeout

from isptune.errors import IsptuneError

from ..states import connect
from ..workspace.clone import PIPELINE_POOL, Clone
from .supervisor import Supervisor
from .worker import close_own_runs, work

SLOTS = {PIPELINE_POOL: None, "cpu": os.cpu_count() or 1, "gpu": 1, "capture": 2}
"""How many runs a worker takes at once."""


@contextmanager
def worker_group(
    supervisor: Supervisor, clone: Clone, kinds: list[str], slots: int | None = None, rigs: Sequence[str] = ()
) -> Iterator[None]:
    """Run one worker for each of the pools `kinds`."""

    def leave() -> None:
        """A stage resumes later, unless its pipeline run stops too."""
        with suppress(httpx.HTTPError), connect() as client:
            close_own_runs(client, clone, kinds, "was stopped", cancelled=PIPELINE_POOL in kinds)

    with ExitStack() as held:
        for kind in kinds:
            try:
                held.enter_context(FileLock(clone.state / f"{clone.pool(kind)}.lock", timeout=0))
            except Timeout:
                raise IsptuneError(
                    f"this clone has a {kind} worker already; give it more --slots, or use another clone"
                ) from None
        try:
            for kind in kinds:
                attached = rigs if kind == "capture" else ()
                supervisor.start(f"worker {kind}", partial(work, clone, kind, slots or SLOTS[kind], attached))
            yield
        finally:
            supervisor.stop(*supervisor.services.keys() - {"server"})
            supervisor.run("leaving", leave, timeout=20)  # The server may not be there to answer.
