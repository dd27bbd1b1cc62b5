"""Reading and setting the states of runs on the server."""

from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from itertools import count
from typing import Any, ParamSpec

from dvc.exceptions import DvcException
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter, WorkPoolFilter
from prefect.client.schemas.objects import FlowRun, State, StateType, WorkerStatus
from prefect.states import Cancelled, Crashed, Failed

from isptune.errors import IsptuneError

from .workspace.checkout import reason
from .workspace.clone import SHARED_QUEUE, worker_name

STARTED = [StateType.PENDING, StateType.RUNNING, StateType.PAUSED, StateType.CANCELLING]
UNFINISHED = [StateType.SCHEDULED, *STARTED]
WORKER = "prefect.worker.name"
"""The label in which Prefect notes who took a run."""
FILES, LOCK = "isptune.files", "isptune.lock"
"""Labels that name a finished run's files and dvc.lock entries on the DVC remote."""
NO_WORKER = "NoWorker"
PAGE = 200

P = ParamSpec("P")


def connect() -> SyncPrefectClient:
    return get_client(sync_client=True)


def state_of(run: FlowRun) -> State[Any]:
    assert run.state
    return run.state


def unfinished(
    client: SyncPrefectClient,
    pools: Sequence[str] = (),
    types: Sequence[StateType] = UNFINISHED,
    **where: Any,
) -> Iterator[FlowRun]:
    """Runs in `pools`, or in any. `where` holds further fields of Prefect's FlowRunFilter."""
    runs = FlowRunFilter.model_validate({"state": {"type": {"any_": types}}, **where})
    within = WorkPoolFilter.model_validate({"name": {"any_": pools}}) if pools else None
    for offset in count(0, PAGE):
        page = client.read_flow_runs(flow_run_filter=runs, work_pool_filter=within, limit=PAGE, offset=offset)
        yield from page
        if len(page) < PAGE:
            return


def online(client: SyncPrefectClient, pool: str) -> set[str]:
    return {w.name for w in client.read_workers_for_work_pool(pool) if w.status == WorkerStatus.ONLINE}


def served(workers: set[str], pool: str, queue: str | None) -> bool:
    """Whether one of `workers` polls a queue."""
    return bool(workers) if queue == SHARED_QUEUE else worker_name(str(queue), pool) in workers


def close_run(client: SyncPrefectClient, run: FlowRun, cause: str) -> None:
    """Close a run whose process has gone. The server leaves one that finished meanwhile as it is."""
    cancelled = state_of(run).is_cancelling() or state_of(run).is_paused()
    client.set_flow_run_state(run.id, Cancelled() if cancelled else Crashed(message=cause))


def plain_failures(flow: Callable[P, State[Any]]) -> Callable[P, State[Any]]:
    """Let a flow fail with one line in place of a traceback, where the cause is not a bug."""

    @wraps(flow)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> State[Any]:
        try:
            return flow(*args, **kwargs)
        except (IsptuneError, DvcException, OSError) as error:
            return Failed(message=reason(error))

    return guarded
