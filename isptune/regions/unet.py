"""The crops that a U-Net learns from. There may be thousands, so they are read one at a time."""

from collections.abc import Sequence

from isptune.capture import Sample
from isptune.datasets.store import Store, write_store
from isptune.lazy import Lazy
from isptune.regions.cut import FRAMES, regions_for, unpacked
from isptune.regions.frames import Frames

STORE = "unet.zarr"
"""It lies within train.zarr, on which the stages that read it depend."""


def write_unet_crops(frames: Frames) -> None:
    if (cut := unpacked(frames.run)) != FRAMES:
        write_store(frames.path / STORE, frames.samples(regions_for(frames.listing, cut, False), cut.margin))


def unet_crops(frames: Frames) -> Sequence[Sample]:
    if unpacked(frames.run) != FRAMES:
        return Store(frames.path / STORE)
    regions = regions_for(frames.listing, FRAMES, False)
    return Lazy(len(regions), lambda position: next(frames.samples([regions[position]])))
