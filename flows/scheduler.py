"""Walking the graph of dvc.yaml: DVC says what is stale, and each such stage goes to its pool."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal

from filelock import FileLock
from prefect import get_run_logger, runtime
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.deployments import run_deployment

from isptune.errors import IsptuneError

from .placement import idle, needs, place, tag
from .stage import WorkOrder
from .states import LOCK, NO_WORKER, WORKER, online, served, state_of
from .workspace.checkout import Checkout, Node
from .workspace.clone import PIPELINE_POOL, Clone
from .workspace.snapshot import pack_entries, unpack_entries

ATTEMPTS = 3
POLL = 0.5

Status = Literal["waiting", "stale", "running", "up to date", "ran", "failed", "skipped"]
GOOD = ("up to date", "ran")


@dataclass
class Step:
    """One stage in one run."""

    node: Node
    status: Status = "waiting"
    pool: str = ""
    rigs: list[str] = field(default_factory=list)
    run: FlowRun | None = None
    crashes: int = 0
    clone: str | None = None
    """The clone in which an attempt has left its journal or checkpoint."""
    error: str = ""
    announced: bool = False

    @property
    def worker(self) -> str:
        return str(self.run.labels.get(WORKER, "")) if self.run else ""


class Scheduler:
    """`folder` ends up with the run's dvc.lock and all its outputs, wherever the stages ran."""

    def __init__(
        self,
        client: SyncPrefectClient,
        clone: Clone,
        folder: Checkout,
        graph: dict[str, Node],
        order: WorkOrder,
    ) -> None:
        """`order` holds what the orders for all stages have in common."""
        self.client, self.clone, self.folder, self.order = client, clone, folder, order
        self.steps = {name: Step(node) for name, node in graph.items()}
        self.logger = get_run_logger()

    def _with(self, *statuses: str) -> list[Step]:
        return [step for step in self.steps.values() if step.status in statuses]

    def _ready(self, step: Step) -> bool:
        return all(self.steps[name].status in GOOD for name in step.node.upstream)

    def _find_stale(self) -> None:
        """Ask DVC about each stage whose inputs are final. Steps are in order, so one pass is enough."""
        folder = self.folder
        with folder.locked():
            for step in filter(self._ready, self._with("waiting")):
                name = step.node.name
                folder.restore_absent(folder.outputs([name]), self.clone.share)
                if not folder.stale(name):
                    step.status = "up to date"
                elif step.node.pool is None or idle(step.node, folder.root):
                    folder.reproduce(name)  # It needs no GPU and no rig, so it waits for none.
                    step.status, step.pool = "ran", PIPELINE_POOL
                else:
                    step.status, (step.pool, step.rigs) = "stale", needs(step.node, folder.root)
                    if self.clone.share:
                        folder.push([*folder.inputs(name), *folder.outputs([name], persistent=True)])

    def _order(self, node: Node, rigs: list[str]) -> WorkOrder:
        lock = None
        if self.clone.share:
            entries = self.folder.entries()
            needed = {name: entries[name] for name in (node.name, *sorted(node.upstream)) if name in entries}
            lock = self.folder.put(pack_entries(needed))
        return self.order.model_copy(update={"name": node.name, "rigs": rigs, "lock": lock})

    def _submit(self, step: Step) -> None:
        node, clone = step.node, self.clone
        # A file lock is enough, since every pipeline run of this workspace is on this machine.
        with FileLock(clone.state / "booking.lock"):
            placed = place(self.client, clone, step.rigs, step.clone if clone.share else clone.name)
            if placed is None:
                if not step.announced:
                    self.logger.info("%s waits for rig %s", node.name, " or ".join(step.rigs))
                step.announced = True
                return
            queue, rigs = placed
            run: Any = run_deployment(
                clone.deployment("stage", step.pool),
                parameters={"order": self._order(node, rigs).model_dump()},
                flow_run_name=node.name,
                work_queue_name=queue,
                tags=[tag(rig) for rig in rigs],
                timeout=0,
            )
        step.status, step.run = "running", run
        pool = clone.pool(step.pool)
        self.logger.info(
            "%s goes to pool %s%s", node.name, pool, f", rig {' and '.join(rigs)}" if rigs else ""
        )
        if not served(online(self.client, pool), pool, queue):
            self.logger.warning("%s waits, because pool %s has no worker for it", node.name, pool)

    def _receive(self, step: Step, lock: str) -> None:
        folder, name = self.folder, step.node.name
        with folder.locked():
            folder.record({name: unpack_entries(folder.get(lock))[name]})
            folder.restore(folder.outputs([name]), remote=True)
            if altered := folder.altered(folder.outputs([name])):
                raise IsptuneError(
                    f"{altered[0]}: it did not come through the DVC remote; is it `cache: false`?"
                )

    def _check(self, step: Step) -> bool:
        """Whether the stage's attempt has ended."""
        assert step.run
        run = step.run = self.client.read_flow_run(step.run.id)
        state, name = state_of(run), step.node.name
        if not state.is_final():
            return False
        if state.is_completed():
            if lock := run.labels.get(LOCK):
                self._receive(step, str(lock))
            step.status = "ran"
            self.logger.info("%s ran on %s in %.1f s", name, step.worker, run.total_run_time.total_seconds())
        elif state.is_crashed() and step.crashes + 1 < ATTEMPTS:
            step.status, step.crashes = "stale", step.crashes + 1
            step.clone = step.worker.rpartition("@")[2] or step.clone
            self.logger.warning("%s crashed (%s), and resumes where it stopped", name, state.message)
        elif state.name == NO_WORKER and step.clone and self.clone.share:
            self.logger.warning(
                "%s: %s is gone; another worker starts from the last result", name, step.clone
            )
            step.status, step.clone = "stale", None
        else:
            step.status, step.error = "failed", state.message or "it was cancelled"
            self.logger.error("%s failed: %s", name, step.error)
        return True

    def run(self) -> list[Step]:
        """After a failure, the stages that do not depend on it still run."""
        bar = create_progress_artifact(0, description=f"Stages of {runtime.flow_run.name}")
        changed = True
        while True:
            if changed:
                self._find_stale()
            for step in self._with("stale"):
                self._submit(step)
            if changed:
                share = len(self._with(*GOOD)) / max(1, len(self.steps))
                update_progress_artifact(bar, round(100 * share))  # type: ignore[arg-type]
            if not self._with("stale", "running"):
                break
            time.sleep(POLL)
            changed = any([self._check(step) for step in self._with("running")])  # noqa: C419 - check all.
        for step in self._with("waiting"):
            step.status = "skipped"
        return list(self.steps.values())
