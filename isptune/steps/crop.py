"""The `crop` stage: check every example, split by scene, and list the regions that are scored."""

import os
from pathlib import Path

from isptune.datasets.split import split_items
from isptune.job.run import Run
from isptune.regions.choice import held_out_regions, inside, tuning_regions
from isptune.regions.examples import Examples, left_out
from isptune.regions.frames import CROPS, Frames, Listing, write_frames
from isptune.regions.survey import Survey
from isptune.regions.unet import write_unet_crops

COPY = "ISPTUNE_COPY_FRAMES"
"""Set where later stages may run on a machine that lacks the data."""


def crop(run: Run, folder: Path | None = None) -> None:
    """Write train.zarr and test.zarr in crops/, or in another `folder`. One image is in memory at a time."""
    examples, dataset, folder = Examples(run), run.job.data.dataset, folder or run.folder / CROPS
    survey, split = Survey(run, examples), split_items(examples.items, run.job.data.test_share)
    held_out, train = split.held_out, survey.read(split.train, tuning=True)
    if held_out == "regions" and len(train) > 1:
        train, test = train[::2], train[1::2]
        survey.small = inside(survey.small, train)
    else:
        test = survey.read(split.test, tuning=False)
        held_out = "none" if held_out == "regions" else held_out
    survey.check_levels()
    items = {(item.name, item.split): item for item in examples.items}
    copied = not run.traits.original and (os.environ.get(COPY) or not survey.in_files)
    sides = {"train": tuning_regions(survey, train), "test": held_out_regions(survey, test)}
    notes, held_out = list(survey.notes), dataset.held_out or held_out
    if run.job.data.align and (lost := len(left_out(run))):
        notes.append(f"{lost} of {len(run.items)} pairs could not be aligned, and were left out.")
    if (scored := len({region.item for region in sides["test"]})) < len(split.test):
        notes.append(
            f"{scored} of the {len(split.test)} held-out pictures were scored; see `data.test_crops`."
        )
    for side, regions in sides.items():
        keys = dict.fromkeys(region.item for region in regions)
        frames = [survey.frames[key] for key in keys]
        listing = Listing(frames, regions, survey.bits, held_out, dataset.simulated, notes)
        write_frames(folder / f"{side}.zarr", listing, (examples.load(items[key]) for key in keys if copied))
    if run.job.renders:
        write_unet_crops(Frames(run, "train", folder), train)
