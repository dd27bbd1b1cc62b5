"""Reading and checking a job's examples, one at a time, and describing the regions that may be scored."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Capture, ItemKey, Sample, Window
from isptune.datasets.base import Item
from isptune.errors import IsptuneError, about
from isptune.io.encoding import used_bits
from isptune.io.images import strips
from isptune.isps.command import check_range, placeholders
from isptune.job.run import Run
from isptune.progress import progress
from isptune.regions.cut import margin_for, seen_by_the_isp
from isptune.regions.examples import Examples, chart_regions, label, trimmed
from isptune.regions.frames import Frame, digests
from isptune.regions.sampling import describe
from isptune.regions.tiles import Geometry, parts, some, tiles

CROP, SMALL_CROP, SLOW_CROP = 128, 32, 64
PER_IMAGE, SMALL_PER_IMAGE, LEAST_SMALL = 64, 128, 1024
"""How many regions are described: of each image, and of all together."""
TEST_CROP, WHOLE = 1024, 1 << 20
"""The side of a held-out crop, and one that no frame exceeds."""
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

    @property
    def key(self) -> ItemKey:
        return self.item.name, self.item.split


def features(found: Iterable[Candidate]) -> NDArray[np.float64]:
    return np.array([candidate.features for candidate in found])


def _described(item: Item, sample: Sample, windows: Iterable[Window | None]) -> list[Candidate]:
    return [Candidate(item, w, describe(sample.capture, w), frozenset(sample.labels)) for w in windows]


def _check(item: Item, sample: Sample, run: Run) -> None:
    job = run.job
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
        with about(label(item)):
            check_range(sample.capture, job.isp)
            run.told(sample)
    if not (sample.capture.has_pixels or run.traits.live):
        raise IsptuneError(f"{label(item)}: the ISP takes an input, but the data has none")
    data = job.data
    made_to_fit = data.dataset.registered or data.align or data.look or sample.labels or sample.target is None
    if data.check_alignment and sample.capture.has_pixels and not made_to_fit:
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

    def __init__(self, run: Run, examples: Examples) -> None:
        self.run, self._examples, self._data = run, examples, run.job.data
        self._size = self._data.crop or (SLOW_CROP if run.traits.slow else CROP)
        self.frames: dict[ItemKey, Frame] = {}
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
        self._live: dict[object, tuple[str, str]] = {}
        """A live camera's first scene and picture for each thing that it can be told."""
        self._levels: list[tuple[float, int | None, Item]] = []
        """Each target's brightest value over its input's, and the fewer bits that would hold it."""

    def _tiles(self, sample: Sample, size: int, most: int | None = None) -> list[Window | None]:
        return tiles(sample, Geometry(size, margin_for(self.run), self.run.job.isp.edge), most)

    def _for_tuning(self, item: Item, sample: Sample, images: int) -> list[Candidate]:
        data = self._data
        windows = some(self._tiles(sample, self._size), max(PER_IMAGE, 2 * (data.crops or 0) // images))
        found = _described(item, sample, windows)
        if self.run.traits.slow or data.crop or data.crops or sample.labels or not sample.capture.has_pixels:
            return found
        count = max(SMALL_PER_IMAGE, LEAST_SMALL // images)
        if not (cut := [*filter(None, windows)]):
            self.small += found
        elif images == 1:  # Of a single image, every other tile may be held out.
            self.small += _described(item, sample, parts(sample, cut, SMALL_CROP, count))
        else:
            self.small += _described(item, sample, self._tiles(sample, SMALL_CROP, count))
        return found

    def _for_testing(self, item: Item, sample: Sample, images: int) -> list[Candidate]:
        data = self._data
        usual = self._size if self.run.traits.slow else max(self._size, TEST_CROP)
        size = data.test_crop or (usual if data.test_crops or not self.run.judged_on_frames else WHOLE)
        windows = some(self._tiles(sample, size), max(PER_IMAGE, 2 * (data.test_crops or 0) // images))
        return [Candidate(item, window, np.zeros(1), frozenset(sample.labels)) for window in windows]

    def _check_told_apart(self, sample: Sample) -> None:
        """A live camera that is not told which scene or gain to shoot gives one picture for all of them."""
        scene, named = sample.capture.scene, "scene" in placeholders(self.run.job.isp)
        told = named and scene, *self.run.told(sample).items()
        first_scene, first = self._live.setdefault(told, (scene, sample.name))
        if first_scene != scene:
            raise IsptuneError(
                f"{first} and {sample.name}: the ISP takes no input, so it cannot tell them apart. Have its "
                "command set the camera by {scene} or by a value such as {shot.iso}, or keep to one capture"
            )

    def _note(self, item: Item, sample: Sample) -> None:
        capture = sample.capture
        self.bits = 16 if self.bits == 16 else _lossless_bits(capture)
        self.in_files = self.in_files and (capture.path is not None or item.clean is not None)
        self.notes |= dict.fromkeys(capture.notes)
        self.kinds.add(seen_by_the_isp(self.run, sample))
        self.largest = max(self.largest, capture.image.size)
        if sample.target is not None and capture.has_pixels:
            level = float(sample.target.max() / (capture.image.max() + 1e-9))
            self._levels.append((level, used_bits([sample.target]), item))
        key, size = (item.name, item.split), capture.image.shape[:2]
        mean = float(capture.image[::3, ::3].mean()) if capture.has_pixels else 0
        self.frames[key] = Frame(
            key,
            item.scene,
            item.columns,
            size,
            mean,
            list(sample.labels),
            sample.target is not None,
            *digests(self.run, sample),
        )

    def read(self, items: list[Item], tuning: bool) -> list[Candidate]:
        """Read and check each example, keeping only a description of its regions."""
        found = []
        with progress(f"read {'tuning' if tuning else 'held-out'} images", len(items), "image") as bar:
            for item in items:
                sample = self._examples.load(item)
                _check(item, sample, self.run)
                if self.run.traits.live and not self.run.driven:
                    self._check_told_apart(sample)
                self._note(item, sample)
                whole = not tuning and self.run.judged_on_frames
                if windows := [] if whole else [region.window for region in chart_regions(sample)]:
                    found += [Candidate(item, one, np.zeros(1), frozenset(sample.labels)) for one in windows]
                else:
                    found += (self._for_tuning if tuning else self._for_testing)(item, sample, len(items))
                del sample  # The next frame needs the memory.
                bar.update()
        return found

    def check_levels(self) -> None:
        """Refuse a target that alone was saved with fewer bits. The checks find it where all were."""
        usual = np.median([level for level, _, _ in self._levels] or [0])
        for level, bits, item in () if self._data.targets.bits else self._levels:
            if bits and level < usual / FAR_DARKER_TARGET:
                raise IsptuneError(
                    f"{label(item)}: unlike the others, this target looks like {bits}-bit values in 16-bit "
                    "words; save it again, or set data.targets: {bits: 16} if it is really that dark"
                )
