"""Starting and stopping the workspace's own server. Prefect is imported only once its settings are made."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any

import httpx
from filelock import FileLock, Timeout

from isptune.errors import IsptuneError

from ..workspace.clone import Clone
from .settings import bind, listen
from .supervisor import Supervisor

START_TIMEOUT = 600


def _answers(address: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{address}/api/health", timeout=2, trust_env=False).is_success
    return False


def _run_server(*args: Any) -> None:
    from .server import run_server

    run_server(*args)


def serve_results(supervisor: Supervisor, clone: Clone, host: str, port: int | None) -> str:
    """Serve the runs' results beside another's Prefect server. Return the address that its pages link to."""
    listener, address = bind(host, port, everywhere=socket.getfqdn())
    supervisor.start("results", partial(_run_server, listener, clone.results, False))
    return address


@contextmanager
def own_server(supervisor: Supervisor, clone: Clone, host: str, port: int | None) -> Iterator[str]:
    """Yield the server's address."""
    try:
        lock = FileLock(clone.state / "server.lock").acquire(timeout=1)
    except Timeout:
        raise IsptuneError("this workspace is served already; start a run there with `isptune run`") from None
    with lock:
        listener, address = listen(clone, host, port)
        try:
            import_module("prefect.client.orchestration")
            supervisor.start("server", partial(_run_server, listener, clone.results))
            import_module(".worker", __package__)  # While the server starts.
            if not supervisor.supervise(partial(_answers, address), START_TIMEOUT):
                raise IsptuneError(f"the server did not start; see {supervisor.log('server')}")
            yield address
        finally:
            (clone.state / "address").unlink(missing_ok=True)
            supervisor.stop(*supervisor.services)
            listener.close()
