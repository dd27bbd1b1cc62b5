"""The crops that a U-Net learns from. There may be thousands, so they are read one at a time."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from isptune.capture import ItemKey, Sample, Window, cropped
from isptune.datasets.store import Store, write_store
from isptune.lazy import Lazy
from isptune.regions.cut import FRAMES, regions_for, unpacked
from isptune.regions.frames import Frames
from isptune.regions.survey import Candidate

STORE = "unet.zarr"
"""It lies within train.zarr, on which the stages that read it depend."""


def _moved(tile: Window, frame: Sample, border: int, rng: np.random.Generator) -> Window:
    """By up to half its size, and by even steps, which keep the Bayer phase."""
    corner = []
    for start, side, length in zip(tile[:2], tile[2:], frame.capture.image.shape, strict=False):
        back, forth = (min(room, side // 2) // 2 for room in (start - border, length - border - start - side))
        corner.append(start + 2 * int(rng.integers(-back, forth + 1)))
    return tile._replace(top=corner[0], left=corner[1])


def _write_random(frames: Frames, found: list[Candidate], count: int) -> None:
    """Each frame once, and the places of `count` crops in them, which may overlap."""
    rng, tiles, places = np.random.default_rng(0), dict[ItemKey, list[Window | None]](), list[object]()
    for index in sorted(np.resize(rng.permutation(len(found)), count)):
        tiles.setdefault(found[index].key, []).append(found[index].window)

    def stored() -> Iterator[Sample]:
        for number, (key, own) in enumerate(tiles.items()):
            frame = frames.load(key)
            # Beside a tile there may be one that is held out, or pixels that cannot be trusted.
            free, edge = frames.listing.held_out != "regions" and frame.mask is None, frames.run.job.isp.edge
            places.extend([number, _moved(tile, frame, edge, rng) if tile and free else tile] for tile in own)
            yield frame

    write_store(frames.path / STORE, stored(), {"places": places})


def write_unet_crops(frames: Frames, found: list[Candidate]) -> None:
    """The listed regions, or else random ones around those `found`, if the job asks for more."""
    cut, data = unpacked(frames.run), frames.run.job.data
    listed = regions_for(frames.listing, cut, False)
    if data.crops and data.crops > len(listed) and not found[0].labels:
        allowed = [one for one in found if not data.frames or one.key in frames.by_item]
        _write_random(frames, allowed, data.crops)
    elif cut != FRAMES:
        write_store(frames.path / STORE, frames.samples(listed, cut.margin))


def unet_crops(frames: Frames) -> Sequence[Sample]:
    margin = unpacked(frames.run).margin
    if margin is None and not (frames.path / STORE).exists():
        regions = regions_for(frames.listing, FRAMES, False)
        return Lazy(len(regions), lambda position: next(frames.samples([regions[position]])))
    store = Store(frames.path / STORE)
    places, frame = store.summary.get("places"), lru_cache(1)(store.__getitem__)

    def crop(position: int) -> Sample:
        number, window = store.summary["places"][position]
        sample = frame(number).region(window and Window(*window))
        return sample if margin is None else cropped(sample, margin)

    return Lazy(len(places), crop) if places else store
