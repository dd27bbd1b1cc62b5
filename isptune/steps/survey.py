"""Reading and checking a job's examples, one at a time, and describing the regions that may be scored."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Capture, Sample, Window
from isptune.datasets.base import Item
from isptune.datasets.frames import chart_regions, label, trimmed
from isptune.datasets.regions import Geometry, describe, herd, parts, some, tiles
from isptune.errors import IsptuneError
from isptune.io.images import strips
from isptune.isps.build import builtin_class, shipped
from isptune.isps.command import check_range, told
from isptune.job.tuning import Job
from isptune.progress import progress
from isptune.rig.faults import used_bits
from isptune.rig.shots import shot_values
from isptune.steps.earlier_regions import is_earlier
from isptune.steps.run import Run

CROP, SMALL_CROP, SLOW_CROP = 128, 32, 64
PER_IMAGE, SMALL_PER_IMAGE, LEAST_SMALL = 64, 128, 1024
"""How many regions are described: of each image, and of all together."""
WHOLE_TEST, TEST_CROP = 1024, 256
"""A held-out image is scored whole up to the first side, and otherwise in crops of the second."""
TEST_PER_IMAGE, LEAST_TEST_CROPS = 4, 24
WIDEST_BORDER = 32
"""A target that lacks more than this on each side is more likely another picture."""
FAR_DARKER_TARGET = 8


@dataclass(frozen=True, eq=False)
class Candidate:
    item: Item
    window: Window | None
    features: NDArray[np.float64]
    labels: frozenset[str]
    """The kinds of label that the example has."""


def features(found: Iterable[Candidate]) -> NDArray[np.float64]:
    return np.array([candidate.features for candidate in found])


def _described(item: Item, sample: Sample, windows: Iterable[Window | None]) -> list[Candidate]:
    return [Candidate(item, w, describe(sample.capture, w), frozenset(sample.labels)) for w in windows]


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
    bands = (replace(capture, image=capture.image[rows]) for rows in strips(capture.image))
    return 8 if all(band.lossless_bits() == 8 for band in bands) else 16


class Survey:
    """What the examples that have been read so far have in common, and the sizes of their regions."""

    def __init__(self, run: Run) -> None:
        self.job, self._frames = run.job, run.frames
        isp, builtin = run.job.isp, builtin_class(run.job.isp)
        self.earlier = is_earlier(run.folder)
        self.whole = isp.takes_whole_frames or bool(builtin and builtin.whole_frames)
        """Whether the ISP is known to need whole frames."""
        self.slow = bool(builtin and builtin.slow)
        margin = isp.margin
        if builtin and "margin" not in isp.model_fields_set:
            margin = builtin.margin if shipped(isp) else max(builtin.margin, margin)
        self.reach = margin
        self.margin = (margin + isp.edge + 1) // 2 * 2
        self._size = run.job.data.crop or (SLOW_CROP if self.slow else CROP)
        self.bits = 8
        self.in_files = True
        """Whether each input is a file, or a file with seeded noise, and so need not be copied."""
        self.notes: dict[str, None] = {}
        self.kinds: set[object] = set()
        """Each different `seen_by_the_isp`."""
        self.largest = 0
        """The most values in an input."""
        self.small: list[Candidate] = []
        """Small crops of the tuning images, unless the job states the crops."""
        self.sampled = False
        """Whether held-out frames were too large to be scored whole, and a few crops of each stand for it."""
        self._levels: list[tuple[float, int | None, Item]] = []
        """Each target's brightest value over its input's, and the fewer bits that would hold it."""

    def seen_by_the_isp(self, sample: Sample) -> object:
        """All that one call takes from a shot but its pixels. Only crops that agree in it share a sheet."""
        isp, raw = self.job.isp, sample.capture.raw
        if isp.command and isp.input_format != "dng":
            values = told(shot_values(sample, isp), isp)
            return raw and (raw.pattern, raw.black, raw.white), *values.items()
        return raw, *(() if isp.python or isp.builtin else sample.columns.items())

    def _tiles(self, sample: Sample, size: int, most: int | None = None) -> list[Window | None]:
        return tiles(sample, Geometry(size, self.margin, self.job.isp.edge), most)

    def _for_tuning(self, item: Item, sample: Sample, images: int) -> list[Candidate]:
        data = self.job.data
        windows = some(self._tiles(sample, self._size), max(PER_IMAGE, 2 * (data.crops or 0) // images))
        found = _described(item, sample, windows)
        if self.slow or data.crop or data.crops or sample.labels or not sample.capture.image.size:
            return found
        count = SMALL_PER_IMAGE if self.earlier else max(SMALL_PER_IMAGE, LEAST_SMALL // images)
        if not (cut := [*filter(None, windows)]):
            self.small += found
        elif self.earlier or images == 1:  # Of a single image, every other tile may be held out.
            self.small += _described(item, sample, parts(sample, cut, SMALL_CROP, count))
        else:
            self.small += _described(item, sample, self._tiles(sample, SMALL_CROP, count))
        return found

    def _for_testing(self, item: Item, sample: Sample, images: int) -> list[Candidate]:
        data = self.job.data
        size = data.test_crop or (self._size if self.slow else max(self._size, WHOLE_TEST))
        windows = some(self._tiles(sample, size), max(PER_IMAGE, 2 * (data.test_crops or 0) // images))
        stated = self.slow or data.test_crop or data.test_crops or self._size > TEST_CROP or self.earlier
        if (
            stated
            or sample.labels
            or max(sample.capture.image.shape[:2]) * sample.scale <= WHOLE_TEST + 2 * self.margin
        ):
            return _described(item, sample, windows)
        found = _described(item, sample, some(self._tiles(sample, TEST_CROP), PER_IMAGE))
        self.sampled = True
        return [found[i] for i in herd(features(found), max(TEST_PER_IMAGE, LEAST_TEST_CROPS // images))]

    def _note(self, item: Item, sample: Sample) -> None:
        capture = sample.capture
        self.whole = self.whole or not capture.image.size
        self.bits = 16 if self.bits == 16 else _lossless_bits(capture)
        self.in_files = self.in_files and (capture.path is not None or item.clean is not None)
        self.notes |= dict.fromkeys(capture.notes)
        self.kinds.add(self.seen_by_the_isp(sample))
        self.largest = max(self.largest, capture.image.size)
        if sample.target is not None and capture.image.size:
            level = float(sample.target.max() / (capture.image.max() + 1e-9))
            self._levels.append((level, used_bits([sample.target]), item))

    def read(self, items: list[Item], tuning: bool) -> list[Candidate]:
        """Read and check each example, keeping only a description of its regions."""
        found = []
        with progress(f"read {'tuning' if tuning else 'held-out'} images", len(items), "image") as bar:
            for item in items:
                sample = self._frames.load(item)
                _check(item, sample, self.job)
                self._note(item, sample)
                charts = [
                    Candidate(item, region.window, np.zeros(1), frozenset(sample.labels))
                    for region in chart_regions(sample)
                ]
                found += charts or (self._for_tuning if tuning else self._for_testing)(
                    item, sample, len(items)
                )
                del sample  # The next frame needs the memory.
                bar.update()
        return found

    def check_levels(self) -> None:
        """Refuse a target that alone was saved with fewer bits. The checks find it where all were."""
        usual = np.median([level for level, _, _ in self._levels] or [0])
        for level, bits, item in () if self.job.data.targets.bits else self._levels:
            if bits and level < usual / FAR_DARKER_TARGET:
                raise IsptuneError(
                    f"{label(item)}: unlike the others, this target looks like {bits}-bit values in 16-bit "
                    "words; save it again, or set data.targets: {bits: 16} if it is really that dark"
                )
