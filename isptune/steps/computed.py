"""A dataset's examples with the targets that the `align` step has computed for them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from isptune.capture import Capture, Sample
from isptune.datasets.base import Item
from isptune.io.files import read_json
from isptune.job.data import DataOptions
from isptune.rig.journal import Journal

FOLDER = "aligned"
NO_CAPTURE = Capture(np.empty((0, 0), np.float32))
"""Only targets and masks are stored. The captures stay in the user's files."""


def left_out(folder: Path) -> list[dict[str, str]]:
    return read_json(folder / FOLDER / "left_out.json")


def _rendered(journal: Path) -> Sample:
    return Sample(NO_CAPTURE, Journal(journal).image(0, 0))


def _retargeted(item: Item, computed: Callable[[], Sample]) -> Item:
    def load() -> Sample:
        made = computed()
        return replace(item.load(), target=made.target, mask=made.mask)

    return replace(item, load=load)


def usable_items(data: DataOptions, folder: Path) -> list[Item]:
    """The dataset's examples, with the computed targets where there are any."""
    items = data.dataset.items()
    if data.dataset.rendered and not data.look:
        journals = read_json(folder / FOLDER / "targets.json")
        return [
            _retargeted(item, partial(_rendered, folder / FOLDER / journals[item.name])) for item in items
        ]
    if not (data.align or data.look):
        return items
    from isptune.datasets.store import Store

    store = Store(folder / FOLDER / "pairs.zarr")
    missing = {entry["name"] for entry in left_out(folder)}
    kept = [item for item in items if item.name not in missing]
    return [_retargeted(item, partial(store.__getitem__, number)) for number, item in enumerate(kept)]
