"""Reading and setting the states of runs on the server."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from itertools import count, takewhile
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
"""Labels that name a finished run's files and dvc.lock entries on the DVC remote, and its results."""
NO_WORKER = "NoWorker"
FINISHED = "Finished in state"
"""How the last line of a run's log starts."""
PAUSED = (
    "It was paused, and that cancels a run, since a waiting stage would keep its rig from all others. "
    "Start it again with the same values, and it resumes where it stopped."
)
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


def since_queued(client: SyncPrefectClient, run: FlowRun) -> list[State[Any]]:
    """The states of a run's latest attempt, the newest first."""
    history = sorted(client.read_flow_run_states(run.id), key=lambda state: state.timestamp, reverse=True)
    return list(takewhile(lambda state: not state.is_scheduled(), history))


def undo_late_cancel(client: SyncPrefectClient, run: FlowRun) -> bool:
    """The UI forces its Cancel even on a run that has just ended. Give such a run its last state back."""
    history = since_queued(client, run) if state_of(run).is_cancelling() else []
    if ended := next((state for state in history if state.is_final()), None):
        client.set_flow_run_state(
            run.id, State(type=ended.type, name=ended.name, message=ended.message), True
        )
    return ended is not None


def close_run(client: SyncPrefectClient, run: FlowRun, cause: str, cancelled: bool = False) -> None:
    """For a run whose process has gone: cancel the runs that it started, and end it if it is still open."""
    for child in list(unfinished(client, parent_flow_run_id={"any_": [run.id]})):
        cancel(client, child)
    if (state := state_of(run)).type not in STARTED or undo_late_cancel(client, run):
        return
    if state.is_cancelling():
        client.set_flow_run_state(run.id, Cancelled())
    elif state.is_paused():
        client.set_flow_run_state(run.id, Cancelled(message=PAUSED))
    else:
        client.set_flow_run_state(run.id, (Cancelled if cancelled else Crashed)(message=cause))


def _in_plain_words(state: State[Any], record: logging.LogRecord) -> bool:
    """Prefect would end the log with the `repr` of the state's message."""
    if record.msg == f"{FINISHED} {state}":
        record.msg = f"{FINISHED} {state.name}\n{state.message or ''}".strip()
    return True


def plain_failures(flow: Callable[P, State[Any]]) -> Callable[P, State[Any]]:
    """Let a flow fail with one line in place of a traceback, where the cause is not a bug."""

    @wraps(flow)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> State[Any]:
        try:
            state = flow(*args, **kwargs)
        except (IsptuneError, DvcException, OSError) as error:
            state = Failed(message=reason(error))
        logging.getLogger("prefect.flow_runs").addFilter(partial(_in_plain_words, state))
        return state

    return guarded
