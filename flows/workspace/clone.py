"""One clone of a workspace: its name, its pools and its private folder. Nothing here imports Prefect."""

import re
import secrets
import socket
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self
from urllib.parse import quote

from filelock import FileLock

from isptune.digest import digest
from isptune.errors import IsptuneError

PIPELINE_POOL = "pipeline"
"""The pool of the flows that hand out stages. It has one worker, in the workspace that is served."""
POOLS = ("cpu", "gpu", "capture")
SHARED_QUEUE = "default"
"""The queue that every worker of a pool polls. Each also polls a queue named after its clone."""
RESULTS_PATH = "/results"


@dataclass(frozen=True)
class Clone:
    root: Path
    prefix: str = ""
    """Goes before the names of pools and deployments, so that several workspaces can use one server."""
    share: bool = False
    """Whether stages may go to other clones, and their data through the DVC remote."""
    site: str | None = ""
    """The address that serves the results: empty for that of Prefect's UI, and None if nothing does."""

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

    @property
    def results(self) -> Path:
        """Holds a folder for each finished run."""
        return self.state / "results"

    def link(self, file: Path) -> str | None:
        """Where a browser finds a file of `results`, if it does."""
        if self.site is None or not file.is_file():
            return None
        return f"{self.site}{RESULTS_PATH}/{quote(file.relative_to(self.results).as_posix())}"

    def secret(self, name: str) -> str:
        """A random text that is made once, and that only its owner can read."""
        path = self.state / name
        with FileLock(path.with_suffix(".lock")):  # A new clone's workers all ask at the same moment.
            if not path.exists() or not path.read_text().strip():
                path.touch(0o600)
                path.write_text(f"isptune:{secrets.token_urlsafe(24)}\n")
            path.chmod(0o600)
            return path.read_text().strip()

    @cached_property
    def name(self) -> str:
        """Differs between clones, also between copies of one folder and machines of one name."""
        host = re.sub(r"\W", "", socket.gethostname().partition(".")[0]).lower()
        return f"{host}-{digest(self.secret('identity'), str(self.root))[:6]}"

    def pool(self, kind: str) -> str:
        return self.prefix + kind

    def deployment(self, flow: str, name: str) -> str:
        return f"{flow}/{self.prefix}{name}"

    def run_folder(self, key: str) -> Path:
        """Where a run that may not touch the clone's own files has its files."""
        return self.state / "runs" / key / "workspace"


CURRENT: ContextVar[Clone] = ContextVar("clone")
"""The clone of the worker that runs a flow. It is no parameter, so that no form can change it."""


def worker_name(clone: str, pool: str) -> str:
    return f"{pool}@{clone}"
