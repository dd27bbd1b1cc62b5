"""Which pool a stage belongs in, which rigs it drives, and which workers can take it.

A rig is booked while an unfinished stage run has its tag. Unlike a lease, a tag does not expire when the
server restarts, and the rig is free as soon as the worker has seen the stage end.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prefect.client.orchestration import SyncPrefectClient

from isptune.config.base import fold, parse
from isptune.digest import read_note
from isptune.errors import IsptuneError
from isptune.isps.options import IspOptions

from .states import online, served, unfinished
from .workspace.checkout import Node
from .workspace.clone import SHARED_QUEUE, Clone
from .workspace.overrides import read_params

DEFAULT_RIG = "default"
"""The rig of a command that names none. Two such commands may drive the same camera, so they take turns."""


def _get(section: Any, *keys: str) -> Any:
    for key in keys:
        items = section.items() if isinstance(section, dict) else ()
        section = next((value for name, value in items if fold(name) == key), None)
    return section


def idle(node: Node, folder: Path) -> bool:
    """Whether `plan` has found that a stage has nothing to do, as `train` in a job without a U-Net."""
    plan = folder / "data" / "plan" / node.entry / f"{node.name.partition('@')[0]}.json"
    return read_note(plan) == {"inputs": None}


def needs(node: Node, folder: Path) -> tuple[str, list[str]]:
    """A stage's pool, and the rigs that can serve it. Software needs none, and runs in any number at once."""
    assert node.pool
    entry = (_get(read_params(folder), "experiments") or {}).get(node.entry)
    # With `data.add_noise`, the targets are the ISP's own renders of the clean files.
    renders_targets = node.name.startswith("align@") and _get(entry, "data", "add_noise")
    if node.pool != "capture" and not renders_targets:
        return node.pool, []
    if (section := _get(entry, "isp")) is None:
        return "capture", [DEFAULT_RIG]
    isp = parse(IspOptions, section, f"params.yaml: experiments.{node.entry}.isp", folder, present=False)
    return "capture", isp.rigs or ([DEFAULT_RIG] if isp.command and not isp.workers and not isp.dask else [])


def tag(rig: str) -> str:
    return f"rig:{rig}"


def attach(client: SyncPrefectClient, pool: str, clone_name: str, rigs: Sequence[str]) -> None:
    """Make a clone's queue, and note on it the rigs that only this clone can reach."""
    queues = {queue.name: queue for queue in client.read_work_queues(pool)}
    if clone_name in queues:
        client.update_work_queue(queues[clone_name].id, description=json.dumps(list(rigs)))
    else:
        client.create_work_queue(clone_name, description=json.dumps(list(rigs)), work_pool_name=pool)


def place(
    client: SyncPrefectClient, clone: Clone, rigs: Sequence[str], clone_name: str | None
) -> tuple[str, list[str]] | None:
    """The queue for a stage that any of `rigs` can serve, and the rigs it gets. None while all are taken.

    `clone_name` is the clone that has to run it, if any.
    """
    if not rigs:
        return clone_name or SHARED_QUEUE, []
    holders = unfinished(client, tags={"any_": [tag(rig) for rig in rigs]})
    taken = {name for run in holders for name in run.tags}
    owners: dict[str, list[str]] = {}
    for queue in client.read_work_queues(clone.pool("capture")):
        note = queue.description or ""
        for rig in json.loads(note) if note.startswith("[") else ():
            owners.setdefault(rig, []).append(queue.name)
    online_workers = online(client, clone.pool("capture"))

    def reach(queue: str) -> list[str]:
        return [rig for rig in rigs if queue in owners.get(rig, [queue])]

    anywhere = dict.fromkeys(queue for rig in rigs for queue in owners.get(rig, [SHARED_QUEUE]))
    queues = [clone_name] if clone_name else list(anywhere)
    if not reach(queues[0]):
        raise IsptuneError(
            f"rig {rigs[0]!r} is attached to {owners[rigs[0]][0]}; serve with --share to use it"
        )
    polled = [queue for queue in queues if served(online_workers, clone.pool("capture"), queue)] or queues
    free = {queue: [rig for rig in reach(queue) if tag(rig) not in taken] for queue in polled}
    best = max(free, key=lambda queue: len(free[queue]))
    return (best, free[best]) if free[best] else None
