"""One folder as DVC sees it: its stages, what is stale, and moving outputs to and from the remote."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec
import networkx
from dvc.data_cloud import DataCloud, Remote
from dvc.exceptions import DvcException
from dvc.repo import Repo, lock_repo
from dvc.repo.index import Index
from dvc.repo.reproduce import get_active_graph
from dvc.utils.serialize import dump_yaml, load_yaml
from dvc_data.hashfile.hash_info import HashInfo

from isptune.errors import IsptuneError, unknown
from isptune.io.files import replacing
from isptune.registry import resolve

from .clone import POOLS

INDEX = Path("data/index.html")
Entries = dict[str, Any]
"""Stages of a dvc.lock, by name."""


@dataclass(frozen=True)
class Node:
    name: str
    pool: str | None
    """None for data that `dvc add` or `dvc import` tracks."""
    upstream: frozenset[str]
    outputs: tuple[Path, ...]
    metrics: tuple[Path, ...]

    @property
    def entry(self) -> str:
        """The entry of params.yaml that `foreach` made this stage for, if any."""
        return self.name.partition("@")[2]


def reason(error: BaseException) -> str:
    """DVC puts the cause of an error in a chain behind it."""
    text = " ".join(str(error).split()) or type(error).__name__
    return (
        f"{text}: {reason(error.__cause__)}" if isinstance(error, DvcException) and error.__cause__ else text
    )


class _Cloud(DataCloud):
    """DVC would connect anew for each transfer and each output. On S3, that is most of their time."""

    def __init__(self, repo: Repo) -> None:
        super().__init__(repo)
        self.connections: dict[str, Any] = {}

    def get_remote(self, *args: Any, **kwargs: Any) -> Remote:
        remote = super().get_remote(*args, **kwargs)
        remote.fs = self.connections.setdefault(remote.name, remote.fs)
        return remote


class Checkout:
    """Makes `root` the current folder, since DVC names stages and files from there."""

    def __init__(self, root: Path) -> None:
        os.chdir(root)
        self.root = Path.cwd()
        self.repo = Repo(str(self.root), _wait_for_lock=True)
        self.repo.cloud = self._cloud = _Cloud(self.repo)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other stages out, and let the calls inside share one parse of dvc.yaml and one connection."""
        if not self.repo.lock.is_locked:
            self._cloud.connections.clear()  # They may have timed out, and their listings are old.
        with lock_repo(self.repo):
            yield

    @property
    def index(self) -> Index:
        return self.repo.index

    def _stages(self) -> dict[str, Any]:
        return {stage.addressing: stage for stage in self.index.stages}

    def _stage(self, name: str) -> Any:
        if name not in (stages := self._stages()):
            raise IsptuneError(f"dvc.yaml: {unknown('stage', name, stages)}")
        return stages[name]

    def commands(self) -> dict[str, Any]:
        with self.locked():
            return {
                name: (stage.cmd, stage.wdir, self.outputs([name])) for name, stage in self._stages().items()
            }

    def graph(self, entries: Iterable[str] = ()) -> dict[str, Node]:
        """What `dvc repro` would consider, upstream first. With `entries`, only what their stages need."""
        wanted = set(entries)
        with self.locked():
            graph = get_active_graph(self.index.graph)
            own = [stage for stage in graph if stage.relpath == "dvc.yaml"]
            ends = [stage for stage in own if not wanted or stage.name.partition("@")[2] in wanted]
            needed = set(ends).union(*(networkx.descendants(graph, stage) for stage in ends))
            nodes = {}
            for stage in networkx.dfs_postorder_nodes(graph):
                if stage not in needed:
                    continue
                pool = (stage.meta if isinstance(stage.meta, dict) else {}).get("pool", "cpu")
                if pool not in POOLS:
                    raise IsptuneError(f"dvc.yaml: {stage.addressing}: meta: {unknown('pool', pool, POOLS)}")
                upstream = frozenset(other.addressing for other in graph.successors(stage))
                outputs = tuple(Path(out.fs_path) for out in stage.outs)
                metrics = tuple(Path(out.fs_path) for out in stage.outs if out.is_metric)
                nodes[stage.addressing] = Node(
                    stage.addressing, pool if stage in own else None, upstream, outputs, metrics
                )
        return nodes

    def stale(self, name: str) -> bool:
        with self.locked():
            return self._stage(name).changed()

    def reproduce(self, name: str) -> None:
        """`dvc repro --single-item`."""
        with self.locked():
            self.repo.reproduce(self._stage(name).addressing, single_item=True)

    def outputs(self, names: Iterable[str] | None = None, persistent: bool = False) -> list[Path]:
        """Of the named stages, or of every stage of dvc.yaml."""
        stages = self._stages()
        chosen = [s for s in stages.values() if s.cmd] if names is None else map(self._stage, names)
        return [Path(out.fs_path) for stage in chosen for out in stage.outs if out.persist or not persistent]

    def sources(self) -> list[Path]:
        """The data that `dvc add` or `dvc import` tracks."""
        return self.outputs(name for name, stage in self._stages().items() if not stage.cmd)

    def inputs(self, name: str) -> list[Path]:
        """The parts of other stages' outputs that a stage reads."""
        outs = self.outputs()
        deps = [Path(dep.fs_path) for dep in self._stage(name).deps if dep.is_in_repo]
        return [
            max(dep, out)
            for dep in deps
            for out in outs
            if dep.is_relative_to(out) or out.is_relative_to(dep)
        ]

    def altered(self, paths: Iterable[Path]) -> list[Path]:
        """Those of the outputs at `paths` that are absent, or not what DVC has on record."""
        wanted = set(paths)
        outs = [out for out in self.index.outs if Path(out.fs_path) in wanted]
        return [Path(out.fs_path) for out in outs if out.workspace_status()]

    def _recorded(self, paths: Iterable[Path]) -> list[str]:
        known = [
            Path(out.fs_path) for out in self.index.outs if out.hash_info and out.use_cache and out.is_in_repo
        ]
        recorded = [path for path in paths if any(map(path.is_relative_to, known))]
        # Without the dot, a target could be taken for a stage's name, or for `file:stage` if it has a colon.
        return [f"./{path.relative_to(self.root).as_posix()}" for path in recorded]

    def push(self, paths: Iterable[Path]) -> None:
        with self.locked():
            if targets := self._recorded(paths):
                self.repo.push(targets)

    def restore(self, paths: Iterable[Path], remote: bool, required: bool = True, force: bool = True) -> None:
        """Make `paths` what DVC has on record, from the cache or else from the `remote`."""
        with self.locked():
            if targets := self._recorded(paths):
                if remote:
                    self.repo.fetch(targets)
                self.repo.checkout(targets, force=force, allow_missing=not required)

    def restore_absent(self, paths: Iterable[Path], remote: bool) -> None:
        """Files that exist are left alone: a journal may hold trials that DVC has not recorded yet."""
        self.restore([path for path in paths if not path.exists()], remote, required=False)

    def entries(self) -> Entries:
        lock = self.root / "dvc.lock"
        return dict(load_yaml(lock).get("stages", {})) if lock.exists() else {}

    def record(self, entries: Entries) -> None:
        """Put `entries` into dvc.lock, beside those of other stages."""
        with self.locked():
            if (merged := (before := self.entries()) | entries) != before:
                with replacing(self.root / "dvc.lock") as partial:
                    dump_yaml(partial, {"schema": "2.0", "stages": merged})
                self.repo._reset()

    def refresh_index(self) -> None:
        """For a run that did not reach the `index` stage, whose page would keep the old verdicts."""
        if INDEX.exists() and Path("data/plan/index.json").exists():
            resolve("isptune.stages.index:index")()

    def require_remote(self) -> None:
        if not self.repo.config["core"].get("remote"):
            raise IsptuneError(
                f"{self.root}: data moves between clones through a DVC remote, and there is no default one; "
                "add it with `dvc remote add --default NAME URL`"
            )

    def load_remote(self) -> None:
        """Check that there is a remote, and import its driver once for all the forks of this process."""
        self.require_remote()
        protocol = self.repo.cloud.get_remote().fs.protocol
        with suppress(ImportError, ValueError):  # DVC has drivers of its own for some.
            fsspec.get_filesystem_class(protocol)

    def put(self, data: bytes) -> str:
        """Keep `data` in DVC's cache and on the remote. Return its name."""
        self.require_remote()
        name = hashlib.md5(data, usedforsecurity=False).hexdigest()
        with self.locked():
            if not self.repo.cache.local.exists(name):
                self.repo.cache.local.add_bytes(name, data)
            if self.repo.cloud.push([HashInfo("md5", name)]).failed:
                raise IsptuneError("the DVC remote refused an upload; try `dvc push` to see why")
        return name

    def get(self, name: str) -> bytes:
        path = Path(self.repo.cache.local.oid_to_path(name))
        if not path.exists():
            self.require_remote()
            self.repo.cloud.pull([HashInfo("md5", name)])
        if not path.exists():
            raise IsptuneError(
                f"{self.root}: the DVC remote lacks this run's files; do all clones use the same one?"
            )
        data = path.read_bytes()
        if hashlib.md5(data, usedforsecurity=False).hexdigest() != name:
            raise IsptuneError(f"{path}: damaged; delete it here and on the DVC remote")
        return data
