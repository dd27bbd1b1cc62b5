"""Prefect's settings, for a server of the workspace's own or for another. Nothing here imports Prefect."""

import gc
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from isptune.errors import IsptuneError
from isptune.io.files import write_text

from ..workspace.clone import Clone

PORT = 4200
HEARTBEAT = "5"


def forget_settings() -> None:
    """Take Prefect's settings, the credential among them, out of the environment."""
    for name in [name for name in os.environ if name.upper().startswith("PREFECT_")]:
        del os.environ[name]


def _configure(clone: Clone, **settings: str) -> None:
    """Prefect reads these once, when it is imported."""
    gc.set_threshold(50_000)  # Collections would take a sixth of the time of that import.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = ",".join(filter(None, [direct, "127.0.0.1", "localhost"]))
    os.environ.update(DO_NOT_TRACK="1", DVC_NO_ANALYTICS="1", PYTHONUNBUFFERED="1")
    settings |= {
        "HOME": str(clone.state),
        "CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
        "SERVER_ANALYTICS_ENABLED": "false",
        "SERVER_EPHEMERAL_ENABLED": "false",
        "WORKER_QUERY_SECONDS": "1",
        "WORKER_PREFETCH_SECONDS": "0",
        "WORKER_HEARTBEAT_SECONDS": HEARTBEAT,
    }
    os.environ.update({f"PREFECT_{name}": value for name, value in settings.items()})


def _configure_own(clone: Clone, address: str) -> None:
    forget_settings()  # A key or a database that was set for another server is not for this one.
    _configure(
        clone,
        API_URL=f"{address}/api",
        API_AUTH_STRING=clone.secret("credential"),
        CLIENT_CSRF_SUPPORT_ENABLED="false",  # The server uses no cookies.
        SERVER_API_AUTH_STRING=clone.secret("credential"),
        SERVER_API_CORS_ALLOWED_ORIGINS=address,
        SERVER_UI_API_URL="/api",
        SERVER_UI_STATIC_DIRECTORY=str(clone.state / "ui"),
        SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        SERVER_REGISTER_BLOCKS_ON_START="false",
        SERVER_SERVICES_FOREMAN_LOOP_SECONDS=HEARTBEAT,
    )


def bind(interface: str, port: int | None, everywhere: str = "") -> tuple[socket.socket, str]:
    """A socket and its address. With no `port`, 4200 or a free one.

    `everywhere` is this machine's name in the address of all its interfaces; by default, that of loopback.
    """
    family = socket.AF_INET6 if ":" in interface else socket.AF_INET
    listener = None
    if port is None:
        with suppress(OSError):
            listener = socket.create_server((interface, PORT), family=family)
    try:
        listener = listener or socket.create_server((interface, port or 0), family=family)
    except (OSError, OverflowError) as error:
        raise IsptuneError(f"cannot listen on {interface}, port {port or PORT}: {error}") from None
    host = {"0.0.0.0": everywhere or "127.0.0.1", "::": everywhere or "::1"}.get(interface, interface)
    return listener, f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def listen(clone: Clone, interface: str, port: int | None) -> tuple[socket.socket, str]:
    """The socket and the address for a server of this workspace's own."""
    listener, address = bind(interface, port)
    write_text(clone.state / "address", f"{address}\n")
    _configure_own(clone, address)
    return listener, address


def _serving(clone: Clone) -> bool:
    with suppress(Timeout), FileLock(clone.state / "server.lock", timeout=0):
        return False
    return True


def join(clone: Clone, server: str | None) -> str:
    """Use `server`, or the one that `isptune serve` runs here. Return its address."""
    if server is None:
        # After a kill the address is still on file, and may be another program's by now.
        if not (clone.state / "address").exists() or not _serving(clone):
            raise IsptuneError("no server runs in this workspace; start `isptune serve`, or give --server")
        _configure_own(clone, address := (clone.state / "address").read_text().strip())
        return address
    parts = urlsplit(server)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
        raise IsptuneError(
            "--server: write an address such as https://prefect.example.com, "
            "and put the credential in PREFECT_API_AUTH_STRING"
        )
    address = server.rstrip("/").removesuffix("/api")
    _configure(clone, API_URL=server if "/api/" in server.rstrip("/") else f"{address}/api")
    return address
