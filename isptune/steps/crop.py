"""The `crop` step: check every example, split by scene, and store the regions that are scored.

It runs with no ISP, so it stores the tuning regions in each form that the checks may choose from.
"""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from isptune.capture import Sample
from isptune.datasets.frames import Recipe
from isptune.datasets.regions import Placed, cropped
from isptune.datasets.sheets import MOST_PIXELS, apart, grouped, in_place, sheets
from isptune.datasets.split import split_items
from isptune.datasets.store import write_store
from isptune.isps.build import shipped
from isptune.steps.choice import beside, held_out_crops, inside, large_crops, small_crops
from isptune.steps.computed import left_out
from isptune.steps.forms import IN_PLACE, SMALL_FRAMES, WIDE_MARGIN, proved_on_frames
from isptune.steps.run import FRAMES, Run
from isptune.steps.survey import Candidate, Survey

LEAST_DNG = 256
"""RAW developers refuse a tiny file."""
COPY = "ISPTUNE_COPY_FRAMES"
"""Set where later stages may run on a machine that lacks the data."""


class _Writer:
    def __init__(self, run: Run, survey: Survey) -> None:
        self._job, self._frames, self._survey = run.job, run.frames, survey
        self._refer = survey.in_files and not os.environ.get(COPY)
        """Whether the stores can refer to the user's files in place of holding their pixels."""
        self._far = (max(WIDE_MARGIN, 2 * survey.reach) + run.job.isp.edge + 1) // 2 * 2
        self._at_hand: dict[Candidate, Placed] = {}

    def prepare(self, chosen: list[Candidate]) -> None:
        """Cut these now, so that a frame is read once for all the forms that they are in."""
        chosen = sorted(chosen, key=lambda candidate: candidate.item.name)
        self._at_hand = dict(
            zip(chosen, self._cut(chosen, Recipe(self._survey.bits, self._far)), strict=True)
        )

    def _cut(self, chosen: list[Candidate], recipe: Recipe) -> Iterator[Placed]:
        if recipe.margin is not None and all(candidate in self._at_hand for candidate in chosen):
            yield from (cropped(self._at_hand[candidate], recipe.margin) for candidate in chosen)
            return
        yield from self._frames.cut([(c.item, c.window) for c in chosen], recipe)
        self._frames.forget()

    def write(self, path: Path, chosen: list[Candidate], whole: bool, summary: Any = None) -> None:
        """Only train.zarr always holds its targets, and its crops unless they are whole frames."""
        recipe, main = Recipe(self._survey.bits, None if whole else self._survey.margin), path.stem == "train"
        refer = self._refer and (whole or not main)
        write_store(path, self._cut(chosen, recipe), summary, recipe if refer else None, targets=main)

    def _alike(self, crop: Sample) -> object:
        table = self._job.table
        return self._survey.seen_by_the_isp(crop), table and table.nearest(crop.columns)

    def _write_packed(self, path: Path, packed: Iterable[Placed], recipe: Recipe | None) -> None:
        """A form that is seldom chosen has a `recipe`, and is cut from the frames again if it is."""
        write_store(path, packed, None, recipe if self._refer else None, targets=False)

    def write_sheets(self, folder: Path, name: str, chosen: list[Candidate], likely: bool) -> None:
        """The crops packed with the usual margin. For a user's ISP also with a wide one, and in place."""
        survey, isp = self._survey, self._job.isp
        least = LEAST_DNG if isp.input_format == "dng" else 0
        wide = Recipe(survey.bits, self._far, least)
        crops, pixels = [], 0
        for crop in self._cut(chosen, wide):
            crops.append(crop)
            pixels += 0 if crop.labels and not crop.window else math.prod(crop.capture.image.shape[:2])
            if pixels > 4 * MOST_PIXELS:
                return  # So much work hides the cost of a call.
        narrow = (cropped(crop, survey.margin) for crop in crops)
        usual = None if likely else wide._replace(margin=survey.margin)
        self._write_packed(folder / f"{name}.zarr", sheets(narrow, survey.margin, least, self._alike), usual)
        if shipped(isp):
            return
        self._write_packed(folder / f"{name}-wide.zarr", sheets(crops, self._far, least, self._alike), wide)
        one_size = len({crop.frame for crop in crops}) == 1 and all(crop.origin for crop in crops)
        if one_size and len(survey.kinds) == 1 and proved_on_frames(isp) and not crops[0].labels:
            calls = [call for group in grouped(crops, self._alike) for call in apart(group, survey.margin)]
            if len(calls) < len({crop.item for crop in crops}):
                placed = (crop for call in calls for crop in in_place(call))
                self._write_packed(folder / f"{name}-{IN_PLACE}.zarr", placed, wide._replace(in_place=True))

    def write_tuning(self, folder: Path, found: list[Candidate], summary: Any) -> None:
        """train.zarr, and the other forms within it, so that later stages depend on them too."""
        survey, large = self._survey, large_crops(self._survey, found, self._survey.whole)
        cut = any(candidate.window for candidate in large)
        has_small, in_frames = cut and bool(survey.small), large
        small = small_crops(survey, found, large, whole=False) if has_small and not survey.whole else []
        if small:
            self.prepare(large + small)
        self.write(folder, large, survey.whole, summary)
        if cut and not survey.whole and proved_on_frames(self._job.isp):
            in_frames = large_crops(survey, beside(found, large), whole=True)
            self.write(folder / f"{FRAMES}.zarr", in_frames, whole=True)
        if has_small and not survey.earlier and (survey.whole or in_frames is not large):
            self.write(folder / f"{SMALL_FRAMES}.zarr", small_crops(survey, found, in_frames, True), True)
        if survey.whole or survey.slow or (not cut and (large[0].labels or len(large) == 1)):
            return
        self.write_sheets(folder, "large", large, likely=not small)
        if small:
            self.write_sheets(folder, "small", small, likely=True)


def crop(run: Run) -> None:
    """Write crops/train.zarr and crops/test.zarr. One image is in memory at a time."""
    job, folder, survey = run.job, run.folder / "crops", Survey(run)
    items = run.frames.items()
    split = split_items(items, job.data.test_share)
    held_out = split.held_out
    train = survey.read(split.train, tuning=True)
    if held_out == "regions" and len(train) > 1:
        train, test = train[::2], train[1::2]
        survey.small = inside(survey.small, train)
    else:
        test = survey.read(split.test, tuning=False)
        held_out = "none" if held_out == "regions" else held_out
    survey.check_levels()
    dataset, notes = job.data.dataset, list(survey.notes)
    if job.data.align and (lost := len(left_out(run.folder))):
        notes.append(f"{lost} of {lost + len(items)} pairs could not be aligned, and were left out.")
    summary = {"held_out": dataset.held_out or held_out, "simulated": dataset.simulated, "notes": notes}
    writer = _Writer(run, survey)
    writer.write_tuning(folder / "train.zarr", train, summary)
    whole = survey.whole or proved_on_frames(job.isp)
    pooled = {"pooled": True} if survey.sampled else {}
    writer.write(folder / "test.zarr", held_out_crops(survey, test), whole, summary | pooled)
