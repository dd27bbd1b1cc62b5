"""One job and its folder: what every stage starts from."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from filelock import FileLock, Timeout

from isptune.capture import Sample
from isptune.datasets.base import Item
from isptune.errors import IsptuneError, about
from isptune.isps.build import Traits, build_isp, traits_of
from isptune.isps.command import told
from isptune.isps.identity import Identity
from isptune.isps.parameters import build_space
from isptune.job.tuning import Job
from isptune.rig.shots import shot_values
from isptune.space import Space

if TYPE_CHECKING:
    from isptune.rig.rig import Rig


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Take a folder for this process alone."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise IsptuneError(f"{folder}: another isptune process is writing here") from None
    with held:
        yield


@dataclass(frozen=True, eq=False)
class Run:
    """As a context, it holds the folder's lock, and the rig once something has needed that."""

    job: Job
    folder: Path
    source: str
    """Where the job is written, for messages."""
    driven: bool = False
    """Whether its renders come through `isptune tell`, so that it has no rig."""
    version: str = ""
    """A digest of the code, the job and the data. A run that has one keeps checkpoints of its search."""
    _held: ExitStack = field(default_factory=ExitStack, repr=False)

    @cached_property
    def space(self) -> Space:
        with about(self.source):
            return build_space(self.job.isp)

    @cached_property
    def items(self) -> list[Item]:
        return self.job.data.dataset.items()

    @cached_property
    def traits(self) -> Traits:
        only_targets = all(item.target and not item.input for item in self.items)
        return traits_of(self.job.isp, inputs=not only_targets)

    @property
    def judged_on_frames(self) -> bool:
        """Whether the ISP renders the held-out scenes whole."""
        return self.traits.whole_frames or (self.job.isp.whole_frames is None and not self.traits.slow)

    @property
    def may_need_frames(self) -> bool:
        """Whether the checks are to compare its crops with frames."""
        return self.job.isp.whole_frames is None and not self.traits.trusted

    @cached_property
    def rig(self) -> "Rig | None":
        from isptune.job.file_table import whole_file
        from isptune.rig.rig import Rig

        if self.driven:
            return None
        isp = self.job.isp
        return self._held.enter_context(Rig(build_isp(isp), isp, self.traits.trusted, whole_file(self)))

    def identity(self) -> Identity:
        """The ISP's files as they are now."""
        return Identity(self.job.isp, self.folder / ".isp-writes.json")

    def told(self, sample: Sample) -> dict[str, float]:
        """The values of a shot that reach the ISP."""
        isp = self.job.isp
        return told(shot_values(sample, isp), isp) if isp.command else {}

    def __enter__(self) -> Self:
        self._held.enter_context(exclusive(self.folder))
        return self

    def close(self) -> None:
        """Give back the rig, which another run may want."""
        self._held.close()

    def __exit__(self, *_: object) -> None:
        self.close()
