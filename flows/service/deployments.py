"""The pools and deployments of a workspace on the server."""

from contextlib import suppress
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate, WorkPoolCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from tzlocal import get_localzone_name

from isptune.errors import IsptuneError

from ..states import online
from ..workspace.checkout import Checkout
from ..workspace.clone import PIPELINE_POOL, POOLS, SHARED_QUEUE, Clone, worker_name
from ..workspace.overrides import entries, read_params
from .worker import FLOWS, TEMPLATE, Worker

ABOUT = {
    PIPELINE_POOL: "Hands the stale stages of dvc.yaml to the other pools.",
    "cpu": "Reads data and writes reports.",
    "gpu": "Trains networks.",
    "capture": "Drives the ISP.",
}
NIGHTLY = "0 2 * * *"


def check_pool(client: SyncPrefectClient, pool: str) -> bool:
    """Whether the pool exists. It is an error if it belongs to another project."""
    try:
        kind = client.read_work_pool(pool).type
    except ObjectNotFound:
        return False
    if kind != Worker.type:
        raise IsptuneError(f"the server's pool {pool!r} is not isptune's; choose other names with --prefix")
    return True


def register(client: SyncPrefectClient, clone: Clone, joined: bool) -> None:
    """Create the pools and the deployments. A server that was `joined` may serve another workspace."""
    if clone.share:
        Checkout(clone.root).load_remote()
    for kind in [kind for kind in ABOUT if not check_pool(client, clone.pool(kind))]:
        new = WorkPoolCreate(
            name=clone.pool(kind), type=Worker.type, description=ABOUT[kind], base_job_template=TEMPLATE
        )
        client.create_work_pool(new)
    pool = clone.pool(PIPELINE_POOL)
    if joined and (others := online(client, pool) - {worker_name(clone.name, pool)}):
        raise IsptuneError(
            f"{min(others)} serves a workspace on this server already; "
            "add a worker to it with `isptune worker`, or choose other names with --prefix"
        )
    deploy(client, clone)


def _form(flow: Any, experiments: list[str] | None) -> dict[str, Any]:
    """The flow's parameters as plain optional fields, with a choice of `experiments` if they are known."""
    schema = flow.parameters.model_dump_for_openapi()
    fields = schema["properties"]
    for name, field in fields.items():
        if "anyOf" in field:
            fields[name] = field.pop("anyOf")[0] | {k: v for k, v in field.items() if k != "default"}
    if experiments is not None:
        fields.pop("source", None)
        if experiments and "experiments" in fields:
            fields["experiments"]["items"] = {"type": "string", "enum": experiments}
    return schema


def deploy(client: SyncPrefectClient, clone: Clone) -> None:
    """Create the deployments or refresh their forms. Schedules and defaults that users changed stay."""
    names: list[str] = []
    with suppress(IsptuneError):  # A run reports what is wrong with params.yaml.
        names = list(entries(read_params(clone.root)))
    nightly = DeploymentScheduleCreate(
        schedule=CronSchedule(cron=NIGHTLY, timezone=get_localzone_name()), active=False
    )
    seeds = {"axes": [{"key": "seed", "values": ["0", "1", "2"]}]}
    wanted: list[tuple[str, str, str, dict[str, Any]]] = [
        ("pipeline", "run", "Run what is stale in the served workspace.", {}),
        ("pipeline", "nightly", "The same at 02:00, once its schedule is on.", {"schedules": [nightly]}),
        ("pipeline", "from-clone", "Used by `isptune run` in other clones.", {}),
        ("sweep", "run", "One pipeline run for each combination of values.", {"parameters": seeds}),
        *(("stage", kind, "Used by pipeline runs.", {}) for kind in POOLS),
    ]
    for flow, name, description, first in wanted:
        settings: dict[str, Any] = {
            "description": description,
            "work_pool_name": clone.pool(name if flow == "stage" else PIPELINE_POOL),
            "work_queue_name": SHARED_QUEUE if flow == "stage" else clone.name,
            "parameter_openapi_schema": _form(FLOWS[flow], None if name == "from-clone" else names),
            "enforce_parameter_schema": True,
        }
        try:
            known = client.read_deployment_by_name(clone.deployment(flow, name))
        except ObjectNotFound:
            client.create_deployment(
                client.create_flow(FLOWS[flow]), clone.prefix + name, **settings, **first
            )
        else:
            if any(getattr(known, key) != value for key, value in settings.items()):
                client.update_deployment(known.id, DeploymentUpdate(**settings))
