"""The Rainbow chart, from folders that `isptune calibrate` wrote or from the simulated rig."""

from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from isptune.capture import Capture, Sample, Split
from isptune.config.base import LISTED, Folder
from isptune.datasets.base import Dataset, Item
from isptune.errors import IsptuneError
from isptune.io.files import read_versioned
from isptune.io.images import read_image, read_mask
from isptune.io.rawfile import RawLayout, read_capture

if TYPE_CHECKING:
    from isptune.chart.rig import Lens, Rig
    from isptune.chart.session import Session
    from isptune.chart.target import Screen

RIG_KEYS = {"lens", "screens", "width", "iso", "seed"}


@cache
def _calibrated(lens: "Lens", screens: int, width: int, seed: int) -> "tuple[Rig, Session, list[Screen]]":
    """The simulated rig goes through the same calibration as a real one, and its true map plays no part."""
    from isptune.chart.display import Display
    from isptune.chart.rig import Rig
    from isptune.chart.session import new_session, simulated_source
    from isptune.chart.target import Screen

    rig = Rig(lens, screens, (width, width // 3 * 2), (width * 8 // 5, width * 9 // 10))
    session = new_session([rig.display] * screens, seed)
    maps = session.decode(simulated_source(rig, seed=seed))
    return rig, session, [Screen(each, Display()) for each in maps]


def _read(files: tuple[Path, ...], layout: RawLayout | None, labels: dict[str, Any]) -> Sample:
    return Sample(read_capture(files[0], layout), read_image(files[1]), read_mask(files[2]), labels=labels)


def _shots_in(folder: Path) -> list[Item]:
    from isptune.chart.calibration import INDEX, MASK, TARGET, VERSION

    index = read_versioned(folder / INDEX, VERSION, "give a folder that `isptune calibrate` wrote")
    layout = None if index["layout"] is None else RawLayout(**index["layout"])
    items = []
    for shot in index["shots"]:
        name, split = shot["name"], shot["split"]
        files = tuple(folder / name / file for file in (shot["capture"], TARGET, MASK))
        if missing := [path for path in files if not path.is_file()]:
            raise IsptuneError(f"{missing[0]}: no such file; run `isptune calibrate` again")
        load = partial(_read, files, layout, shot["labels"])
        columns = {"iso": shot["iso"]} if shot["iso"] else {}
        items.append(Item(name, f"chart-{split}", load, (*files, folder / INDEX), split, columns))
    return items


class ChartCaptures(Dataset):
    """One chart to tune on and another, from another seed, that is held out."""

    shorthand = "folders"

    folders: Annotated[list[Folder], LISTED] = Field([])
    """Calibrations. Without any, the rig is simulated."""
    live: bool = False
    """The ISP is a camera that still faces the screen, and so takes no input."""
    regions: bool = True
    """Keep whole frames with their regions, which the chart's metrics need. Otherwise crops are taken."""
    lens: Literal[50, 150, 180] = 50
    """This and the rest describe the simulated rig: here, its field of view in degrees."""
    screens: int = Field(1, ge=1, le=2)
    width: int = Field(480, ge=480, le=4096, multiple_of=2)
    iso: Annotated[list[Annotated[float, Field(ge=25, le=51200)]], LISTED] = Field([6400], min_length=1)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _one_rig(self) -> Self:
        changed = sorted(self.model_dump(include=RIG_KEYS, exclude_defaults=True))
        if self.folders and changed:
            raise ValueError(f"`{changed[0]}` describes the simulated rig; it does not go with `folders`")
        if self.live and not self.folders:
            raise ValueError("`live` needs `folders` from the calibration of that camera")
        return self

    @property
    def simulated(self) -> bool:
        return not self.folders

    def items(self) -> list[Item]:
        if self.folders:
            items = [
                replace(item, name=f"{number}-{item.name}") if len(self.folders) > 1 else item
                for number, folder in enumerate(self.folders, 1)
                for item in _shots_in(folder)
            ]
        else:
            items = []
            for split, iso in product(get_args(Split), dict.fromkeys(map(float, self.iso))):
                scene, load = f"chart-{split}", partial(self._simulate, split, iso)
                items.append(Item(f"{scene}-iso{iso:g}", scene, load, split=split, columns={"iso": iso}))
        return [replace(item, load=partial(self._load, item)) for item in items]

    def _load(self, item: Item) -> Sample:
        sample = item.load()
        if self.live:
            sample = replace(sample, capture=Capture(np.empty((0, 0), np.float32)))
        return sample if self.regions else replace(sample, labels={})

    def _simulate(self, split: Split, iso: float) -> Sample:
        from isptune.chart.target import chart_sample

        rig, session, screens = _calibrated(self.lens, self.screens, self.width, self.seed)
        charts = session.charts[split]
        rng = np.random.default_rng([self.seed, split == "test", round(iso)])
        capture = rig.capture([chart.picture for chart in charts], iso, rng)
        return chart_sample(capture, f"chart-{split}", charts, screens, keep_shading=True)
