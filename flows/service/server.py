"""The workspace's own Prefect server."""

import socket
from contextvars import ContextVar
from typing import Any

import uvicorn
from prefect.server.api.server import create_app
from prefect.server.database.configurations import AioSqliteConfiguration
from prefect.server.database.dependencies import set_database_config
from prefect.settings import get_current_settings

CREATING = ("/", "/create_flow_run", "/queues")
"""How the paths end at which a POST creates something. Most others only read."""
_EDITING: ContextVar[bool] = ContextVar("editing", default=False)


class _Sqlite(AioSqliteConfiguration):
    """Takes the write lock at the start of an edit.

    SQLite does not let a transaction that has read wait for that lock. The request then fails, and
    Prefect's client backs off for 2 to 60 s. Workers' polls write all the time, so that would be common.
    """

    def begin_transaction(self, session: Any, with_for_update: bool = False) -> Any:
        return super().begin_transaction(session, with_for_update or _EDITING.get())


def run_server(listener: socket.socket) -> None:
    """`listener` stays open while a killed server is replaced, so clients wait and are not refused."""
    database = get_current_settings().server.database.connection_url
    assert database
    set_database_config(_Sqlite(database.get_secret_value()))
    prefect = create_app()

    async def app(scope: Any, receive: Any, send: Any) -> None:
        method = scope.get("method")
        _EDITING.set(method in ("PATCH", "DELETE") or (method == "POST" and scope["path"].endswith(CREATING)))
        await prefect(scope, receive, send)

    # Clients keep a connection for 25 s, and back off if they find it closed.
    config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=30, timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([socket.socket(fileno=listener.detach())])  # Remade, it gets TCP_NODELAY.
