"""A tuner's state on disk, so that `isptune tell` or a resumed run need not score all its trials again."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from isptune.capture import Image
from isptune.digest import digest
from isptune.io.files import replacing
from isptune.renders.log import Entry
from isptune.tuner.tuner import Tuner

CHECKPOINTS = ".checkpoints"
"""They are large, and so are removed at the end of a run."""


@dataclass(frozen=True)
class Checkpoint:
    """Only a cache: one that is missing, damaged, unwritable or of other trials is passed over."""

    path: Path
    inputs: object
    """All but the trials that the state depends on: the code, the job, the data and the ISP."""

    def _key(self, trials: Sequence[Entry]) -> str:
        return digest(self.inputs, [(trial.params, trial.take) for trial in trials])

    def restore(self, tuner: Tuner, trials: Sequence[Entry], baseline: Callable[[], list[Image]]) -> None:
        """Take the place of telling a new tuner the first of these trials."""
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(self.path) as file:
            if file["key"] == self._key(trials[: int(file["count"])]):
                state = {name: file[name] for name in file if name not in ("count", "key")}
                tuner.objective.set_baseline(baseline())
                tuner.restore(state)

    def save(self, tuner: Tuner, trials: Sequence[Entry]) -> None:
        if state := tuner.state():
            with suppress(OSError), replacing(self.path) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, count=len(trials), key=self._key(trials), **state)
