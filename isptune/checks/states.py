"""The files of each state that an ISP has been found in: its profile, its renders and its tuning samples."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from pydantic import ValidationError

from isptune.capture import Sample, cropped
from isptune.checks.profile import PROFILE, VERSION, Profile
from isptune.datasets.store import Store, write_store
from isptune.digest import digest, read_note
from isptune.errors import IsptuneError, check_version
from isptune.io.files import write_json
from isptune.regions.cut import FRAMES, cut_out
from isptune.regions.frames import Frames
from isptune.renders.cache import Cache

RENDERS, JOURNAL, HELD_OUT = CACHES = "renders", "journal", "heldout"
"""The folders in which a run's stages add to its cache, in the order of the stages."""


def cache_of(run_folder: Path, state: str, folder: Path) -> Cache:
    """The cache that writes in `folder`. A stage reads what the stages before it have rendered."""
    earlier = takewhile(lambda other: other != folder, (run_folder / name for name in CACHES))
    return Cache(folder / f"{state}.journal", (other / f"{state}.journal" for other in earlier))


def samples_path(frames: Frames, profile: Profile) -> Path:
    name = profile.given or f"{digest(frames.digest, profile.regions, profile.cut)}.zarr"
    return frames.run.folder / JOURNAL / name


def tuning_samples(frames: Frames, profile: Profile) -> list[Sample]:
    """A profile's regions in its cut. Crops are stored, since reading their frames again takes seconds."""
    if profile.given or profile.cut != FRAMES:
        with suppress(IsptuneError):
            return list(Store(samples_path(frames, profile)))
    return [
        profile.sized(one, frames.run.job.isp.output) for one in cut_out(frames, profile.regions, profile.cut)
    ]


def store_samples(frames: Frames, profile: Profile, samples: Sequence[Sample]) -> None:
    """Of whole frames it keeps only the scored regions, for those who read the run without its data."""
    try:
        Store(path := samples_path(frames, profile))
    except IsptuneError:
        write_store(path, (cropped(one, 0) if profile.cut == FRAMES else one for one in samples))


class States:
    """Those in one folder, of an ISP and inputs whose digest is `key`."""

    def __init__(self, folder: Path, key: str) -> None:
        self._folder, self._key = folder, key

    def _names(self) -> list[str]:
        """Those in use, and then a new one."""
        names = (f"{self._key}-{number}" for number in count())
        used = [*takewhile(lambda name: any(self._folder.glob(f"{name}.j*")), names)]
        return [*used, f"{self._key}-{len(used)}"]

    @property
    def new(self) -> str:
        return self._names()[-1]

    def known(self) -> list[Profile]:
        """The latest first. One whose profile is lost comes back as it would be before any measurement."""
        profiles = []
        for name in self._names()[-2::-1]:
            data = read_note(path := self._folder / f"{name}.json")
            check_version(path, data.get("version", VERSION), VERSION)
            try:
                profiles.append(PROFILE.validate_python(data))
            except ValidationError:
                profiles.append(Profile(name, ""))
        return profiles

    def save(self, profile: Profile) -> None:
        write_json(self._folder / f"{profile.state}.json", PROFILE.dump_python(profile, mode="json"))
