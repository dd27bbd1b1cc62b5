"""Starting a run from the command line, following it, and fetching its result."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx
from dvc.exceptions import DvcException
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, LogFilter
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from ruamel.yaml import YAML

from isptune.errors import IsptuneError

from ..states import FILES, FINISHED, FOLDER, LOCK, cancel, connect, online, state_of
from ..workspace.checkout import INDEX, Checkout, reason
from ..workspace.clone import Clone
from ..workspace.overrides import read_params
from ..workspace.snapshot import lay_out, pack, pack_entries, tracked, unpack, unpack_entries

MAX_UNSERVED = 90
"""Seconds that a command waits for its workspace to be served again."""


@contextmanager
def connected(address: str) -> Iterator[SyncPrefectClient]:
    """A client whose errors, and DVC's, become one line."""
    try:
        with connect() as client:
            yield client
    except httpx.HTTPStatusError as error:
        if error.response.status_code in (401, 403):
            raise IsptuneError(
                f"{address}: it refuses the credential; put the server's in PREFECT_API_AUTH_STRING"
            ) from None
        raise IsptuneError(
            f"{address}: {error.response.status_code}: {error.response.text[:300]!r}"
        ) from None
    except httpx.TransportError as error:
        raise IsptuneError(f"{address}: no Prefect server answers ({reason(error)})") from None
    except DvcException as error:
        raise IsptuneError(reason(error)) from None


def start(client: SyncPrefectClient, clone: Clone, names: list[str], pairs: list[tuple[str, str]]) -> FlowRun:
    """Run this clone's files. Unless it is the served one, they go through the DVC remote."""
    parameters: dict[str, Any] = {
        "experiments": names,
        "overrides": [{"key": k, "value": v} for k, v in pairs],
    }
    try:
        deployment = client.read_deployment_by_name(clone.deployment("pipeline", "from-clone"))
    except ObjectNotFound:
        raise IsptuneError(
            "no workspace is served on this server; see `isptune serve` and --prefix"
        ) from None
    if deployment.work_queue_name != clone.name:
        checkout = Checkout(clone.root)
        with checkout.locked():
            files = checkout.put(pack(checkout.root, tracked(checkout)))
            lock = checkout.put(pack_entries(checkout.entries()))
            checkout.push([*checkout.sources(), *checkout.outputs()])
        parameters["source"] = {"clone": clone.name, "files": files, "lock": lock}
    return client.create_flow_run_from_deployment(deployment.id, parameters=parameters)


def follow(client: SyncPrefectClient, run: FlowRun) -> FlowRun:
    """Print the run's log until it has ended."""
    where = {"flow_run_id": {"any_": [run.id]}}
    shown, ended, served = 0, None, time.monotonic()
    while True:
        run = client.read_flow_run(run.id)
        logs = client.read_logs(LogFilter.model_validate(where), offset=shown)
        shown += len(logs)
        for log in logs:
            if log.name == "prefect.flow_runs" and not log.message.startswith(("Beginning flow", FINISHED)):
                print(log.message, file=sys.stderr, flush=True)
        if state_of(run).is_final():
            ended = ended or time.monotonic()
            # The last lines may come just after the last state.
            late = time.monotonic() - ended > (20 if state_of(run).is_completed() else 2)
            if late or any(log.message.startswith(FINISHED) for log in logs):
                return run
        elif online(client, str(run.work_pool_name)):
            served = time.monotonic()
        elif time.monotonic() - served > MAX_UNSERVED:
            cancel(client, run)
            raise IsptuneError(f"run {run.name}: its workspace is not served; start `isptune serve` there")
        time.sleep(0.2 if ended else 1)


def outcome(run: FlowRun, fetched: Path | None = None) -> str:
    """A run's last message, with the paths in the folder to which it was `fetched`."""
    message = state_of(run).message or str(state_of(run).name)
    return (
        message.replace(str(run.labels[FOLDER]), str(fetched))
        if fetched and FOLDER in run.labels
        else message
    )


def conclude(run: FlowRun, fetched: Path | None = None) -> None:
    if not state_of(run).is_completed():
        raise IsptuneError(f"run {run.name}: {outcome(run, fetched)}")
    print(outcome(run, fetched), flush=True)


def find(client: SyncPrefectClient, name: str) -> FlowRun:
    try:
        where = {"id": {"any_": [UUID(name)]}}
    except ValueError:
        where = {"name": {"any_": [name]}}  # type: ignore[list-item]
    runs = client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(where))
    if len(runs) != 1:
        raise IsptuneError(f"{len(runs) or 'no'} runs are named {name!r}; give the id from the run's page")
    return runs[0]


def fetch(clone: Clone, run: FlowRun, out: Path | None) -> Path:
    """Put a run's dvc.lock and outputs into this clone, or into a workspace of their own at `out`."""
    if FILES not in run.labels:
        ended = state_of(run).is_final()
        cause = (
            "nothing of it is on the DVC remote; see `isptune serve --share`" if ended else "it has not ended"
        )
        raise IsptuneError(f"run {run.name}: {cause}")
    folder = checkout = Checkout(clone.root)
    archive = checkout.get(str(run.labels[FILES]))
    entries = unpack_entries(checkout.get(str(run.labels[LOCK])))
    if out:
        if out.exists() and any(out.iterdir()):
            raise IsptuneError(f"{out}: it is not empty; choose another folder")
        folder = lay_out(out, archive, checkout, links="reflink,copy")
        (out / ".gitignore").write_text("*\n")
    elif YAML(typ="safe", pure=True).load(unpack(archive)["params.yaml"][0]) != read_params(clone.root):
        raise IsptuneError(
            f"run {run.name}: its params.yaml differs from this clone's; fetch it with --out DIR"
        )
    with folder.locked():
        folder.record(entries)
        if INDEX.absolute() in (outputs := folder.outputs(entries)):
            INDEX.unlink(missing_ok=True)  # A `report` stage rewrites it, which DVC would take for an edit.
        folder.restore(outputs, remote=True, force=False)
    if "index" not in entries:
        folder.refresh_index()
    return folder.root
