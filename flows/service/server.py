"""The workspace's own Prefect server, and the results that its pages link to."""

import socket
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import uvicorn
from prefect.server.api.server import create_app
from prefect.server.database.configurations import AioSqliteConfiguration
from prefect.server.database.dependencies import set_database_config
from prefect.settings import get_current_settings
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from ..workspace.clone import RESULTS_PATH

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


class _Results(StaticFiles):
    def file_response(self, full_path: Any, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(full_path, *args, **kwargs)
        # A page that a stage wrote must not reach the password, which the UI keeps in this origin's storage.
        response.headers["Content-Security-Policy"] = "sandbox allow-scripts allow-downloads"
        response.headers["Referrer-Policy"] = "no-referrer"
        if Path(full_path).suffix != ".html":
            response.headers["Content-Disposition"] = "attachment"
        return response


def _prefect() -> Any:
    database = get_current_settings().server.database.connection_url
    assert database
    set_database_config(_Sqlite(database.get_secret_value()))
    prefect = create_app()

    async def app(scope: Any, receive: Any, send: Any) -> None:
        method = scope.get("method")
        _EDITING.set(method in ("PATCH", "DELETE") or (method == "POST" and scope["path"].endswith(CREATING)))
        await prefect(scope, receive, send)

    return app


def run_server(listener: socket.socket, results: Path, with_prefect: bool = True) -> None:
    """`listener` stays open while a killed server is replaced, so clients wait and are not refused."""
    results.mkdir(exist_ok=True)
    files = Starlette(routes=[Mount(RESULTS_PATH, _Results(directory=results))])
    others = _prefect() if with_prefect else files

    async def app(scope: Any, receive: Any, send: Any) -> None:
        await (files if scope.get("path", "").startswith(f"{RESULTS_PATH}/") else others)(
            scope, receive, send
        )

    # Clients keep a connection for 25 s, and back off if they find it closed.
    config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=30, timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([socket.socket(fileno=listener.detach())])  # Remade, it gets TCP_NODELAY.
