"""One job and its folder: what every step of tuning starts from."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock, Timeout

from isptune.digest import digest, read_note
from isptune.errors import IsptuneError
from isptune.isps.build import build_isp, shipped
from isptune.isps.identity import Identity
from isptune.isps.parameters import build_space
from isptune.job.tuning import Job
from isptune.rig.findings import Findings
from isptune.rig.journal import Journal
from isptune.space import Space
from isptune.steps.migration import continued

if TYPE_CHECKING:
    from isptune.datasets.frames import Frames
    from isptune.datasets.store import Store
    from isptune.rig.checkpoint import Checkpoint
    from isptune.rig.probe import Probe
    from isptune.rig.rig import Rig
    from isptune.rig.watch import Watch

FRAMES = "frames"
"""The tuning store whose regions come with their whole frames."""


def exclusive(folder: Path) -> Any:
    """Take a folder for this process alone. The result is a context manager that gives it back."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise IsptuneError(f"{folder}: another isptune process is writing here") from None


def space_identity(space: Space) -> list[Any]:
    parameters = {name: spec.model_dump(exclude_defaults=True) for name, spec in space.parameters.items()}
    return [sorted(parameters.items()), sorted({constraint.text for constraint in space.constraints})]


class Run:
    """A context that holds the folder's lock, and the rig once something needs it."""

    def __init__(self, job: Job, folder: Path, source: str, driven: bool = False) -> None:
        self.job = continued(job, folder)
        self.folder = folder
        self.source = source
        """Where the job is written, for messages."""
        self.driven = driven
        """Whether its renders come through `isptune tell`, so that it has no rig."""
        self.checkpoints: Callable[[str], Checkpoint] | None = None
        """A tuner's checkpoint by its journal's name, in a run that keeps them."""
        self._held = ExitStack()
        self._journals: dict[Path, Journal] = {}

    @cached_property
    def space(self) -> Space:
        try:
            return build_space(self.job.isp)
        except IsptuneError as error:
            raise IsptuneError(f"{self.source}: {error}") from None

    @cached_property
    def identity(self) -> Identity:
        return Identity(self.job.isp, self.folder / ".isp-writes.json")

    @cached_property
    def isp_digest(self) -> str:
        return digest(self.identity.value())

    def _forget(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)

    def identify_again(self) -> None:
        """After the ISP has changed, its files may have too."""
        self._forget("identity", "isp_digest")

    @cached_property
    def findings(self) -> Findings:
        """Those of the search in progress, or else of the last one."""
        checks = read_note(self.folder / "search.json").get("checks", {})
        return Findings.read(checks) if "state" in checks else Findings()

    def adopt(self, findings: Findings) -> None:
        """Drive the ISP, choose the tuning samples and name the journals by these findings."""
        self.findings = findings
        self._forget("tuning", "watch")
        if self.rig:
            self.rig.delay, self.rig.watch = findings.delay, self.watch

    @property
    def noisy(self) -> bool | None:
        """Whether a setting's image differs from call to call, where that is known."""
        measured = self.findings.varies if self.findings.references else None
        return (
            False if shipped(self.job.isp) else measured if self.job.isp.noisy is None else self.job.isp.noisy
        )

    @cached_property
    def rig(self) -> "Rig | None":
        from isptune.rig.rig import Rig

        if self.driven:
            return None
        options = self.job.isp
        self.rig = rig = self._held.enter_context(Rig(build_isp(options), options, shipped(options)))
        self.adopt(self.findings)
        return rig

    def probe(self, *purpose: Any) -> "Probe":
        """Where checks get their captures. A person's answers are kept for each `purpose`."""
        from isptune.rig.probe import Probe

        return Probe(self.rig or self.journal("journal", "checks", self.store("train").inputs, *purpose))

    @cached_property
    def watch(self) -> "Watch | None":
        from isptune.rig.watch import Watch

        if not self.findings.references:
            return None
        probe = self.probe("watch", self.driven and len(self.trials.records))
        return Watch(
            probe,
            self.findings,
            lambda: self.tuning_store(self.findings.store).first_call,
            self.identity,
            lambda: self.rig.calls if self.rig else 0,
            self._journals.values,
        )

    @cached_property
    def frames(self) -> "Frames":
        from isptune.datasets.frames import Frames
        from isptune.steps.computed import usable_items

        data, isp = self.job.data, self.job.isp
        items = partial(usable_items, data, self.folder)
        return Frames(items, isp.border, data.inputs, data.targets, isp.input_format == "original")

    def _open(self, path: Path) -> "Store":
        from isptune.datasets.store import Store
        from isptune.isps.command import told_columns

        return Store(path, lambda: self.frames, told_columns(self.job.isp))

    def store(self, side: str) -> "Store":
        return self._open(self.folder / "crops" / f"{side}.zarr")

    def _tuning_path(self, name: str) -> Path:
        return self.folder / "crops" / "train.zarr" / (name and f"{name}.zarr")

    def has_store(self, name: str) -> bool:
        return self._tuning_path(name).is_dir()

    def tuning_store(self, name: str) -> "Store":
        """One form of the tuning regions; with no name, train.zarr itself."""
        return self._open(self._tuning_path(name))

    @cached_property
    def tuning(self) -> "Store":
        """The samples that the closed loop renders."""
        return self.tuning_store(self.findings.store).only(self.findings.samples)

    @property
    def trials(self) -> Journal:
        """The closed loop's journal."""
        return self.trials_on(self.tuning)

    def trials_on(self, store: "Store") -> Journal:
        job = self.job
        return self.journal("journal", store.inputs, space_identity(self.space), job.seed, job.method)

    def journal_path(self, kind: str, state: str, *depends: Any) -> Path:
        return self.folder / kind / f"{digest(self.isp_digest, *filter(None, [state]), *depends)}.journal"

    def journal(self, kind: str, *depends: Any) -> Journal:
        """The journal in the subfolder `kind` that is for this state of the ISP and `depends` alone."""
        path = self.journal_path(kind, self.findings.state, *depends)
        if path not in self._journals:
            self._journals[path] = journal = Journal(path, exact=False)
            if self.checkpoints:
                journal.checkpoint = self.checkpoints(path.stem)
        return self._journals[path]

    def __enter__(self) -> Self:
        self._held.enter_context(exclusive(self.folder))
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()
