"""Where a preview's renders lie: in a run's journal of trials, and in the one that `explore` adds to."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from isptune.config.parameter import Params
from isptune.preview.preview import Prediction, Preview, Render
from isptune.rig.journal import Journal
from isptune.space import Space

EXPLORED = "explore"
"""The subfolder of a run in which `isptune explore` keeps its renders and its saved settings."""


def explored(folder: Path, trials: Journal) -> Journal:
    """The renders made from the page. Kept apart, they leave the run's own trials to replay as they were."""
    return Journal(folder / EXPLORED / trials.path.name)


def preview_of(space: Space, best: Params, *journals: Journal) -> Preview:
    renders = [
        Render(record.params, partial(journal.images, number))
        for journal in journals
        for number, record in enumerate(journal.records)
        if record.images and record.samples is None
    ]
    return Preview(space, renders, best)


def predictor(space: Space, best: Params, *journals: Journal) -> Callable[[Mapping[str, Any]], Prediction]:
    """A function from changes of the best setting to their pictures."""
    preview = preview_of(space, best, *journals)
    preview.hold(preview.whole)
    return lambda changes: preview.predict(preview.setting(changes))
