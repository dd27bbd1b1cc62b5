"""The `crop` step: check every example, split by scene, and store the regions that are scored.

It runs with no ISP, so it stores the tuning regions in each form that the checks may choose from.
"""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Capture, Sample, Window
from isptune.datasets.base import Item
from isptune.datasets.frames import Recipe, chart_regions, label, trimmed
from isptune.datasets.regions import Geometry, Placed, cover, cropped, describe, parts, representatives, tiles
from isptune.datasets.sheets import MOST_PIXELS, sheets
from isptune.datasets.split import split_items
from isptune.datasets.store import write_store
from isptune.errors import IsptuneError
from isptune.isps.build import builtin_class, shipped
from isptune.isps.command import check_range, told
from isptune.isps.options import IspOptions
from isptune.job.tuning import Job
from isptune.progress import progress
from isptune.rig.faults import used_bits
from isptune.rig.shots import shot_values
from isptune.steps.computed import left_out
from isptune.steps.run import FRAMES, Run

CROP, SMALL_CROP, SLOW_CROP, TEST_CROP = 128, 32, 64, 1024
CROPS, SMALL_CROPS, WHOLE_FRAME_CROPS, MOST_FRAMES = 8, 64, 32, 6
SMALL_CROP_FRAMES = 16
"""Images that small crops come from, besides those of the large ones, where that costs no further call."""
TEST_CROPS, MOST_TEST_CROPS = 24, 200
DETECTION_FRAMES = 48
PER_IMAGE = 64
WIDE_MARGIN = 48
LEAST_DNG = 256
"""RAW developers refuse a tiny file."""
WIDEST_BORDER = 32
"""A target that lacks more than this on each side is more likely another picture."""
FAR_DARKER_TARGET = 8
COPY = "ISPTUNE_COPY_FRAMES"
"""Set where later stages may run on a machine that lacks the data."""


@dataclass(frozen=True)
class Candidate:
    item: Item
    window: Window | None
    features: NDArray[np.float64]
    labels: frozenset[str]
    """The kinds of label that the example has."""
    parts: tuple["Candidate", ...] = ()
    """Some of the small crops within it."""


def proved_on_frames(isp: IspOptions) -> bool:
    """Whether held-out frames are rendered whole though tuning may not be: a crop may render otherwise."""
    return isp.whole_frames is None and not shipped(isp) and not isp.takes_whole_frames


def _check(item: Item, sample: Sample, job: Job) -> None:
    height, width = size = sample.capture.image.shape[:2]
    for kind, array in (("target", sample.target), ("mask", sample.mask)):
        if array is not None and array.shape[:2] != (sample.reduced or size):
            advice = "for another camera's pictures set data.align: true"
            if array.shape[1::-1] == size:
                advice = "if the targets are turned, set data.targets: {orientation: 6}, or 8"
            if 0 < (border := trimmed(sample)) <= WIDEST_BORDER:
                advice = f"if the ISP trims {border} pixels from each side, set isp.border: {border}"
            raise IsptuneError(
                f"{label(item)}: the sizes differ: the input is {width}x{height} and the {kind} "
                f"{array.shape[1]}x{array.shape[0]}; {advice}"
            )
    if sample.mask is not None and not sample.mask.any():
        raise IsptuneError(f"{label(item)}: the mask leaves no pixel to score")
    if min(size) <= 2 * job.isp.edge:
        raise IsptuneError(f"{label(item)}: isp.border leaves nothing of {width}x{height} pixels")
    if not (job.isp.builtin or job.isp.python):
        try:
            check_range(sample.capture, job.isp)
            told(shot_values(sample, job.isp), job.isp)
        except IsptuneError as error:
            raise IsptuneError(f"{label(item)}: {error}") from None
    data = job.data
    made_to_fit = data.dataset.registered or data.align or data.look or sample.labels or sample.target is None
    if data.check_alignment and sample.capture.image.size and not made_to_fit:
        from isptune.alignment.check import target_misfit

        if found := target_misfit(sample):
            advice = "data.align: true to align them"
            if found.orientation:
                advice = f"data.targets: {{orientation: {found.orientation}}} to turn them all back"
            cause = found.said("target", "input")
            raise IsptuneError(f"{label(item)}: {cause}; set {advice}, or data.check_alignment: false")


def _lossless_bits(capture: Capture) -> int:
    """In strips, which need no copy of a large frame."""
    strips = (replace(capture, image=strip) for strip in np.array_split(capture.image, 16))
    return 8 if all(strip.lossless_bits() == 8 for strip in strips) else 16


def _some(windows: list[Any], count: int) -> list[Any]:
    return [windows[i] for i in sorted(np.random.default_rng(0).permutation(len(windows))[:count])]


def _covering(found: list[Candidate], count: int) -> list[Candidate]:
    features = np.array([candidate.features for candidate in found])
    return [found[i] for i in cover(features, [candidate.item.scene for candidate in found], count)]


def _from_few_images(found: list[Candidate], count: int) -> list[Candidate]:
    images = [list(group) for _, group in groupby(found, lambda candidate: candidate.item.name)]
    means = np.array([np.mean([c.features for c in image], axis=0) for image in images])
    return [c for i in cover(means, [image[0].item.scene for image in images], count) for c in images[i]]


