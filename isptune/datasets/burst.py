"""Tripod bursts: one frame is the input, and the mean of the others is its target."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pydantic import Field

from isptune.capture import Sample
from isptune.config.base import Folder
from isptune.datasets.base import Dataset, Item
from isptune.errors import IsptuneError
from isptune.io.folders import pictures_in
from isptune.io.rawfile import RawLayout, check_capture, read_capture

FEWEST_FRAMES = 4


def _load(files: Sequence[Path], layout: RawLayout | None, threshold: float) -> Sample:
    from isptune.chart.burst import burst_sample

    return burst_sample(files, partial(read_capture, layout=layout), threshold)


class Burst(Dataset):
    """A folder of frames, or a folder with one such folder for each scene."""

    shorthand = "folder"

    folder: Folder
    raw: RawLayout | None = None
    threshold: float = Field(6, ge=3, le=100)
    """A pixel has moved where any frame is this many deviations of the noise from the mean."""

    def items(self) -> list[Item]:
        folders = sorted(
            path for path in self.folder.iterdir() if path.is_dir() and not path.name.startswith(".")
        )
        bursts = {folder: files for folder in (self.folder, *folders) if (files := pictures_in(folder))}
        if not bursts:
            raise IsptuneError(f"{self.folder}: holds no frames, and no folders of frames")
        for folder, files in bursts.items():
            if len(files) < FEWEST_FRAMES:
                raise IsptuneError(
                    f"{folder}: holds {len(files)} frames, and a burst needs {FEWEST_FRAMES} or more"
                )
            for path in files:
                check_capture(path, self.raw)
        return [
            Item(folder.name, folder.name, partial(_load, files, self.raw, self.threshold), tuple(files))
            for folder, files in bursts.items()
        ]
