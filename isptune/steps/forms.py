"""The forms in which the tuning regions are stored, and the order in which the checks try them."""

from collections.abc import Iterator
from itertools import cycle

from isptune.isps.build import shipped
from isptune.isps.options import IspOptions
from isptune.rig.locality import Locality, shared_regions
from isptune.rig.probe import Probe
from isptune.steps.run import FRAMES, Run

SMALL_FRAMES, IN_PLACE = f"small-{FRAMES}", "in-place"
WIDE_MARGIN = 48
PIXELWISE = {"mse", "psnr", "l1", "ssim", "delta_e"}
"""Metrics that mean the same on a small crop as on a large one."""


def proved_on_frames(isp: IspOptions) -> bool:
    """Whether held-out frames are rendered whole though tuning may not be: a crop may render otherwise."""
    return isp.whole_frames is None and not shipped(isp) and not isp.takes_whole_frames


def _frames_store(run: Run) -> str:
    """The large regions, with as much around them as the ISP will get on the held-out scenes."""
    return FRAMES if run.has_store(FRAMES) else ""


def needs_comparing(run: Run, name: str) -> bool:
    """Whether the ISP may render a store's regions otherwise than the held-out ones."""
    return name not in (SMALL_FRAMES, _frames_store(run)) and not shipped(run.job.isp)


def stores_to_try(run: Run) -> list[str]:
    """The cheapest first. The last one is taken on trust."""
    job = run.job
    pixelwise = {*job.objective, *job.limits, *(job.tradeoff.between if job.tradeoff else ())} <= PIXELWISE
    checkable = shipped(job.isp) or run.has_store(FRAMES)
    size = "small" if checkable and pixelwise and run.has_store("small") else "large"
    packed = [name for name in (size, f"{size}-wide", f"{size}-{IN_PLACE}") if run.has_store(name)]
    if packed and shipped(job.isp):
        return packed[:1]
    last = SMALL_FRAMES if pixelwise and run.has_store(SMALL_FRAMES) else _frames_store(run)
    return list(dict.fromkeys([*(packed or [""] * run.has_store(FRAMES)), last])) if job.budget else [""]


def localities(run: Run, probe: Probe, name: str, first: int = 0) -> Iterator[Locality]:
    """Comparisons of a store's crops with one frame after another, from the `first`, if it needs any."""
    if needs_comparing(run, name):
        crops, frames = run.tuning_store(name), run.tuning_store(_frames_store(run))
        groups = shared_regions(crops, frames, WIDE_MARGIN * name.endswith("wide"))
        first = min(first, len(groups) - 1)
        for frame, positions in cycle(groups[first:] + groups[:first]):
            yield Locality(probe, crops, frames, frame, positions)
