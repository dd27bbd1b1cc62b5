"""Reading and setting the states of runs on the server."""

from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from itertools import count
from typing import Any, ParamSpec

from dvc.exceptions import DvcException
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter, WorkPoolFilter
from prefect.client.schemas.objects import FlowRun, State, StateType, WorkerStatus
from prefect.states import Cancelled, Cancelling, Crashed, Failed

from isptune.errors import IsptuneError

from .workspace.checkout import reason
from .workspace.clone import SHARED_QUEUE, worker_name

STARTED = [StateType.PENDING, StateType.RUNNING, StateType.PAUSED, StateType.CANCELLING]
UNFINISHED = [StateType.SCHEDULED, *STARTED]
WORKER = "prefect.worker.name"
"""The label in which Prefect notes who took a run."""
FILES, LOCK, FOLDER = "isptune.files", "isptune.lock", "isptune.folder"
"""Labels that name a finished run's files and dvc.lock entries on the DVC remote, and its own folder."""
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


def cancel(client: SyncPrefectClient, run: FlowRun) -> None:
    """A run that has started stays Cancelling until its worker has ended its processes."""
    client.set_flow_run_state(run.id, Cancelled() if state_of(run).is_scheduled() else Cancelling())


def close_run(client: SyncPrefectClient, run: FlowRun, cause: str, cancelled: bool = False) -> None:
    """For a run whose process has gone: cancel the runs that it started, and end it if it is still open."""
    for child in list(unfinished(client, parent_flow_run_id={"any_": [run.id]})):
        cancel(client, child)
    if (state := state_of(run)).type in STARTED:
        cancelled |= state.is_cancelling() or state.is_paused()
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
