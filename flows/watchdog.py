"""Ending the runs that nothing else would end: those of dead workers, of empty pools and of ended parents."""

import time
from datetime import UTC, datetime
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Cancelling, Failed

from .site import ANYWHERE, CONDUCTOR, POOLS, Site
from .states import NO_WORKER, WORKER, bury, online, served, state_of, unfinished

SILENCE = 40
"""Seconds that a worker has been offline, after the server's own 15, when its runs count as crashed."""
UNSERVED = 600
"""Seconds that a pipeline run waits for the workspace to be served again."""


class Watchdog:
    """Times are those that it has watched itself, so a server that was down condemns nobody."""

    def __init__(self, client: SyncPrefectClient, site: Site, patience: float) -> None:
        self.client, self.site, self.patience = client, site, patience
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
        return UNSERVED if run.work_pool_name == self.site.pool(CONDUCTOR) else self.patience

    def _no_worker(self, run: FlowRun) -> str:
        kind = str(run.work_pool_name).removeprefix(self.site.prefix)
        where = "" if run.work_queue_name == ANYWHERE else f" in the clone {run.work_queue_name}"
        start = "`isptune serve`" if kind == CONDUCTOR else f"`isptune worker {kind}`"
        if run.work_queue_name == self.site.name and kind != CONDUCTOR and not self.site.share:
            start += " there, or serve with --share to use other clones"
        return (
            f"pool {run.work_pool_name} has had no worker{where} for {self._patience(run):g} s; start {start}"
        )

    def look(self) -> None:
        client, now = self.client, time.monotonic()
        pools = [self.site.pool(kind) for kind in (CONDUCTOR, *POOLS)]
        due = unfinished(client, pools, expected_start_time={"before_": datetime.now(UTC)})
        active = {run.id: run for run in due}
        workers = {
            pool: online(client, str(pool)) for pool in {run.work_pool_name for run in active.values()}
        }
        since = {}
        for run in active.values():
            state, awake = state_of(run), workers[run.work_pool_name]
            queued, worker = state.is_scheduled(), run.labels.get(WORKER)
            if self._abandoned(run, active):
                ending = Cancelled if queued else Cancelling
                client.set_flow_run_state(run.id, ending(message="the run that started it has ended"))
            elif not (
                served(awake, str(run.work_pool_name), run.work_queue_name) if queued else worker in awake
            ):
                began = since[run.id, queued] = self._since.get((run.id, queued), now)
                if queued and now - began > self._patience(run):
                    client.set_flow_run_state(run.id, Failed(name=NO_WORKER, message=self._no_worker(run)))
                elif not queued and now - began > SILENCE:
                    bury(client, run, f"its worker {worker} in pool {run.work_pool_name} stopped answering")
        self._since = since
