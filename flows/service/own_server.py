"""Starting and stopping the workspace's own server. Prefect is imported only once its settings are made."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module

import httpx
from filelock import FileLock, Timeout

from isptune.errors import IsptuneError

from ..workspace.clone import Clone
from .settings import listen
from .supervisor import Supervisor

START_TIMEOUT = 600


def _answers(address: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{address}/api/health", timeout=2, trust_env=False).is_success
    return False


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
            supervisor.start("server", lambda: import_module(".server", __package__).run_server(listener))
            import_module(".worker_group", __package__)  # While the server starts.
            if not supervisor.supervise(partial(_answers, address), START_TIMEOUT):
                raise IsptuneError(f"the server did not start; see {supervisor.log('server')}")
            yield address
        finally:
            (clone.state / "address").unlink(missing_ok=True)
            supervisor.stop(*supervisor.services)
            listener.close()
