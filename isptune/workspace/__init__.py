"""Creating a git and DVC workspace."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from isptune import stages
from isptune.errors import IsptuneError
from isptune.stages.sources import depend_on

STARTER = Path(__file__).parent / "starter"
FILES = {
    "dvc.yaml": Path(stages.__file__).parents[1] / "dvc.yaml",
    "params.yaml": STARTER / "params.yaml",
    ".gitignore": STARTER / "gitignore",
    ".dvcignore": STARTER / "dvcignore",
}


def _run(folder: Path, *words: str, check: bool = True) -> bool:
    quiet = os.environ | {"DVC_NO_ANALYTICS": "1"}
    done = subprocess.run(words, cwd=folder, env=quiet, capture_output=True, check=False)
    if check and done.returncode:
        raise IsptuneError(f"{folder}: {done.stderr.decode(errors='replace').strip()}")
    return not done.returncode


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(b"\n" * bool(file.tell()) + data)


def create(folder: Path) -> None:
    """Overwrites nothing. A new repository gets a first commit, which `dvc exp` needs."""
    for name in ("dvc.yaml", "params.yaml", ".dvc"):
        if (folder / name).exists():
            raise IsptuneError(f"{folder / name}: it exists already; choose another folder")
    if not shutil.which("git"):
        raise IsptuneError("git is not installed, and DVC needs it")
    folder.mkdir(parents=True, exist_ok=True)
    new = not (folder / ".git").exists()
    _run(folder, "git", "init", "--quiet")
    _run(folder, sys.executable, "-m", "dvc", "init", "--quiet")
    (folder / ".dvc" / "config").write_bytes(b"[core]\n    analytics = false\n    check_update = false\n")
    for name, source in FILES.items():
        _append(folder / name, source.read_bytes())
    depend_on((), folder)  # The dvc.yaml that was copied may list another workspace's data.
    if new:
        # DVC hashes bytes, so git on Windows must not change the ends of lines.
        _append(folder / ".gitattributes", b"* -text\n")
        known = _run(folder, "git", "var", "GIT_COMMITTER_IDENT", check=False)
        author = [] if known else ["-c", "user.name=isptune", "-c", "user.email=isptune@localhost"]
        _run(folder, "git", "add", "--force", ".dvc/config", ".gitattributes", *FILES)
        _run(folder, "git", *author, "commit", "--quiet", "--message", "Start an isptune workspace")
