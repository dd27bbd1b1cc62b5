"""The held-out frames of a run's report: larger than the tuning crops, but never predicted."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from isptune.bayer import orient
from isptune.checks.profile import Profile
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.evaluation.heldout import HeldOut, fixed
from isptune.evaluation.pictures import side_by_side
from isptune.io.images import image_size, quantise, read_image
from isptune.job.run import Run
from isptune.results import EVALUATION, read_evaluation
from isptune.search.stored import EXPLORED

LAYERS = {"tuned": "best", "default": "default", "target": "target"}
"""The page's name for each of the report's pictures."""


@dataclass(frozen=True)
class Frame:
    name: str
    files: dict[str, Path]
    best: Params
    _rendered: dict[str, NDArray[np.uint8]] = field(default_factory=dict)

    @property
    def size(self) -> tuple[int, int]:
        return image_size(self.files["best"])

    def picture(self, params: Params) -> NDArray[np.uint8] | None:
        """HxWx3, if the ISP has rendered this setting."""
        key = json.dumps(params, sort_keys=True)
        codes = (
            quantise(read_image(self.files["best"]), 255, 8)
            if params == self.best
            else self._rendered.get(key)
        )
        return codes if codes is None else np.broadcast_to(np.atleast_3d(codes), (*self.size, 3))

    def render(self, run: Run, profile: Profile, params: Params) -> None:
        held = HeldOut(run, profile, run.folder / EXPLORED / "frames")
        batch = held.batch(
            [[frame.item[0] for frame in held.listed].index(self.name)], {"shown": fixed(params)}
        )
        images, shown = batch.images(0, fixed(params)), batch.pictures[0].shown
        turn = shown[0].capture.raw.orientation if shown[0].capture.raw else 1
        codes = orient(quantise(side_by_side([images[sample] for sample in shown]), 255, 8), turn)
        if codes.shape[:2] != self.size:
            raise IsptuneError("the report's pictures are out of date; run the job again")
        self._rendered[json.dumps(params, sort_keys=True)] = codes


def held_out_frames(folder: Path, best: Params) -> list[Frame]:
    """Those that the report shows, if its tuned pictures are of the setting `best`."""
    if not (folder / EVALUATION).exists():
        return []
    evaluation, frames = read_evaluation(folder), []
    if evaluation.get("table") or {row["name"]: row["tuned"] for row in evaluation["parameters"]} != best:
        return []
    for row in evaluation["samples"]:
        files = {LAYERS[key]: folder / name for key, name in (row["pictures"] or {}).items() if key in LAYERS}
        if files and all(
            f.is_file() and f.resolve().is_relative_to(folder.resolve()) for f in files.values()
        ):
            frames.append(Frame(row["name"], files, best))
    return frames
