"""Parts of some scenes, ready to be shown under any change of setting."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image, Window, shrunk
from isptune.proxies.transfer.features import Planes, as_rgb, color_features
from isptune.proxies.transfer.scenes import Scene

Mixing = Callable[[int], NDArray[np.float32]]
"""From a count F of features to 3xF: how R, G and B change with each of the first F."""
TILE = 256
HELD_BYTES = 700_000_000
"""Features beyond these, some 1.5 megapixels, are worked out again for each picture."""


class Region(NamedTuple):
    sample: int
    window: Window
    size: tuple[int, int] | None = None
    """A smaller height and width to show it at. Only tone and colour change there."""


def changed(picture: Image, features: Planes, mixing: Mixing) -> Image:
    """HxW or HxWx3, and not clipped."""
    weights = mixing(len(features))
    change = weights @ features[: weights.shape[1]].reshape(weights.shape[1], -1)
    change = np.moveaxis(change.reshape(3, *picture.shape[:2]), 0, 2)
    return np.asarray(picture + (change if picture.ndim == 3 else change.mean(axis=2)))


class View:
    def __init__(self, scenes: Sequence[Scene], regions: Sequence[Region], room: int = HELD_BYTES) -> None:
        self._scenes, self.regions = scenes, list(regions)
        self._pictures = [shrunk(scenes[n].picture[window.slices], size) for n, window, size in regions]
        self._limits = [(min(one.min(), 0), max(one.max(), 1)) for one in self._pictures]
        self._held: dict[tuple[int, Window], Planes] = {}
        self._room = room

    def _features(self, number: int, tile: Window) -> Planes:
        if (planes := self._held.get((number, tile))) is not None:
            return planes
        (sample, window, _), picture = self.regions[number], self._pictures[number]
        if picture.shape[:2] == window[2:]:
            place = tile._replace(top=window.top + tile.top, left=window.left + tile.left)
            planes = np.ascontiguousarray(self._scenes[sample].features(place))
        else:
            planes = color_features(as_rgb(picture[tile.slices]))
        if planes.nbytes <= self._room:
            self._held[number, tile], self._room = planes, self._room - planes.nbytes
        return planes

    def pictures(self, mixing: Mixing) -> list[Image]:
        """One for each region."""
        pictures = [picture.astype(np.float32) for picture in self._pictures]
        for number, picture in enumerate(pictures):
            for top, left in product(*(range(0, side, TILE) for side in picture.shape[:2])):
                part = picture[top : top + TILE, left : left + TILE]
                features = self._features(number, Window(top, left, *part.shape[:2]))
                np.clip(changed(part, features, mixing), *self._limits[number], out=part)
        return pictures
