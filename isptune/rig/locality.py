"""Measuring whether crops render as they do in their frames."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from isptune.capture import Image, Sample, Window
from isptune.config.parameter import Params
from isptune.datasets.store import Entry, Store
from isptune.rig.probe import Probe, scored_signature
from isptune.rig.signature import Distance, Signature, differ

TOLERANCE = 4e-6
"""A mean squared difference of 54 dB, which is about what rounding to 8 bits does twice over."""
SHARE_OF_LOSS = 0.02
"""At a result, a difference may also be this share of its squared error: under 0.1 dB."""


def _clearance(entry: Entry) -> float:
    """How far a region lies from the nearest edge of its frame."""
    if not (entry["origin"] and entry["frame"]):
        return 0
    corner, size = np.reshape(entry["origin"], (2, 2))
    return float(min(*corner, *(entry["frame"][2:] - corner - size)))


def shared_regions(crops: Store, frames: Store, margin: int) -> list[tuple[int, list[int]]]:
    """For each sample of `frames` that opens a call, the samples of one call of `crops` that it also shows.

    Those of the first call come first, and among them the frames that automatic exposure would treat most
    unlike that call. A crop whose `margin` was partly mirrored is left out where there are others, since the
    ISP may fill the space beyond a frame's edge in its own way.
    """
    by_item = defaultdict(list)
    for call in frames.calls:
        by_item[tuple(frames.entries[call[0]]["item"])].append(call[0])
    groups = defaultdict(list)
    for position, entry in enumerate(crops.entries):
        for other in by_item[tuple(entry["item"])]:
            if frames.entries[other]["frame"] is None or frames.entries[other]["origin"] == entry["origin"]:
                groups[entry["capture"], other].append(position)
    inner = {
        key: kept
        for key, positions in groups.items()
        if (kept := [p for p in positions if _clearance(crops.entries[p]) >= margin])
    }
    shared = inner or groups

    def rank(key: tuple[int, int]) -> tuple[int, bool, float]:
        return key[0], len(shared[key]) == 1, -abs(crops.mean(shared[key][0]) - frames.mean(key[1]))

    return [(other, shared[call, other]) for call, other in sorted(shared, key=rank)]


class Locality:
    """Compares some crops, rendered in their usual call, with the same regions of one frame."""

    def __init__(self, probe: Probe, crops: Store, frames: Store, frame: int, positions: list[int]) -> None:
        self._probe = probe
        self.call = crops.calls[crops.entries[positions[0]]["capture"]]
        self._together = [crops[position] for position in self.call]
        self._compared = [self.call.index(position) for position in positions]
        whole = frames[frame]

        def window(position: int) -> Window | None:
            origin = crops.entries[position]["origin"]
            return whole.window if frames.entries[frame]["frame"] else origin and Window(*origin)

        self._in_frame = [
            replace(self._together[i], capture=whole.capture, window=window(self.call[i]))
            for i in self._compared
        ]

    def _signature(self, images: Sequence[Image]) -> Signature:
        return scored_signature([images[i] for i in self._compared], self._in_frame)

    def _squared_error(self, images: Sequence[Image]) -> float:
        pairs: list[tuple[Image, Sample]] = [(images[i], self._together[i]) for i in self._compared]
        errors = [
            np.square(image - sample.target)[... if sample.mask is None else sample.mask].mean()
            for image, sample in pairs
            if sample.target is not None and not sample.labels
        ]
        return float(np.mean(errors or [0]))

    def holds(
        self, params: Params, noise: Distance, images: Sequence[Image] = (), result: bool = False
    ) -> bool:
        """`images` are the crops' call at `params`, if they are at hand."""
        render: Callable[[], list[Image]] = partial(self._probe.images, params, self._together)
        images = images or render()
        slack = max(TOLERANCE, result * SHARE_OF_LOSS * self._squared_error(images))
        frame = partial(self._probe.signature, params, self._in_frame)
        return not differ([self._signature(images)], frame, noise, slack, lambda: self._signature(render()))
