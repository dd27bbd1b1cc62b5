"""The flow that runs one DVC stage on a worker."""

import contextvars
import json
import os
import re
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

from dvc.exceptions import ReproductionError
from prefect import flow, get_run_logger, runtime
from prefect.client.schemas.objects import State
from prefect.logging.handlers import APILogWorker
from prefect.states import Completed, Failed
from pydantic import BaseModel, Field

from isptune import stages
from isptune.digest import PACKAGE, digest, digest_file
from isptune.errors import IsptuneError
from isptune.rig import lock as riglock

from .placement import DEFAULT_RIG
from .states import LOCK, connect, plain_failures
from .workspace.checkout import Checkout, reason
from .workspace.clone import CURRENT
from .workspace.snapshot import lay_out, link_untracked, merge_entries, pack_entries, unpack_entries

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{16,32}$")]
KILLED = re.compile(r"exited with (-\d+|137|143)$")
CHUNK = 20_000


class WorkOrder(BaseModel):
    """What a pipeline run asks of a worker."""

    name: str
    origin: str
    """The clone of the pipeline run. Its workers use that run's own folder."""
    key: Digest
    in_place: bool
    files: Digest | None = None
    lock: Digest | None = None
    code: str = ""
    rigs: list[str] = []


def installed_code() -> str:
    """A digest of the code that stages run here."""
    flows = PACKAGE / "flows"
    files = {*PACKAGE.rglob("*.py"), *Path(stages.__file__).parent.glob("*.py")}
    return digest(sorted(str(digest_file(file)) for file in files if flows not in file.parents))


@contextmanager
def _logged(last: deque[str]) -> Iterator[None]:
    """Send what this process and its children print to the run's log, and keep its `last` lines."""
    logger: Any = get_run_logger()
    logger.logger.propagate = False  # Its echo on the console would be read back.
    done = threading.Event()

    def follow() -> None:
        ending = False
        while not ending:
            ending = done.wait(1)
            while data := reader.read(CHUNK):
                if lines := [line for line in data.decode(errors="replace").splitlines() if line.strip()]:
                    logger.info("%s", "\n".join(lines))
                    last.extend(lines)

    # A file, not a pipe, which a daemon that the stage starts would hold open.
    descriptor, name = tempfile.mkstemp()
    with os.fdopen(descriptor, "wb") as file, Path(name).open("rb") as reader:
        Path(name).unlink()
        before = os.dup(2)
        follower = threading.Thread(target=contextvars.copy_context().run, args=(follow,))
        follower.start()
        try:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
            yield
        finally:
            sys.stdout.flush()
            os.dup2(before, 1)
            os.dup2(before, 2)
            done.set()
            follower.join()


def _copy_for_stage(order: WorkOrder, checkout: Checkout) -> Checkout:
    """This clone's copy of another clone's run, with all that the stage reads."""
    if not order.files or not order.lock:
        raise IsptuneError(
            "this stage's files were not shared; start the server with `isptune serve --share`"
        )
    if order.code != installed_code():  # Its results would go on record as those of the other code.
        raise IsptuneError(
            f"{CURRENT.get().name} has other isptune code than {order.origin}; install the same"
        )
    entries = unpack_entries(checkout.get(order.lock))
    copy = lay_out(CURRENT.get().run_folder(order.key), checkout.get(order.files), checkout)
    with copy.locked():
        link_untracked(copy, checkout)
        merge_entries(copy, {name: entry for name, entry in entries.items() if name == order.name})
        copy.record(entries)
        copy.restore([*copy.sources(), *copy.inputs(order.name)], remote=True)
        copy.restore_absent(copy.outputs([order.name], persistent=True), remote=True)
    return copy


@flow(name="stage")
@plain_failures
def stage(order: WorkOrder) -> State[Any]:
    """One stale stage of dvc.yaml. Pipeline runs start these; start `pipeline` yourself."""
    if not runtime.flow_run.parent_flow_run_id:
        raise IsptuneError("only a pipeline run may start a stage, because it books the rigs")
    clone = CURRENT.get()
    remote = order.origin != clone.name
    if remote:
        folder = _copy_for_stage(order, Checkout(clone.root))
    else:
        folder = Checkout(clone.root if order.in_place else clone.run_folder(order.key))
    last: deque[str] = deque(maxlen=5)
    if order.files:  # Later stages may run in a clone that lacks the user's frames.
        os.environ["ISPTUNE_COPY_FRAMES"] = "1"
    try:
        with _logged(last), ExitStack() as held:
            if order.rigs == [DEFAULT_RIG]:
                held.callback(riglock.acquire(order.rigs)[0].release)
            elif order.rigs:
                os.environ[riglock.BOOKED] = json.dumps(order.rigs)
            with folder.locked():
                folder.reproduce(order.name)
                entry = folder.entries()[order.name] if remote else None
    except ReproductionError as error:
        if KILLED.search(cause := reason(error)):
            # A final state would free the rigs while the command's children may still drive them. So this
            # process exits, and the worker sets the state once it has ended them.
            get_run_logger().warning("its command was killed: %s", cause)
            APILogWorker.drain_all(timeout=10)
            os._exit(1)
        return Failed(
            message=next((line for line in last if line.startswith("error: ")), "\n".join([cause, *last]))
        )
    if remote:
        with folder.locked():
            folder.record({order.name: entry})
            folder.push(folder.outputs([order.name]))
            lock = folder.put(pack_entries({order.name: entry}))
        with connect() as client:
            client.update_flow_run_labels(runtime.flow_run.id, {LOCK: lock})
    return Completed()
