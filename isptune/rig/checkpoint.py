"""A tuner's state on disk, so that `isptune tell` or a resumed run need not score all its trials again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from isptune.digest import digest
from isptune.io.files import replacing
from isptune.rig.journal import Journal
from isptune.tuner.tuner import Tuner


@dataclass(frozen=True)
class Checkpoint:
    """Only a cache: one that is missing, damaged, unwritable or of other trials is passed over."""

    path: Path
    inputs: Sequence[object]
    """All but the trials that the state depends on: the code, the job and the data."""

    def _key(self, journal: Journal, count: int) -> str:
        return digest(self.inputs, [vars(record) for record in journal.records[:count]])

    def restore(self, tuner: Tuner, journal: Journal) -> None:
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(self.path) as file:
            count = int(file["count"])
            if count <= tuner.budget and file["key"] == self._key(journal, count):
                state = {name: file[name] for name in file if name not in ("count", "key")}
                tuner.objective.set_baseline(journal.images(0))
                tuner.restore(state)

    def save(self, tuner: Tuner, journal: Journal) -> None:
        count = len(tuner.trials)
        if state := tuner.state():
            with suppress(OSError), replacing(self.path) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, count=count, key=self._key(journal, count), **state)
