"""Ending the runs that nothing else would end: those of dead workers, of empty pools and of ended parents."""

import time
from datetime import UTC, datetime
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Cancelling, Failed

from ..states import NO_WORKER, WORKER, close_run, online, served, state_of, unfinished
from ..workspace.clone import PIPELINE_POOL, POOLS, SHARED_QUEUE, Clone

MAX_OFFLINE = 40
"""Seconds that a worker has been offline, after the server's own 15, when its runs count as crashed."""
UNSERVED = 600
"""Seconds that a pipeline run waits for the workspace to be served again."""


class Watchdog:
    """Times are those that it has watched itself, so a server that was down condemns nobody."""

    def __init__(self, client: SyncPrefectClient, clone: Clone, patience: float) -> None:
        self.client, self.clone, self.patience = client, clone, patience
        self._since: dict[tuple[UUID, bool], float] = {}

    def _abandoned(self, run: FlowRun, active: dict[UUID, FlowRun]) -> bool:
        if not run.parent_task_run_id or state_of(run).is_cancelling():
            return False
        try:
            parent = self.client.read_task_run(run.parent_task_run_id).flow_run_id
            state = state_of(active.get(parent) or self.client.read_flow_run(parent)) if parent else None
        except ObjectNotFound:
            return True
        return state is not None and (state.is_final() or state.is_cancelling() or state.is_paused())

    def _patience(self, run: FlowRun) -> float:
        return UNSERVED if run.work_pool_name == self.clone.pool(PIPELINE_POOL) else self.patience

    def _no_worker(self, run: FlowRun) -> str:
        kind = str(run.work_pool_name).removeprefix(self.clone.prefix)
        where = "" if run.work_queue_name == SHARED_QUEUE else f" in the clone {run.work_queue_name}"
        start = "`isptune serve`" if kind == PIPELINE_POOL else f"`isptune worker {kind}`"
        if run.work_queue_name == self.clone.name and kind != PIPELINE_POOL and not self.clone.share:
            start += " there, or serve with --share to use other clones"
        return (
            f"pool {run.work_pool_name} has had no worker{where} for {self._patience(run):g} s; start {start}"
        )

    def check(self) -> None:
        client, now = self.client, time.monotonic()
        pools = [self.clone.pool(kind) for kind in (PIPELINE_POOL, *POOLS)]
        due = unfinished(client, pools, expected_start_time={"before_": datetime.now(UTC)})
        active = {run.id: run for run in due}
        workers = {
            pool: online(client, str(pool)) for pool in {run.work_pool_name for run in active.values()}
        }
        since = {}
        for run in active.values():
            state, online_workers = state_of(run), workers[run.work_pool_name]
            queued, worker = state.is_scheduled(), run.labels.get(WORKER)
            if self._abandoned(run, active):
                ending = Cancelled if queued else Cancelling
                client.set_flow_run_state(run.id, ending(message="the run that started it has ended"))
            elif not (
                served(online_workers, str(run.work_pool_name), run.work_queue_name)
                if queued
                else worker in online_workers
            ):
                began = since[run.id, queued] = self._since.get((run.id, queued), now)
                if queued and now - began > self._patience(run):
                    client.set_flow_run_state(run.id, Failed(name=NO_WORKER, message=self._no_worker(run)))
                elif not queued and now - began > MAX_OFFLINE:
                    close_run(
                        client, run, f"its worker {worker} in pool {run.work_pool_name} stopped answering"
                    )
        self._since = since
