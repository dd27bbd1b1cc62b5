"""This clone, the server that it talks to, and Prefect's settings for both. Nothing here imports Prefect."""

import os
import re
import secrets
import socket
import sys
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from isptune.digest import digest
from isptune.errors import IsptuneError
from isptune.io.files import write_text

PIPELINE_POOL = "pipeline"
"""The pool of the flows that hand out stages. It has one worker, in the workspace that is served."""
POOLS = ("cpu", "gpu", "capture")
SHARED_QUEUE = "default"
"""The queue that every worker of a pool polls. Each also polls a queue named after its clone."""
PORT = 4200
HEARTBEAT = 5


def _secret(path: Path) -> str:
    """A random text that is made once, and that only its owner can read."""
    with FileLock(path.with_suffix(".lock")):  # A new clone's workers all ask at the same moment.
        if not path.exists() or not path.read_text().strip():
            path.touch(0o600)
            path.write_text(f"isptune:{secrets.token_urlsafe(24)}\n")
        path.chmod(0o600)
        return path.read_text().strip()


@dataclass(frozen=True)
class Clone:
    """One clone of a workspace, and how it takes part."""

    root: Path
    prefix: str = ""
    """Goes before the names of pools and deployments, so that several workspaces can use one server."""
    share: bool = False
    """Whether stages may go to other clones, and their data through the DVC remote."""

    @classmethod
    def here(cls, prefix: str | None = None, share: bool = False) -> Self:
        root = Path.cwd()
        if not (root / "dvc.yaml").is_file() or not (root / ".dvc").is_dir():
            raise IsptuneError(f"{root}: not a workspace; go to one, or make one with `isptune init DIR`")
        (root / ".prefect").mkdir(0o700, exist_ok=True)
        (root / ".prefect" / ".gitignore").write_text("*\n")
        (root / ".prefect" / "logs").mkdir(exist_ok=True)
        if prefix and not re.fullmatch(r"\w[\w-]*", prefix):
            raise IsptuneError(f"--prefix: {prefix!r} may hold only letters, digits, - and _")
        return cls(root, f"{prefix}-" if prefix else "", share)

    @property
    def state(self) -> Path:
        return self.root / ".prefect"

    @cached_property
    def name(self) -> str:
        """Differs between clones, also between copies of one folder and machines of one name."""
        host = re.sub(r"\W", "", socket.gethostname().partition(".")[0]).lower()
        return f"{host}-{digest(_secret(self.state / 'identity'), str(self.root))[:6]}"

    def pool(self, kind: str) -> str:
        return self.prefix + kind

    def deployment(self, flow: str, name: str) -> str:
        return f"{flow}/{self.prefix}{name}"

    def run_folder(self, key: str) -> Path:
        """Where a run that may not touch the clone's own files has its files."""
        return self.state / "runs" / key / "workspace"

    def _configure(self, **settings: str) -> None:
        """Prefect reads these when it is imported."""
        os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        os.environ["no_proxy"] = ",".join(filter(None, [direct, "127.0.0.1", "localhost"]))
        os.environ.update(DO_NOT_TRACK="1", DVC_NO_ANALYTICS="1", PYTHONUNBUFFERED="1")
        settings |= {
            "HOME": str(self.state),
            "CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
            "TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
            "SERVER_ANALYTICS_ENABLED": "false",
            "SERVER_EPHEMERAL_ENABLED": "false",
            "WORKER_QUERY_SECONDS": "1",
            "WORKER_PREFETCH_SECONDS": "0",
            "WORKER_HEARTBEAT_SECONDS": str(HEARTBEAT),
        }
        os.environ.update({f"PREFECT_{name}": value for name, value in settings.items()})

    def _use_own(self, address: str, **settings: str) -> None:
        forget_prefect()  # A key or a database that was set for another server is not for this one.
        settings |= {"API_URL": f"{address}/api", "API_AUTH_STRING": _secret(self.state / "credential")}
        self._configure(CLIENT_CSRF_SUPPORT_ENABLED="false", **settings)  # It uses no cookies.

    def host(self, interface: str, port: int | None) -> tuple[socket.socket, str]:
        """Listen for a server of this workspace's own. Without a `port`, a free one stands in for 4200."""
        family = socket.AF_INET6 if ":" in interface else socket.AF_INET
        listener = None
        if port is None:
            with suppress(OSError):
                listener = socket.create_server((interface, PORT), family=family)
        try:
            listener = listener or socket.create_server((interface, port or 0), family=family)
        except (OSError, OverflowError) as error:
            raise IsptuneError(f"cannot listen on {interface}, port {port or PORT}: {error}") from None
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(interface, interface)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        write_text(self.state / "address", f"{address}\n")
        self._use_own(
            address,
            SERVER_API_AUTH_STRING=_secret(self.state / "credential"),
            SERVER_API_CORS_ALLOWED_ORIGINS=address,
            SERVER_UI_API_URL="/api",
            SERVER_UI_STATIC_DIRECTORY=str(self.state / "ui"),
            SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
            SERVER_REGISTER_BLOCKS_ON_START="false",
            SERVER_SERVICES_FOREMAN_LOOP_SECONDS=str(HEARTBEAT),
        )
        return listener, address

    def _serving(self) -> bool:
        try:
            with FileLock(self.state / "server.lock", timeout=0):
                return False
        except Timeout:
            return True

    def join(self, server: str | None) -> str:
        """Talk to `server`, or to the one that `isptune serve` runs here. Return its address."""
        if server is None:
            # After a kill the address is still on file, and may be another program's by now.
            if not (self.state / "address").exists() or not self._serving():
                raise IsptuneError(
                    "no server runs in this workspace; start `isptune serve`, or give --server"
                )
            address = (self.state / "address").read_text().strip()
            self._use_own(address)
            return address
        parts = urlsplit(server)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise IsptuneError(
                "--server: write an address such as https://prefect.example.com, "
                "and put the credential in PREFECT_API_AUTH_STRING"
            )
        address = server.rstrip("/").removesuffix("/api")
        self._configure(API_URL=server if "/api/" in server.rstrip("/") else f"{address}/api")
        return address


CURRENT: ContextVar[Clone] = ContextVar("clone")
"""The clone of the worker that runs a flow. It is no parameter, so that no form can change it."""


def forget_prefect() -> None:
    """Take Prefect's settings, the credential among them, out of the environment."""
    for name in [name for name in os.environ if name.upper().startswith("PREFECT_")]:
        del os.environ[name]


def worker_name(clone: str, pool: str) -> str:
    return f"{pool}@{clone}"
