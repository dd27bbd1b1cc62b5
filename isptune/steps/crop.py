"""The `crop` step: check every example, split by scene, and store the regions that are scored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Capture, Sample, Window, padded
from isptune.datasets.base import Item
from isptune.datasets.regions import Geometry, cover, cropped, describe, region, tiles
from isptune.datasets.split import split_items
from isptune.datasets.store import write_store
from isptune.errors import IsptuneError
from isptune.isps.build import builtin_class
from isptune.isps.command import check_range
from isptune.isps.options import IspOptions
from isptune.job.tuning import Job
from isptune.progress import progress
from isptune.steps.align import usable_items
from isptune.steps.run import Run

CROP, SLOW_CROP, TEST_CROP = 128, 64, 1024
CROPS, WHOLE_FRAME_CROPS, FRAMES = 8, 32, 6
TEST_CROPS, MOST_TEST_CROPS = 24, 200
DETECTION_FRAMES = 48
PER_IMAGE = 64
WIDEST_BORDER = 32
"""A target that lacks more than this on each side is more likely another picture."""


@dataclass(frozen=True)
class Candidate:
    item: Item
    window: Window | None
    features: NDArray[np.float64]
    labels: frozenset[str]
    """The kinds of label that the example has."""


def _label(item: Item) -> str:
    return " and ".join(str(path) for path in item.files[:2]) or item.name


def proved_on_frames(isp: IspOptions) -> bool:
    """Whether only held-out frames are rendered whole: a user's ISP may treat a crop otherwise."""
    return isp.whole_frames is None and not isp.builtin and not isp.takes_whole_frames


def _trimmed(sample: Sample) -> int:
    """How many pixels of the input the target lacks on each side, if that is the same on all four."""
    if sample.target is None:
        return 0
    rows, columns = np.subtract(sample.capture.image.shape[:2], sample.target.shape[:2]).tolist()
    return rows // 2 if rows == columns > 0 and rows % 2 == 0 else 0


def load(item: Item, border: int) -> Sample:
    """An example with its name, and with its input and target of one size where that is known.

    A live camera's frame size is its target's. A target that lacks the ISP's `border` is padded, as the
    ISP's output is.
    """
    sample = replace(item.load(), name=item.name, scene=item.scene, columns=item.columns)
    if not sample.capture.image.size and sample.target is not None:
        nothing = np.empty((*sample.target.shape[:2], 0), np.float32)
        return replace(sample, capture=Capture(nothing, scene=item.scene))
    if border and _trimmed(sample) == border:
        target, mask = (None if a is None else padded(a, border) for a in (sample.target, sample.mask))
        return replace(sample, target=target, mask=mask)
    return sample


def _check(item: Item, sample: Sample, job: Job) -> None:
    height, width = size = sample.capture.image.shape[:2]
    for kind, array in (("target", sample.target), ("mask", sample.mask)):
        if array is not None and array.shape[:2] != size:
            advice = "for another camera's pictures set data.align: true"
            if 0 < (border := _trimmed(sample)) <= WIDEST_BORDER:
                advice = f"if the ISP trims {border} pixels from each side, set isp.border: {border}"
            raise IsptuneError(
                f"{_label(item)}: the sizes differ: the input is {width}x{height} and the {kind} "
                f"{array.shape[1]}x{array.shape[0]}; {advice}"
            )
    if sample.mask is not None and not sample.mask.any():
        raise IsptuneError(f"{_label(item)}: the mask leaves no pixel to score")
    if min(size) <= 2 * job.isp.border:
        raise IsptuneError(f"{_label(item)}: isp.border leaves nothing of {width}x{height} pixels")
    if not (job.isp.builtin or job.isp.python):
        try:
            check_range(sample.capture, job.isp)
        except IsptuneError as error:
            raise IsptuneError(f"{_label(item)}: {error}") from None
    data = job.data
    made_to_fit = data.dataset.registered or data.align or data.look or sample.labels or sample.target is None
    if data.check_alignment and sample.capture.image.size and not made_to_fit:
        from isptune.alignment.check import misalignment

        if cause := misalignment(sample):
            raise IsptuneError(
                f"{_label(item)}: {cause}; set data.align: true to align them, or data.check_alignment: false"
            )


