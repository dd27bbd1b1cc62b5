"""The shots in a folder that `isptune calibrate` wrote."""

from functools import partial
from pathlib import Path
from typing import Any

from isptune.capture import Sample
from isptune.chart.calibration import INDEX, MASK, TARGET, VERSION
from isptune.datasets.base import Item
from isptune.errors import IsptuneError
from isptune.io.files import read_versioned
from isptune.io.images import read_image, read_mask
from isptune.io.rawfile import RawLayout, read_capture


def _load(files: tuple[Path, ...], layout: RawLayout | None, labels: dict[str, Any]) -> Sample:
    return Sample(read_capture(files[0], layout), read_image(files[1]), read_mask(files[2]), labels=labels)


def calibrated_items(folder: Path) -> list[Item]:
    index = read_versioned(folder / INDEX, VERSION, "give a folder that `isptune calibrate` wrote")
    layout = None if index["layout"] is None else RawLayout(**index["layout"])
    items = []
    for shot in index["shots"]:
        name, split = shot["name"], shot["split"]
        files = tuple(folder / name / file for file in (shot["capture"], TARGET, MASK))
        if missing := [path for path in files if not path.is_file()]:
            raise IsptuneError(f"{missing[0]}: no such file; run `isptune calibrate` again")
        load = partial(_load, files, layout, shot["labels"])
        columns = {"iso": shot["iso"]} if shot["iso"] else {}
        items.append(Item(name, f"chart-{split}", load, (*files, folder / INDEX), split, columns))
    return items
