"""A run's own copy of a workspace.

The files that git tracks are copied as they are on disk, through one archive in DVC's cache. What DVC tracks
is pulled. Anything else, such as untracked data, is a link into the clone that holds the copy.
"""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from collections.abc import Iterable
from pathlib import Path, PurePath

from configobj import ConfigObj
from filelock import FileLock

from isptune.digest import digest
from isptune.errors import IsptuneError, check_version
from isptune.io.files import read_json, replacing, write_json

from .checkout import Checkout, Entries

VERSION = 1
MAX_BYTES = 200_000_000
PRIVATE = {".git", ".dvc", ".prefect", "dvc.lock"}


def _inside(path: PurePath) -> bool:
    """Windows has drives and reads either slash, and it and macOS ignore letter case."""
    top = path.parts[0].casefold().rstrip(". ") if path.parts else ""
    return bool(top) and top not in PRIVATE and not path.anchor and ".." not in path.parts


def tracked(clone: Checkout) -> list[str]:
    """The files to copy, with forward slashes on every platform."""
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=clone.root, capture_output=True, check=False)
    with clone.locked():
        sources = clone.sources()
        if altered := clone.altered(path for path in sources if path.exists()):
            name = altered[0].relative_to(clone.root)
            raise IsptuneError(f"{name}: it has changed since `dvc add`; record that with `dvc commit`")
        names = {"params.yaml", ".dvcignore", *(stage.relpath for stage in clone.index.stages)}
        outputs = set(clone.outputs())
    names |= set(os.fsdecode(listed.stdout).split("\0"))
    paths = [clone.root / name for name in sorted(names) if _inside(PurePath(name))]
    paths = [path for path in paths if path.is_file() and path not in outputs]
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise IsptuneError(
            f"{clone.root}: git tracks more than the limit of {MAX_BYTES // 10**6} MB; give data to `dvc add`"
        )
    return [path.relative_to(clone.root).as_posix() for path in paths]


def pack(folder: Path, names: Iterable[str]) -> bytes:
    """The same files always give the same bytes, so they are stored once."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", pax_headers={"isptune.version": str(VERSION)}) as tar:
        for name in names:
            data = (folder / name).read_bytes()
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755 if os.access(folder / name, os.X_OK) else 0o644
            tar.addfile(member, io.BytesIO(data))
    return archive.getvalue()


def unpack(archive: bytes) -> dict[str, tuple[bytes, int]]:
    """The content and the mode of each file."""
    files = {}
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        check_version("this run's files", int(dict(tar.pax_headers).get("isptune.version", 1)), VERSION)
        for member in tar:
            file = tar.extractfile(member) if member.isfile() else None
            if file is None or not _inside(PurePath(member.name)):
                raise IsptuneError(f"this run's files hold {member.name!r}, which is no file of a workspace")
            files[member.name] = file.read(), member.mode & 0o755
    return files


def pack_entries(entries: Entries) -> bytes:
    return json.dumps({"version": VERSION, "stages": entries}, default=str).encode()


def unpack_entries(data: bytes) -> Entries:
    lock = json.loads(data)
    check_version("this run's dvc.lock", lock["version"], VERSION)
    return lock["stages"]


def _configure(folder: Path, clone: Checkout, links: str) -> None:
    """Use the clone's cache and remotes."""
    config = clone.repo.config
    core = {"no_scm": True, "autostage": False, "analytics": False, "check_update": False}
    settings = {
        "core": config["core"] | core,
        "cache": config["cache"] | {"dir": clone.repo.cache.local_cache_dir, "type": links},
        **{f'remote "{name}"': remote for name, remote in config["remote"].items()},
    }
    with replacing(folder / ".dvc" / "config.local") as partial:
        partial.touch(0o600)  # A remote's keys may be in it.
        partial.write_text("\n".join(ConfigObj(settings).write()) + "\n", encoding="utf-8")


def _link(source: Path, folder: Path, made: set[Path], owned: set[Path], top: bool = True) -> None:
    """Link what `source` has and `folder` lacks, but nothing that the stages `made` or leave beside that."""
    for theirs in source.iterdir():
        ours = folder / theirs.name
        if theirs.name in PRIVATE or theirs.name == "__pycache__" or (theirs.name[0] == "." and not top):
            continue
        holds_outputs = any(path.is_relative_to(ours) for path in made)
        if ours in made or ours in owned or (holds_outputs and not top):
            continue
        if holds_outputs or any(path.is_relative_to(ours) for path in owned):
            ours.mkdir(exist_ok=True)
            if theirs.is_dir():
                _link(theirs, ours, made, owned, top=False)
        elif not os.path.lexists(ours):
            ours.symlink_to(theirs)


def _unlink(folder: Path, clone: Path) -> None:
    """Remove the links into the clone, so that no file is written through one."""
    for parent, folders, files in os.walk(folder):
        for path in [Path(parent, name) for name in folders + files]:
            if path.is_symlink() and path.readlink() == clone / path.relative_to(folder):
                path.unlink()


def lay_out(folder: Path, archive: bytes, clone: Checkout, links: str = "reflink,hardlink,copy") -> Checkout:
    """Make `folder` a DVC workspace with the files of `archive`. Outputs of earlier runs stay."""
    (folder / ".dvc" / "tmp").mkdir(parents=True, exist_ok=True)
    note = folder / ".dvc" / "tmp" / "snapshot.json"
    with FileLock(note.with_suffix(".lock")):
        _configure(folder, clone, links)
        before = read_json(note) if note.exists() else {"archive": None, "files": []}
        files = unpack(archive)
        if before["archive"] != (name := hashlib.sha256(archive).hexdigest()):
            _unlink(folder, clone.root)
            for gone in set(before["files"]) - set(files):
                (folder / gone).unlink(missing_ok=True)
            write_json(note, {"archive": None, "files": list(files)})
            for file, (data, mode) in files.items():
                with replacing(folder / file) as partial:
                    partial.write_bytes(data)
                    partial.chmod(mode)
            write_json(note, {"archive": name, "files": list(files)})
        return Checkout(folder)


def link_untracked(copy: Checkout, clone: Checkout) -> None:
    """Let a copy find what only the clone has, also beside it where params.yaml says `../name`."""
    with copy.locked():
        files = read_json(copy.root / ".dvc" / "tmp" / "snapshot.json")["files"]
        owned = {*copy.sources(), *(copy.root / name for name in files)}
        _link(clone.root, copy.root, set(copy.outputs()), owned)
        params = (copy.root / "params.yaml").read_bytes()
        for sibling in clone.root.parent.iterdir() if b"../" in params else ():
            link = copy.root.parent / sibling.name
            if b"../" + os.fsencode(sibling.name) in params and not os.path.lexists(link):
                link.symlink_to(sibling)


def merge_entries(copy: Checkout, entries: Entries, once: bool = False) -> None:
    """Take over those of another folder's dvc.lock entries that have changed since the last call.

    With `once`, only for stages that have no entry yet. Superseded outputs are deleted. Others stay,
    so that an interrupted stage resumes.
    """
    note = copy.root / ".dvc" / "tmp" / "adopted.json"
    with copy.locked():
        seen = read_json(note) if note.exists() else {}
        own, stages = copy.entries(), copy.commands()
        changed = {
            name: entry
            for name, entry in entries.items()
            if name in stages
            and seen.get(name) != digest(entry)
            and not (once and (name in seen or name in own))
        }
        for path in copy.outputs(name for name, entry in changed.items() if entry != own.get(name)):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
        copy.record(changed)
        write_json(note, seen | {name: digest(entry) for name, entry in changed.items()})