class _Cropper:
    def __init__(self, job: Job) -> None:
        self.job = job
        data, isp, builtin = job.data, job.isp, builtin_class(job.isp)
        self.whole = isp.takes_whole_frames or bool(builtin and builtin.whole_frames)
        self.bits = 8
        self.slow = bool(builtin and builtin.slow)
        margin = builtin.margin if builtin and "margin" not in isp.model_fields_set else isp.margin
        self.margin = (margin + isp.border + 1) // 2 * 2
        self.size = data.crop or (SLOW_CROP if self.slow else CROP)
        self.test_size = data.test_crop or (self.size if self.slow else max(self.size, TEST_CROP))

    def survey(self, items: list[Item], size: int, wanted: int, label: str) -> list[Candidate]:
        """Read and check each example, keeping only a description of its regions."""
        found = []
        with progress(label, len(items), "image") as bar:
            for item in items:
                sample = load(item, self.job.isp.border)
                _check(item, sample, self.job)
                self.whole = self.whole or not sample.capture.image.size
                self.bits = 16 if self.bits == 16 else sample.capture.lossless_bits()
                windows = tiles(sample, Geometry(size, self.margin, self.job.isp.border))
                keep = np.random.default_rng(0).permutation(len(windows))
                for window in (windows[i] for i in sorted(keep[: max(PER_IMAGE, 2 * wanted // len(items))])):
                    found.append(
                        Candidate(item, window, describe(sample.capture, window), frozenset(sample.labels))
                    )
                bar.update()
        return found

    def choose(self, found: list[Candidate], count: int, frames: int | None) -> list[Candidate]:
        if frames:
            images = [list(group) for _, group in groupby(found, lambda candidate: candidate.item.name)]
            means = np.array([np.mean([c.features for c in image], axis=0) for image in images])
            found = [
                c for i in cover(means, [image[0].item.scene for image in images], frames) for c in images[i]
            ]
        features = np.array([candidate.features for candidate in found])
        return [found[i] for i in cover(features, [candidate.item.scene for candidate in found], count)]

    def for_tuning(self, found: list[Candidate]) -> list[Candidate]:
        data, table = self.job.data, self.job.table
        if "frame" in found[0].labels:
            return found  # Tracks break where frames are missing.
        usual = (
            DETECTION_FRAMES if "objects" in found[0].labels else WHOLE_FRAME_CROPS if self.whole else CROPS
        )
        count = data.crops or usual
        frames = data.frames or (FRAMES if self.whole and not found[0].labels else None)
        if table is None:
            return self.choose(found, count, frames)
        chosen = []
        for knot in table.knots:
            near = [candidate for candidate in found if table.nearest(candidate.item.columns) == knot]
            if not near:
                raise IsptuneError(f"table.knots: no tuning image has its {table.column} nearest to {knot:g}")
            chosen += self.choose(near, count, frames)
        return chosen

    def for_testing(self, found: list[Candidate]) -> list[Candidate]:
        """Every region if there is room. Otherwise an even share of each image, with no regard to content."""
        images = len({candidate.item.name for candidate in found})
        usual = TEST_CROPS if self.slow else min(max(images, TEST_CROPS), MOST_TEST_CROPS)
        count = self.job.data.test_crops or usual
        if found[0].labels and not self.job.data.test_crops:
            return found  # It is scored as one set.
        rng = np.random.default_rng(0)
        turns = [
            turn + (number * 0.618034) % 1
            for number, (_, group) in enumerate(groupby(found, lambda candidate: candidate.item.name))
            for turn in rng.permutation(len(list(group)))
        ]
        return [found[i] for i in sorted(np.argsort(turns)[:count])]

    def cut(self, chosen: list[Candidate], whole: bool = False) -> Iterator[Sample]:
        for _, group in groupby(chosen, lambda candidate: id(candidate.item)):
            candidates = list(group)
            frame = load(candidates[0].item, self.job.isp.border)
            frame = replace(frame, capture=replace(frame.capture, bits=self.bits))
            for candidate in candidates:
                sample = region(frame, candidate.window)
                yield sample if whole or self.whole else cropped(sample, self.margin)


def crop(run: Run) -> None:
    """Write crops/train.zarr and crops/test.zarr. One image is in memory at a time."""
    job, folder = run.job, run.folder
    cropper = _Cropper(job)
    split = split_items(usable_items(job.data, folder), job.data.test_share)
    held_out = split.held_out
    train = cropper.survey(split.train, cropper.size, job.data.crops or 0, "read tuning images")
    if held_out == "regions" and len(train) > 1:
        train, test = train[::2], train[1::2]
    else:
        test = cropper.survey(split.test, cropper.test_size, job.data.test_crops or 0, "read held-out images")
        held_out = "none" if held_out == "regions" else held_out
    summary = {"held_out": held_out, "simulated": job.data.dataset.simulated}
    write_store(folder / "crops" / "train.zarr", cropper.cut(cropper.for_tuning(train)), summary)
    proof = cropper.cut(cropper.for_testing(test), proved_on_frames(job.isp))
    write_store(folder / "crops" / "test.zarr", proof, summary)
