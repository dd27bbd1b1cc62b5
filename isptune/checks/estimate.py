"""What a run will cost, from one call of the ISP."""

import math
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from isptune.checks.measurement import Measurement
from isptune.checks.profile import Profile
from isptune.checks.watch import EVERY
from isptune.errors import IsptuneError
from isptune.job.run import Run
from isptune.regions.frames import Frames
from isptune.renders.cache import scored_part
from isptune.renders.compression import compress, rounded
from isptune.rig.shots import calls_of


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


def _pixels(shape: Sequence[int]) -> int:
    return math.prod(shape[:2])


def _held_out(run: Run) -> list[int]:
    """The pixels of each call that a setting takes on the held-out scenes."""
    with suppress(IsptuneError):  # A worker in another clone has the tuning frames only.
        frames = Frames(run, "test")
        if run.judged_on_frames:
            return [_pixels(frame.size) for frame in frames.listing.frames]
        regions = frames.listing.regions
        return [_pixels(one.window[2:] if one.window else frames.by_item[one.item].size) for one in regions]
    return []


def estimate(run: Run, trials: int, first: Measurement, profile: Profile) -> Estimate:
    """For the checks, `trials` and the held-out scenes, or a refusal if they do not fit on the disk.

    Every call is taken to cost as much for each pixel as the `first` did, and none to be quicker.
    """
    samples, images = first.samples, list(map(scored_part, first.images[0], first.call))
    stored = [sum(map(len, compress(rounded(image))[1])) for image in images]
    bytes_a_pixel = sum(stored) / sum(_pixels(image.shape) for image in images)
    held_out, own = _held_out(run), _pixels(first.call[0].capture.image.shape)
    frames, wait, each = 1 + profile.delay.frames, profile.delay.seconds, first.seconds
    searched, checked = len(calls_of(samples)) * trials, run.rig.calls if run.rig else 0
    repeats = frames * searched // EVERY + len(profile.references) if profile.references else 0
    calls = [own] * (searched + repeats) + held_out * 2 * profile.takes(len(held_out), bool(run.job.limits))
    seconds = checked * each + sum(max(frames * each * max(1, pixels / own), wait + each) for pixels in calls)
    seconds += trials * run.job.isp.settle  # The quickest call had no new setting to wait for.
    size = trials * len(samples) * sum(stored) / len(stored) + 2 * sum(held_out) * bytes_a_pixel
    cost = Estimate(checked + frames * len(calls), seconds / (run.rig.width if run.rig else 1), round(size))
    if size > (free := shutil.disk_usage(run.folder).free):
        raise IsptuneError(
            f"the run needs {cost}, but {run.folder} has {free / 1e9:,.1f} GB free; "
            "make room, or lower `budget`, data.crops or data.test_crops"
        )
    return cost
