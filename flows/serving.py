"""What `isptune serve` and `isptune worker` do. Prefect is imported only once its settings are made."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import httpx
from filelock import FileLock, Timeout

from isptune.errors import IsptuneError, plain_errors

from .processes import end
from .site import CONDUCTOR, Site
from .supervisor import Supervisor

START_TIMEOUT = 600


def _await_server(supervisor: Supervisor, address: str) -> None:
    deadline = time.monotonic() + START_TIMEOUT
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(f"{address}/api/health", timeout=2, trust_env=False).is_success:
                return
        supervisor.tend(0.1)
    raise IsptuneError(f"the server did not start; see {supervisor.log('server')}")


@contextmanager
def own_server(supervisor: Supervisor, site: Site, host: str, port: int | None) -> Iterator[str]:
    """Yield the server's address."""
    try:
        lock = FileLock(site.state / "server.lock").acquire(timeout=1)
    except Timeout:
        raise IsptuneError("this workspace is served already; start a run there with `isptune run`") from None
    with lock:
        listener, address = site.host(host, port)
        try:
            import_module("prefect.client.orchestration")
            supervisor.start("server", lambda: import_module(".server", __package__).run_server(listener))
            import_module(".crew", __package__)  # While the server starts.
            _await_server(supervisor, address)
            yield address
        finally:
            (site.state / "address").unlink(missing_ok=True)
            supervisor.stop(*supervisor.services)
            listener.close()


@contextmanager
def served(
    supervisor: Supervisor, site: Site, address: str, pools: list[str], patience: float, joined: bool
) -> Iterator[None]:
    """Register this workspace on the server, and run its workers."""
    from .checkout import Checkout
    from .client import talking
    from .crew import crew
    from .deployments import create_pools, deploy, refuse_second_home

    with talking(address) as client:
        if site.share:
            Checkout(site.root).load_remote()
        create_pools(client, site)
        if joined:
            refuse_second_home(client, site)
        deploy(client, site)
    with crew(supervisor, site, [CONDUCTOR, *pools], patience):
        yield


def run_once(
    supervisor: Supervisor, site: Site, address: str, names: list[str], pairs: list[tuple[str, str]]
) -> int:
    """Run the pipeline, and return an exit status."""
    from .client import conclude, follow, start, talking

    def work() -> None:
        with plain_errors(), talking(address) as client:
            conclude(follow(client, start(client, site, names, pairs)))

    follower = supervisor.lifeline.start("isptune follower", work)
    assert follower.pid
    try:
        while follower.is_alive():
            supervisor.tend(None, follower)
    finally:
        end(follower.pid)
    return 1 if follower.exitcode else 0


def until_stopped(supervisor: Supervisor) -> None:
    with suppress(KeyboardInterrupt):
        while True:
            supervisor.tend(None)
    print("Stopping.", flush=True)