def _beside(found: list[Candidate], chosen: list[Candidate]) -> list[Candidate]:
    """All the candidates in the images that the `chosen` are from."""
    names = {candidate.item.name for candidate in chosen}
    return [candidate for candidate in found if candidate.item.name in names]


class _Cropper:
    def __init__(self, run: Run) -> None:
        self.job, self.frames = run.job, run.frames
        data, isp, builtin = run.job.data, run.job.isp, builtin_class(run.job.isp)
        self.whole = isp.takes_whole_frames or bool(builtin and builtin.whole_frames)
        self.bits = 8
        self.refer = not os.environ.get(COPY)
        """Whether the stores can refer to the user's files in place of holding their pixels."""
        self.notes: dict[str, None] = {}
        self.levels: list[tuple[float, int | None, Item]] = []
        """Each target's brightest value over its input's, and the fewer bits that would hold it."""
        self.kinds: set[object] = set()
        self.slow = bool(builtin and builtin.slow)
        margin = isp.margin
        if builtin and "margin" not in isp.model_fields_set:
            margin = builtin.margin if shipped(isp) else max(builtin.margin, margin)
        self.margin, self.wide = ((m + isp.edge + 1) // 2 * 2 for m in (margin, max(WIDE_MARGIN, 2 * margin)))
        self.size = data.crop or (SLOW_CROP if self.slow else CROP)
        self.test_size = data.test_crop or (self.size if self.slow else max(self.size, TEST_CROP))

    def _seen_by_the_isp(self, sample: Sample) -> object:
        """All that one call takes from a shot but its pixels. Only crops that agree in it share a sheet."""
        isp, raw = self.job.isp, sample.capture.raw
        if isp.command and isp.input_format != "dng":
            values = told(shot_values(sample, isp), isp)
            return raw and (raw.pattern, raw.black, raw.white), *values.items()
        return raw, *(() if isp.python or isp.builtin else sample.columns.items())

    def _candidates(self, item: Item, sample: Sample, size: int, count: int, tuning: bool) -> list[Candidate]:
        def candidate(window: Window | None) -> Candidate:
            return Candidate(item, window, describe(sample.capture, window), frozenset(sample.labels))

        if regions := chart_regions(sample):
            return [Candidate(item, r.window, np.zeros(1), frozenset(sample.labels)) for r in regions]
        windows = _some(tiles(sample, Geometry(size, self.margin, self.job.isp.edge)), count)
        found = [*map(candidate, windows)]
        if not tuning or self.whole or self.slow or self.job.data.crop or self.job.data.crops:
            return found
        each = -(-2 * SMALL_CROPS // len(found))
        return [
            replace(c, parts=tuple(map(candidate, _some(parts(sample, c.window, SMALL_CROP), each))))
            if c.window
            else c
            for c in found
        ]

    def survey(self, items: list[Item], tuning: bool) -> list[Candidate]:
        """Read and check each example, keeping only a description of its regions."""
        data, found = self.job.data, []
        size, wanted = (self.size, data.crops) if tuning else (self.test_size, data.test_crops)
        count = max(PER_IMAGE, 2 * (wanted or 0) // len(items))
        with progress(f"read {'tuning' if tuning else 'held-out'} images", len(items), "image") as bar:
            for item in items:
                sample = self.frames.load(item)
                _check(item, sample, self.job)
                capture = sample.capture
                self.whole = self.whole or not capture.image.size
                self.bits = 16 if self.bits == 16 else _lossless_bits(capture)
                self.refer = self.refer and capture.path is not None
                self.notes |= dict.fromkeys(capture.notes)
                if sample.target is not None and capture.image.size:
                    level = float(sample.target.max() / (capture.image.max() + 1e-9))
                    self.levels.append((level, used_bits([sample.target]), item))
                self.kinds.add(self._seen_by_the_isp(sample))
                found += self._candidates(item, sample, size, count, tuning)
                del sample, capture  # The next frame needs the memory.
                bar.update()
        return found

    def check_levels(self) -> None:
        """Refuse a target that alone was saved with fewer bits. The checks find it where all were."""
        usual = np.median([level for level, _, _ in self.levels] or [0])
        for level, bits, item in () if self.job.data.targets.bits else self.levels:
            if bits and level < usual / FAR_DARKER_TARGET:
                raise IsptuneError(
                    f"{label(item)}: unlike the others, this target looks like {bits}-bit values in 16-bit "
                    "words; save it again, or set data.targets: {bits: 16} if it is really that dark"
                )

    def _by_knot(self, found: list[Candidate]) -> Iterator[list[Candidate]]:
        table = self.job.table
        if table is None:
            yield found
            return
        for knot in table.knots:
            near = [candidate for candidate in found if table.nearest(candidate.item.columns) == knot]
            if not near:
                raise IsptuneError(f"table.knots: no tuning image has its {table.column} nearest to {knot:g}")
            yield near

    def for_tuning(self, found: list[Candidate], whole: bool) -> list[Candidate]:
        data, labels = self.job.data, found[0].labels
        knots = list(self._by_knot(found))
        if labels & {"frame", "shot"}:
            return found  # Tracks break where frames are missing, and a spec needs all of its regions.
        usual = DETECTION_FRAMES if "objects" in labels else WHOLE_FRAME_CROPS if whole else CROPS
        frames = data.frames or (MOST_FRAMES if whole and not labels else None)
        return [
            candidate
            for near in knots
            for candidate in _covering(
                _from_few_images(near, frames) if frames else near, data.crops or usual
            )
        ]

    def small_crops(self, found: list[Candidate], large: list[Candidate]) -> list[Candidate]:
        """Many small crops show more of the scenes' colours than a few large ones, and so generalise."""
        chosen = []
        for near in self._by_knot(found):
            one_call = len(self.kinds) == 1 and not self.job.data.frames
            more = _from_few_images(near, SMALL_CROP_FRAMES) if one_call else []
            pool = [
                part for candidate in _beside(near, large + more) for part in candidate.parts or [candidate]
            ]
            features = np.array([candidate.features for candidate in pool])
            chosen += [pool[i] for i in representatives(features, SMALL_CROPS)]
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

    def _cut(self, chosen: list[Candidate], margin: int | None) -> Iterator[Placed]:
        return self.frames.cut([(c.item, c.window) for c in chosen], Recipe(self.bits, margin))

    def write(
        self, path: Path, chosen: list[Candidate], whole: bool, summary: Any = None, tuning: bool = True
    ) -> None:
        """Tuning crops and their targets are always kept, so that trials can be read without the job."""
        recipe = Recipe(self.bits, None if whole else self.margin)
        refer = self.refer and (whole or not tuning)
        write_store(path, self._cut(chosen, recipe.margin), summary, recipe if refer else None, tuning)

    def _packed(self, crops: Iterable[Placed], recipe: Recipe) -> Iterator[Placed]:
        table = self.job.table

        def alike(crop: Sample) -> object:
            return self._seen_by_the_isp(crop), table and table.nearest(crop.columns)

        return sheets(crops, recipe.margin or 0, recipe.sheet or 0, alike)

    def write_sheets(self, folder: Path, name: str, chosen: list[Candidate]) -> None:
        """The crops packed with the usual margin, and for an ISP whose reach is not known with a wide one."""
        least = LEAST_DNG if self.job.isp.input_format == "dng" else 0
        usual, wide = (Recipe(self.bits, margin, least) for margin in (self.margin, self.wide))
        crops, pixels = [], 0
        for crop in self._cut(chosen, self.wide):
            crops.append(crop)
            pixels += 0 if crop.labels and not crop.window else math.prod(crop.capture.image.shape[:2])
            if pixels > 4 * MOST_PIXELS:
                return  # So much work hides the cost of a call.
        narrow = (cropped(crop, self.margin) for crop in crops)
        write_store(folder / f"{name}.zarr", self._packed(narrow, usual))
        if not shipped(self.job.isp):
            write_store(
                folder / f"{name}-wide.zarr", self._packed(crops, wide), None, wide if self.refer else None
            )

    def write_alternatives(self, folder: Path, found: list[Candidate], large: list[Candidate]) -> None:
        """The other forms of the tuning regions. They lie within train.zarr, which later stages depend on."""
        cut = any(candidate.window for candidate in large)
        if cut and proved_on_frames(self.job.isp):
            chosen = self.for_tuning(_beside(found, large), whole=True)
            self.write(folder / f"{FRAMES}.zarr", chosen, whole=True)
        if self.slow or (not cut and (large[0].labels or len(large) == 1)):
            return
        self.write_sheets(folder, "large", large)
        if any(candidate.parts for candidate in large):
            self.write_sheets(folder, "small", self.small_crops(found, large))


def crop(run: Run) -> None:
    """Write crops/train.zarr and crops/test.zarr. One image is in memory at a time."""
    job, folder = run.job, run.folder / "crops"
    cropper = _Cropper(run)
    items = run.frames.items()
    split = split_items(items, job.data.test_share)
    held_out = split.held_out
    train = cropper.survey(split.train, tuning=True)
    if held_out == "regions" and len(train) > 1:
        train, test = train[::2], train[1::2]
    else:
        test = cropper.survey(split.test, tuning=False)
        held_out = "none" if held_out == "regions" else held_out
    cropper.check_levels()
    dataset, whole = job.data.dataset, cropper.whole
    notes = list(cropper.notes)
    if job.data.align and (lost := len(left_out(run.folder))):
        notes.append(f"{lost} of {lost + len(items)} pairs could not be aligned, and were left out.")
    summary = {"held_out": dataset.held_out or held_out, "simulated": dataset.simulated, "notes": notes}
    large = cropper.for_tuning(train, whole)
    cropper.write(folder / "train.zarr", large, whole, summary)
    if not whole:
        cropper.write_alternatives(folder / "train.zarr", train, large)
    proof = cropper.for_testing(test)
    cropper.write(folder / "test.zarr", proof, whole or proved_on_frames(job.isp), summary, tuning=False)
    run.frames.forget()
