"""The workers and the watchdog of one clone, from joining a server to leaving it."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import httpx
from filelock import FileLock, Timeout
from prefect.states import Cancelled

from isptune.errors import IsptuneError

from ..states import STARTED, WORKER, close_run, connect, unfinished
from ..workspace.clone import PIPELINE_POOL, Clone, worker_name
from .deployments import deploy
from .processes import end
from .supervisor import Supervisor
from .watchdog import Watchdog
from .worker import work

SLOTS = {PIPELINE_POOL: None, "cpu": os.cpu_count() or 1, "gpu": 1, "capture": 2}
"""How many runs a worker takes at once."""


def _run_watchdog(clone: Clone, patience: float, home: bool) -> None:
    params = clone.root / "params.yaml"
    stamp = None
    with connect() as client:
        watchdog = Watchdog(client, clone, patience)
        while True:
            time.sleep(3 if home else 15)
            try:
                watchdog.check()
                if home and params.exists() and stamp != (now := params.stat().st_mtime_ns):
                    deploy(client, clone)
                    stamp = now
            except httpx.HTTPError:
                watchdog = Watchdog(client, clone, patience)


def _close_own_runs(clone: Clone, kinds: list[str]) -> None:
    """Close the runs of the stopped workers. A stage resumes later, unless its pipeline run stopped too."""
    pools = [clone.pool(kind) for kind in kinds]
    with connect() as client:
        for run in list(unfinished(client, pools, STARTED)):
            if run.labels.get(WORKER) != worker_name(clone.name, str(run.work_pool_name)):
                continue
            if PIPELINE_POOL in kinds:
                client.set_flow_run_state(run.id, Cancelled(message="`isptune serve` was stopped"))
            else:
                close_run(client, run, f"its worker {run.labels[WORKER]} was stopped")
        if PIPELINE_POOL in kinds:
            Watchdog(client, clone, 0).check()


@contextmanager
def worker_group(
    supervisor: Supervisor,
    clone: Clone,
    kinds: list[str],
    patience: float,
    slots: int | None = None,
    rigs: list[str] | None = None,
) -> Iterator[None]:
    """Run one worker for each of the pools `kinds`."""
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
                attached = rigs if rigs and kind == "capture" else []
                supervisor.start(f"worker {kind}", partial(work, clone, kind, slots or SLOTS[kind], attached))
            supervisor.start("watchdog", partial(_run_watchdog, clone, patience, PIPELINE_POOL in kinds))
            yield
        finally:
            supervisor.restore_signals()
            supervisor.stop(*supervisor.services.keys() - {"server"})
            # In a process that can be ended, because the server may not be there to answer.
            leaving = supervisor.groups.start(
                "isptune leaving", partial(_close_own_runs, clone, kinds), supervisor.log("watchdog")
            )
            leaving.join(20)
            assert leaving.pid
            end(leaving.pid)
