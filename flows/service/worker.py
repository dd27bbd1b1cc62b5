"""A clone's Prefect workers. They run isptune's own flows, each in a process group that it can end."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from uuid import UUID

import httpx
import psutil
from filelock import FileLock, Timeout
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.flow_engine import run_flow
from prefect.logging.handlers import APILogWorker
from prefect.workers.base import BaseJobConfiguration, BaseVariables, BaseWorker, BaseWorkerResult

from isptune.errors import IsptuneError
from isptune.processes import alive

from ..pipeline import pipeline
from ..placement import attach
from ..stage import stage
from ..states import STARTED, WORKER, close_run, connect, since_queued, state_of, unfinished
from ..sweep import sweep
from ..workspace.clone import CURRENT, PIPELINE_POOL, SHARED_QUEUE, Clone, worker_name
from .processes import ForkServer, end
from .settings import forget_settings
from .supervisor import Supervisor

FLOWS: dict[str, Any] = {flow.name: flow for flow in (pipeline, stage, sweep)}
TEMPLATE: dict[str, Any] = {
    "job_configuration": {"env": {}},
    "variables": {"type": "object", "properties": {}},
}
"""It has no variables, so a form cannot set a command or the environment."""
SLOTS = {PIPELINE_POOL: None, "cpu": os.cpu_count() or 1, "gpu": 1, "capture": 2}
"""How many runs a worker takes at once."""
MAX_DISCONNECTED = 30
"""Seconds without the server after which a capture stage is stopped, before its rig goes to another."""


def _execute(clone: Clone, run_id: UUID) -> None:
    def work() -> None:
        CURRENT.set(clone)
        forget_settings()  # Prefect has read them, and stages must not see the credential.
        with connect() as client:
            run = client.read_flow_run(run_id)
            flow = FLOWS[client.read_flow(run.flow_id).name]
            history = since_queued(client, run)
        # Prefect would run a flow that was closed while its worker was slow, though another has replaced it.
        if not any(state.is_final() or state.is_cancelling() for state in history):
            run_flow(flow, flow_run=run, return_type="state")

    # Off the main thread, Prefect leaves SIGTERM alone, and the run's last state is for its worker to set.
    try:
        ThreadPoolExecutor(1).submit(work).result()
    finally:
        APILogWorker.drain_all(timeout=10)
        EventsWorker.drain_all(timeout=10)


def _when_connected(work: Callable[[SyncPrefectClient], object]) -> None:
    """Do `work` as soon as the server answers, however long it is down."""
    while True:
        with suppress(httpx.HTTPError), connect() as client:
            work(client)
            return
        time.sleep(5)


class Worker(BaseWorker[BaseJobConfiguration, BaseVariables, BaseWorkerResult]):
    type = "isptune"
    job_configuration = BaseJobConfiguration

    def __init__(self, clone: Clone, kind: str, slots: int | None) -> None:
        self._fork_server = ForkServer(partial(_execute, clone))
        self._kind = kind
        super().__init__(
            work_pool_name=clone.pool(kind),
            work_queues=[SHARED_QUEUE, clone.name],
            name=worker_name(clone.name, clone.pool(kind)),
            limit=slots,
            create_pool_if_not_found=False,
        )

    async def _watch(self, run: FlowRun, process: psutil.Process) -> None:
        """Return when the process has ended, or should."""
        heard = asked = time.monotonic()
        while alive(process):
            await asyncio.sleep(0.1)
            if time.monotonic() - asked < 2:
                continue
            try:
                state = state_of(await asyncio.wait_for(self.client.read_flow_run(run.id), 10))
            except ObjectNotFound:
                return
            except (httpx.HTTPError, TimeoutError):
                if self._kind == "capture" and time.monotonic() - heard > MAX_DISCONNECTED:
                    return
            else:
                heard = time.monotonic()
                if state.is_cancelling() or state.is_cancelled() or state.is_paused():
                    return
                if state.is_final():  # It may be sending its last logs.
                    await asyncio.to_thread(psutil.wait_procs, [process], 0 if state.is_crashed() else 10)
                    return
            asked = time.monotonic()

    async def run(
        self, flow_run: FlowRun, configuration: BaseJobConfiguration, task_status: Any = None
    ) -> BaseWorkerResult:
        def close(client: SyncPrefectClient) -> None:
            with suppress(ObjectNotFound):
                close_run(client, client.read_flow_run(flow_run.id), f"its process on {self.name} ended")

        pid = self._fork_server.start(f"isptune flow {flow_run.name}", flow_run.id)
        try:
            task_status.started(pid)
            with suppress(psutil.NoSuchProcess):
                await self._watch(flow_run, psutil.Process(pid))
        finally:
            await asyncio.to_thread(end, pid)
        await asyncio.to_thread(_when_connected, close)
        return BaseWorkerResult(identifier=str(pid), status_code=0)


def close_own_runs(
    client: SyncPrefectClient, clone: Clone, kinds: list[str], event: str, cancelled: bool = False
) -> None:
    """Close the runs of a clone's workers, while none of those workers runs."""
    for run in list(unfinished(client, [clone.pool(kind) for kind in kinds], STARTED)):
        if run.labels.get(WORKER) == (name := worker_name(clone.name, str(run.work_pool_name))):
            close_run(client, run, f"its worker {name} {event}", cancelled)


def work(clone: Clone, kind: str, slots: int | None, rigs: Sequence[str]) -> None:
    def register(client: SyncPrefectClient) -> None:
        attach(client, clone.pool(kind), clone.name, rigs)
        close_own_runs(client, clone, [kind], "was killed")

    worker = Worker(clone, kind, slots)
    _when_connected(register)
    asyncio.run(worker.start())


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
