"""Ending the runs that Prefect would leave open: those of dead workers and of pools with no worker."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.states import Failed

from ..states import (
    NO_WORKER,
    WORKER,
    close_run,
    connect,
    online,
    served,
    state_of,
    undo_late_cancel,
    unfinished,
)
from ..workspace.clone import PIPELINE_POOL, POOLS, SHARED_QUEUE, Clone
from .deployments import deploy

MAX_OFFLINE = 40
"""Seconds that a worker has been offline, after the server's own 15, when its runs count as crashed."""


class Watchdog:
    """Counts only the time that it has seen pass, so that an outage of the server ends no run."""

    def __init__(self, client: SyncPrefectClient, clone: Clone, patience: float) -> None:
        self.client, self.clone, self.patience = client, clone, patience
        self._stalled: dict[tuple[UUID, StateType], float] = {}

    def _no_worker(self, run: FlowRun) -> str:
        where = "" if run.work_queue_name == SHARED_QUEUE else f" in the clone {run.work_queue_name}"
        remedy = f"start `isptune worker {str(run.work_pool_name).removeprefix(self.clone.prefix)}`"
        if run.work_queue_name == self.clone.name and not self.clone.share:
            remedy += " there, or serve with --share to use other clones"
        return f"pool {run.work_pool_name} has had no worker{where} for {self.patience:g} s; {remedy}"

    def check(self, now: float) -> None:
        client, stalled = self.client, {}
        pools = [self.clone.pool(kind) for kind in (PIPELINE_POOL, *POOLS)]
        due = list(unfinished(client, pools, expected_start_time={"before_": datetime.now(UTC)}))
        workers = {pool: online(client, pool) for pool in {str(run.work_pool_name) for run in due}}
        for run in (run for run in due if not undo_late_cancel(client, run)):
            state, pool, worker = state_of(run), str(run.work_pool_name), run.labels.get(WORKER)
            if state.is_scheduled():
                stuck = pool != pools[0] and not served(workers[pool], pool, run.work_queue_name)
            else:  # A live worker starts a pending run at once.
                stuck = state.is_pending() or worker not in workers[pool]
            if stuck:
                began = stalled[run.id, state.type] = self._stalled.get((run.id, state.type), now)
                if state.is_scheduled() and now - began > self.patience:
                    client.set_flow_run_state(run.id, Failed(name=NO_WORKER, message=self._no_worker(run)))
                elif not state.is_scheduled() and now - began > MAX_OFFLINE:
                    close_run(client, run, f"its worker {worker} in pool {pool} stopped answering")
        self._stalled = stalled


def watch(clone: Clone, patience: float) -> None:
    """Check the runs every few seconds, and keep the forms in step with params.yaml."""
    params, deployed = clone.root / "params.yaml", None
    while True:
        with suppress(httpx.HTTPError), connect() as client:
            watchdog = Watchdog(client, clone, patience)
            while True:
                time.sleep(3)
                watchdog.check(time.monotonic())
                if params.exists() and deployed != (changed := params.stat().st_mtime_ns):
                    deploy(client, clone)
                    deployed = changed
