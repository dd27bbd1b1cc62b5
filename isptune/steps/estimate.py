"""What a run will cost, from one call of the ISP."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from isptune.capture import Image
from isptune.datasets.store import Store
from isptune.errors import IsptuneError
from isptune.rig.compression import compress, rounded
from isptune.rig.findings import Delay
from isptune.steps.run import Run


@dataclass(frozen=True)
class Estimate:
    calls: int
    seconds: float
    size: int
    """Bytes."""

    def __str__(self) -> str:
        seconds, size = self.seconds, self.size
        time = f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
        time = f"{seconds / 3600:.1f} h" if seconds > 5400 else time
        disk = f"{size / 1e9:,.1f} GB" if size > 1e9 else f"{max(size / 1e6, 1):.0f} MB"
        return f"about {self.calls:,} calls, {time} of the ISP's time and {disk} of disk"


def _scored_pixels(store: Store) -> int:
    shapes = (
        entry["target"]["shape"] if entry["target"] else (entry["window"] or [0] * 4)[2:]
        for entry in store.entries
    )
    return sum(shape[0] * shape[1] or store.pixels(position) for position, shape in enumerate(shapes))


def estimate(
    run: Run, store: Store, trials: int, images: Sequence[Image], call: float, delay: Delay
) -> Estimate:
    """For `trials` on a store and the held-out scenes, or a refusal if they do not fit on the disk.

    The store's first call gave `images` in `call` seconds. A frame is taken to cost as much for each pixel.
    """
    parts = [(store, trials)]
    with suppress(IsptuneError):  # A worker in another clone has the tuning crops only.
        parts.append((run.store("test"), 2))
    stored = sum(len(frame) for image in images for frame in compress(rounded(image))[1])
    each = stored / sum(image.shape[0] * image.shape[1] for image in images)
    frames = 1 + delay.frames
    calls, seconds, size = 0, 0.0, 0.0
    for part, times in parts:
        for first, *_ in part.calls:
            calls += times * frames
            larger = max(1, part.pixels(first) / store.pixels(0))
            seconds += times * max(frames * call * larger, delay.seconds + call)
        size += times * each * _scored_pixels(part)
    cost = Estimate(calls, seconds / (run.rig.width if run.rig else 1), round(size))
    if size > (free := shutil.disk_usage(run.folder).free):
        raise IsptuneError(
            f"the run needs {cost}, but {run.folder} has {free / 1e9:,.1f} GB free; "
            "make room, or lower `budget`, data.crops or data.test_crops"
        )
    return cost
