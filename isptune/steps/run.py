"""One job and its folder: what every step of tuning starts from."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock, Timeout

from isptune.digest import digest
from isptune.errors import IsptuneError
from isptune.isps.build import build_isp
from isptune.isps.identity import Identity
from isptune.isps.parameters import build_space
from isptune.job.tuning import Job
from isptune.rig.journal import Journal
from isptune.space import Space

if TYPE_CHECKING:
    from isptune.datasets.store import Store
    from isptune.rig.rig import Rig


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
        self.job = job
        self.folder = folder
        self.source = source
        """Where the job is written, for messages."""
        self.driven = driven
        """Whether its renders come through `isptune tell`, so that it has no rig."""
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
    def _isp(self) -> str:
        return digest(self.identity.value())

    @property
    def noisy(self) -> bool | None:
        """Whether a setting's image differs from call to call, where that is known."""
        return False if self.job.isp.builtin else self.job.isp.noisy

    @cached_property
    def rig(self) -> "Rig | None":
        from isptune.rig.rig import Rig

        if self.driven:
            return None
        options = self.job.isp
        self._held.enter_context(self.identity.running())
        rig = Rig(build_isp(options), options, bool(options.builtin), self.identity.watch)
        return self._held.enter_context(rig)

    def store(self, side: str) -> "Store":
        from isptune.datasets.store import Store

        return Store(self.folder / "crops" / f"{side}.zarr")

    @property
    def tuning(self) -> "Store":
        """The samples that the closed loop renders."""
        return self.store("train")

    @property
    def trials(self) -> Journal:
        """The closed loop's journal."""
        job = self.job
        return self.journal("journal", self.tuning.inputs, space_identity(self.space), job.seed, job.method)

    def journal(self, kind: str, *depends: Any) -> Journal:
        """The journal in the subfolder `kind` that is for this ISP and `depends`, and for no others."""
        path = self.folder / kind / f"{digest(self._isp, *depends)}.journal"
        if path not in self._journals:
            self._journals[path] = Journal(path)
        return self._journals[path]

    def __enter__(self) -> Self:
        self._held.enter_context(exclusive(self.folder))
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()
