"""The flow that runs the pipeline once for each combination of some values."""

import json
import math
import time
from itertools import product
from typing import Annotated, Any

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.deployments import run_deployment
from prefect.states import Completed, Failed
from pydantic import BaseModel, ConfigDict, Field

from isptune.errors import IsptuneError

from . import summary
from .pipeline import SCORES
from .states import connect, plain_failures, state_of
from .workspace.clone import CURRENT
from .workspace.overrides import combine

MAX_RUNS = 200


class Axis(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    key: str = Field(description="A dotted key of an experiment, such as seed or data.crops")
    values: list[str] = Field(min_length=1)


def _rows(client: SyncPrefectClient, point: dict[str, str], run: FlowRun) -> summary.Scores:
    wanted = ArtifactFilter.model_validate({"flow_run_id": {"any_": [run.id]}, "key": {"any_": [SCORES]}})
    found = [
        row for table in client.read_artifacts(artifact_filter=wanted) for row in json.loads(str(table.data))
    ]
    return [point | row | {"run": run.name, "outcome": state_of(run).name} for row in found or [{}]]


@flow(name="sweep")
@plain_failures
def sweep(
    axes: Annotated[list[Axis], Field(min_length=1)],
    experiments: list[str] | None = None,
    at_once: Annotated[int, Field(ge=1, le=32)] = 2,
) -> State[Any]:
    """Run the pipeline for every combination of the values, and compare the scores.

    Args:
        axes: The keys to vary.
        experiments: Entries of params.yaml. With none, all of them.
        at_once: How many pipeline runs are under way together.
    """
    if (total := math.prod(len(axis.values) for axis in axes)) > MAX_RUNS:
        raise IsptuneError(f"axes: {total} combinations are more than the limit of {MAX_RUNS}")
    points = [*dict.fromkeys(product(*([(axis.key, value) for value in axis.values] for axis in axes)))]
    for point in points:
        combine(point)
    runs: list[FlowRun] = []
    with connect() as client:
        while (busy := sum(not state_of(run).is_final() for run in runs)) or len(runs) < len(points):
            for point in points[len(runs) : len(runs) + at_once - busy]:
                name = " ".join(f"{key}={value}" for key, value in point)
                get_run_logger().info("Run %d of %d: %s", len(runs) + 1, len(points), name)
                overrides = [{"key": key, "value": value} for key, value in point]
                started: Any = run_deployment(
                    CURRENT.get().deployment("pipeline", "run"),
                    parameters={"overrides": overrides}
                    | ({"experiments": experiments} if experiments else {}),
                    timeout=0,
                )
                runs.append(started)
            time.sleep(1)
            runs = [run if state_of(run).is_final() else client.read_flow_run(run.id) for run in runs]
        rows = [
            row for point, run in zip(points, runs, strict=True) for row in _rows(client, dict(point), run)
        ]
    create_markdown_artifact(summary.table(rows), key="sweep")
    if failed := [run for run in runs if not state_of(run).is_completed()]:
        return Failed(
            message=f"{len(failed)} of {len(runs)} runs failed; the first: {state_of(failed[0]).message}"
        )
    return Completed(message=f"{len(runs)} runs")
