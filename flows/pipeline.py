"""The flow that people start: `dvc repro`, spread over the pools."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from filelock import FileLock, Timeout
from prefect import flow, get_run_logger, runtime
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import State
from prefect.states import Completed, Failed
from pydantic import BaseModel, ConfigDict, Field

from isptune.config.yamlfile import yaml_text
from isptune.digest import digest
from isptune.errors import IsptuneError
from isptune.io.files import write_text

from . import summary
from .results import keep_results
from .scheduler import GOOD, Scheduler, Step
from .stage import Digest, WorkOrder, installed_code
from .states import FILES, FOLDER, LOCK, connect, plain_failures, unfinished
from .workspace import snapshot
from .workspace.checkout import Checkout, Entries
from .workspace.clone import CURRENT, POOLS, Clone
from .workspace.overrides import Overrides, check_names, combine, overridden, read_params

SCORES = "scores"


class Override(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    key: str = Field(description="A dotted key of an experiment, such as data.crops")
    value: str = Field(description="A number, a word, or a YAML list or mapping of them")


class Source(BaseModel):
    """Another clone's files, which `isptune run` has put on the DVC remote."""

    clone: str
    files: Digest
    lock: Digest


@contextmanager
def _exclusive(client: SyncPrefectClient, clone: Clone, key: str) -> Iterator[None]:
    """Runs that would write the same files take turns, and the later one finds the work done."""
    lock = FileLock(clone.state / "runs" / f"{key}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        get_run_logger().info("Waiting for another run with the same settings")
        lock.acquire()
    try:
        pools = [clone.pool(kind) for kind in POOLS]
        # The stages of a run that was cancelled or killed take a moment to end.
        while any(run.parameters.get("order", {}).get("key") == key for run in unfinished(client, pools)):
            time.sleep(1)
        yield
    finally:
        lock.release()


def _copy(
    checkout: Checkout, folder: Path, archive: bytes, entries: Entries, names: list[str], overrides: Overrides
) -> Checkout:
    """The run's own workspace, with its overrides in params.yaml."""
    copy = snapshot.lay_out(folder, archive, checkout)
    write_text(folder / "params.yaml", snapshot.unpack(archive)["params.yaml"][0].decode())
    check_names(params := read_params(folder), names)
    if overrides:
        commands = copy.commands()
        write_text(folder / "params.yaml", yaml_text(overridden(params, names, overrides)))
        if copy.commands() != commands:
            raise IsptuneError(
                "these overrides would change a command or an output in dvc.yaml; edit params.yaml"
            )
    snapshot.link_untracked(copy, checkout)
    snapshot.merge_entries(copy, entries, once=bool(overrides))
    return copy


def _conclude(
    client: SyncPrefectClient, clone: Clone, folder: Path, steps: list[Step], overrides: Overrides
) -> State[Any]:
    """A run fails if a stage does, or if a result misses a limit."""
    kept, evaluations = keep_results(clone, folder, steps)
    client.update_flow_run_labels(runtime.flow_run.id, {FOLDER: str(kept)})
    errors = [f"{step.node.name}: {step.error}" for step in steps if step.status == "failed"]
    ran = f"{sum(step.status == 'ran' for step in steps)} of {len(steps)} stages ran"
    parts = [*map(summary.text, errors), *(summary.markdown(*item, clone) for item in evaluations.items())]
    parts.append(summary.text(f"{ran} in {folder}"))
    if clone.share:
        parts.append(f"In another clone: isptune fetch {summary.text(runtime.flow_run.name)}")
    if scores := summary.scores(steps, evaluations):
        parts += ["## Scores", summary.table(scores)]
    if overrides:
        rows = [{"key": key, "value": json.dumps(value)} for key, value in overrides.items()]
        parts += ["## Overrides", summary.table(rows)]
    parts += ["## Stages", summary.stages(steps)]
    create_markdown_artifact("\n\n".join(parts), key="summary", description="Verdict, report, file to ship")
    # Tags are all that Prefect shows beside a run's name, in its lists and at the top of its page.
    tags = {tag.partition(": ")[0]: tag for tag in runtime.flow_run.tags}  # A retried run has old ones.
    tags |= {at.name: f"{at.name}: {e['status']}" for at, e in evaluations.items()}
    client.update_flow_run(runtime.flow_run.id, tags=tags.values())
    if scores:
        create_table_artifact(scores, key=SCORES, description="Held-out scores")
    for row in scores:
        values = (f"{key} {value:.5g}" for key, value in row.items() if isinstance(value, int | float))
        get_run_logger().info("%s: %s: %s", row["experiment"], row["score"], ", ".join(values))
    lines = errors + [summary.verdict(*item) for item in evaluations.items()]
    lines += [] if errors else [f"{ran}. The results are in {kept}"]
    missed = any(not limit["pass"] for e in evaluations.values() for limit in e.get("limits", []))
    return (Failed if errors or missed else Completed)(message="\n".join(lines))


@flow(name="pipeline")
@plain_failures
def pipeline(
    experiments: list[str] | None = None,
    budget: Annotated[int, Field(ge=0)] | None = None,
    seed: Annotated[int, Field(ge=0)] | None = None,
    method: Literal["kernel", "unet"] | None = None,
    renders: Annotated[int, Field(ge=0)] | None = None,
    overrides: list[Override] | None = None,
    source: Source | None = None,
) -> State[Any]:
    """Run the stale stages of dvc.yaml. A run with overrides has a folder of its own.

    Args:
        experiments: Entries of params.yaml. With none, all of them.
        budget: How many settings the search tries on the ISP.
        seed: Seeds the search and the U-Net. The split and the crops do not depend on it.
        method: The proxy.
        renders: Random settings to train the U-Net on.
        overrides: Any other keys of the chosen experiments.
    """
    clone = CURRENT.get()
    clone = replace(clone, share=clone.share or source is not None)
    names = sorted(set(experiments or []))
    fields = {"budget": budget, "seed": seed, "method": method, "renders": renders}
    pairs = [(key, str(value)) for key, value in fields.items() if value is not None]
    changes = combine(pairs + [(override.key, override.value) for override in overrides or []])
    key = digest(source.clone if source else clone.name, changes and [names, sorted(changes.items())])
    order = WorkOrder(name="", origin=clone.name, key=key, in_place=not changes and not source)
    with connect() as client, _exclusive(client, clone, key):
        folder = checkout = Checkout(clone.root)
        files = snapshot.tracked(checkout) if not source and (changes or clone.share) else []
        if source:
            archive, entries = checkout.get(source.files), snapshot.unpack_entries(checkout.get(source.lock))
            files = list(snapshot.unpack(archive))
        elif changes:
            archive, entries = snapshot.pack(checkout.root, files), checkout.entries()
        if not order.in_place:
            folder = _copy(checkout, clone.run_folder(key), archive, entries, names, changes)
        check_names(read_params(folder.root), names)
        with folder.locked():
            graph = folder.graph(names)
            if order.in_place:
                folder.restore_absent(folder.sources(), clone.share)
            else:
                folder.restore(folder.sources(), clone.share)
            if clone.share:
                order.files, order.code = folder.put(snapshot.pack(folder.root, files)), installed_code()
                folder.push(folder.sources())
        steps = Scheduler(client, clone, folder, graph, order).run()
        if order.files:
            good = [step.node.name for step in steps if step.status in GOOD]
            with folder.locked():
                folder.push(folder.outputs(good))
                done = {name: entry for name, entry in folder.entries().items() if name in good}
                labels = {FILES: order.files, LOCK: folder.put(snapshot.pack_entries(done))}
            if "index" not in done:
                folder.refresh_index()
            client.update_flow_run_labels(runtime.flow_run.id, labels)  # type: ignore[arg-type]
        return _conclude(client, clone, folder.root, steps, changes)
