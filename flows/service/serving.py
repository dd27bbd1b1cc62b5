"""What `isptune serve` and `isptune worker` do. Prefect is imported only once its settings are made."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import httpx
from filelock import FileLock, Timeout

from isptune.errors import IsptuneError, plain_errors

from ..workspace.clone import PIPELINE_POOL, Clone
from .processes import end
from .supervisor import Supervisor

START_TIMEOUT = 600


def _await_server(supervisor: Supervisor, address: str) -> None:
    deadline = time.monotonic() + START_TIMEOUT
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(f"{address}/api/health", timeout=2, trust_env=False).is_success:
                return
        supervisor.supervise(0.1)
    raise IsptuneError(f"the server did not start; see {supervisor.log('server')}")


@contextmanager
def own_server(supervisor: Supervisor, clone: Clone, host: str, port: int | None) -> Iterator[str]:
    """Yield the server's address."""
    try:
        lock = FileLock(clone.state / "server.lock").acquire(timeout=1)
    except Timeout:
        raise IsptuneError("this workspace is served already; start a run there with `isptune run`") from None
    with lock:
        listener, address = clone.host(host, port)
        try:
            import_module("prefect.client.orchestration")
            supervisor.start("server", lambda: import_module(".server", __package__).run_server(listener))
            import_module(".worker_group", __package__)  # While the server starts.
            _await_server(supervisor, address)
            yield address
        finally:
            (clone.state / "address").unlink(missing_ok=True)
            supervisor.stop(*supervisor.services)
            listener.close()


@contextmanager
def served(
    supervisor: Supervisor, clone: Clone, address: str, pools: list[str], patience: float, joined: bool
) -> Iterator[None]:
    """Register this workspace on the server, and run its workers."""
    from ..workspace.checkout import Checkout
    from .client import connected
    from .deployments import create_pools, deploy, refuse_second_workspace
    from .worker_group import worker_group

    with connected(address) as client:
        if clone.share:
            Checkout(clone.root).load_remote()
        create_pools(client, clone)
        if joined:
            refuse_second_workspace(client, clone)
        deploy(client, clone)
    with worker_group(supervisor, clone, [PIPELINE_POOL, *pools], patience):
        yield


def run_once(
    supervisor: Supervisor, clone: Clone, address: str, names: list[str], pairs: list[tuple[str, str]]
) -> int:
    """Run the pipeline, and return an exit status."""
    from .client import conclude, connected, follow, start

    def work() -> None:
        with plain_errors(), connected(address) as client:
            conclude(follow(client, start(client, clone, names, pairs)))

    follower = supervisor.groups.start("isptune follower", work)
    assert follower.pid
    try:
        while follower.is_alive():
            supervisor.supervise(None, follower)
    finally:
        end(follower.pid)
    return 1 if follower.exitcode else 0


def until_stopped(supervisor: Supervisor) -> None:
    with suppress(KeyboardInterrupt):
        while True:
            supervisor.supervise(None)
    print("Stopping.", flush=True)
