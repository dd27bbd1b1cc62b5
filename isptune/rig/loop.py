"""The closed loop on a rig: ask, render, write to the journal, tell."""

import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Any

import numpy as np

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.errors import TrialError
from isptune.progress import progress
from isptune.rig.compression import rounded
from isptune.rig.journal import Journal, Record
from isptune.rig.outage import STREAK, give_back, last_failures
from isptune.rig.renders import MissingRender, failed_at_start
from isptune.rig.rig import Rendered, Rig
from isptune.tuner.tuner import Tuner

CONTEXT = 8
"""Pixels around a chart's regions that a trial keeps."""
SAVE_AFTER = 10
"""Seconds of scoring between two checkpoints."""


def scored_part(image: Image, sample: Sample) -> Image:
    """Of a chart, which is rendered whole, only its regions. The rest is zero, and takes no room on disk."""
    if not sample.labels or sample.mask is None:
        return image
    import cv2

    near = cv2.dilate(sample.mask.view(np.uint8), np.ones((2 * CONTEXT + 1,) * 2, np.uint8))
    return image * near.reshape(near.shape + (1,) * (image.ndim - 2))


def stored(
    journal: Journal, count: int, only: Sequence[int] | None = None
) -> Iterator[tuple[Record, list[Image]]]:
    """A journal's first records with their images, or with `only` some of them."""
    for number, record in enumerate(journal.records[:count]):
        yield record, journal.images(number, None if record.error else only)


def replay(tuner: Tuner, records: Iterable[tuple[Record, list[Image]]]) -> None:
    for record, images in records:
        trial = tuner.record(record.params, images, record.error, record.seconds)
        if trial.error and len(tuner.trials) == 1:
            raise failed_at_start(TrialError(trial.error))


class Loop:
    """Spends what is left of a tuner's budget: first on the trials in `journal`, then on new ones."""

    def __init__(self, tuner: Tuner, journal: Journal | None) -> None:
        self._tuner, self._journal = tuner, journal
        self._earlier, self._unsaved = len(tuner.trials), 0.0

    def _catch_up(self, journal: Journal, bar: Any) -> None:
        """Tell the tuner the journal's trials, or restore the state that they gave it before."""
        tuner, checkpoint = self._tuner, None if self._earlier else journal.checkpoint
        if checkpoint:
            checkpoint.restore(tuner, journal)
        numbers = range(
            len(tuner.trials) - self._earlier, min(len(journal.records), tuner.budget - self._earlier)
        )
        bar.update(numbers.start)
        for number in numbers:
            replay(tuner, [(journal.records[number], journal.images(number))])
            bar.update()
        if checkpoint and numbers:
            checkpoint.save(tuner, journal)

    def run(self, rig: Rig | None, label: str = "tune") -> None:
        """With no rig, the first new trial raises `MissingRender`."""
        tuner, samples = self._tuner, self._tuner.objective.samples
        with progress(label, tuner.budget - self._earlier, "trial") as bar:
            if self._journal:
                self._catch_up(self._journal, bar)
            flying: dict[Future[Rendered], Params] = {}
            while True:
                while params := self._next(rig, list(flying.values())):
                    if rig is None:
                        raise MissingRender(params, samples, partial(self._finish, params))
                    flying[rig.submit(params, samples)] = params
                    if any(future.done() for future in flying):
                        break
                if not flying:
                    return
                done = wait(flying, return_when=FIRST_COMPLETED).done
                for future in [future for future in flying if future in done]:
                    self._finish(flying.pop(future), future.result())
                    bar.set_postfix_str(f"best loss {tuner.best_trial.loss:.4g}", refresh=False)
                    bar.update()

    def _next(self, rig: Rig | None, flying: list[Params]) -> Params | None:
        """The next setting to start, or None to wait."""
        tuner, trials = self._tuner, self._tuner.trials
        if last_failures(trials) >= STREAK and len(trials) < tuner.budget:
            return None if flying else trials[0].params
        if rig and flying and (not trials or len(flying) >= rig.in_flight(tuner.objective.samples)):
            return None
        return tuner.ask(flying)

    def _finish(self, params: Params, rendered: Rendered) -> None:
        trials = self._tuner.trials
        if rendered.error and not trials:
            raise failed_at_start(rendered.error) from rendered.error
        if rendered.error and params == trials[0].params and last_failures(trials) >= STREAK:
            raise give_back(self._journal, rendered.error, last_failures(trials[self._earlier :]))
        record = rendered.record(params)
        images = list(map(scored_part, rendered.images, self._tuner.objective.samples))
        if self._journal:
            images = images if self._journal.exact else [*map(rounded, images)]
            self._journal.append(record, images)
        start = time.monotonic()
        replay(self._tuner, [(record, images)])
        self._unsaved += time.monotonic() - start
        if self._unsaved >= SAVE_AFTER and self._journal and self._journal.checkpoint and not self._earlier:
            self._journal.checkpoint.save(self._tuner, self._journal)
            self._unsaved = 0
