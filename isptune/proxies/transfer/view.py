"""Parts of some scenes, ready to be shown under any change of setting."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import product
from threading import Lock
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image, Window, shrunk
from isptune.proxies.transfer.features import Planes, as_rgb, color_features
from isptune.proxies.transfer.scenes import Scene

Mixing = Callable[[int], NDArray[np.float32]]
"""From a count F of features to 3xF: how R, G and B change with each of the first F."""
TILE, STRIP = 128, 8
"""A tile's features lie in strips of so many rows, each of which fits the processor's cache."""


class Region(NamedTuple):
    sample: int
    window: Window
    size: tuple[int, int] | None = None
    """A smaller height and width to show it at. Only tone and colour change there."""

    @property
    def shown(self) -> Window:
        """Its place among the tiles. A shrunk one has tiles of its own."""
        return Window(0, 0, *self.size) if self.size else self.window


class Tile(NamedTuple):
    source: int | Region
    """A scene's number, or a shrunk region."""
    place: Window


def changed(picture: Image, features: Planes, mixing: Mixing) -> Image:
    """HxW or HxWx3, and not clipped."""
    weights = mixing(len(features))
    change = weights @ features[: weights.shape[1]].reshape(weights.shape[1], -1)
    change = np.moveaxis(change.reshape(3, *picture.shape[:2]), 0, 2)
    return np.asarray(picture + (change if picture.ndim == 3 else change.mean(axis=2)))


class View:
    """Holds the features of the tiles that it showed last, so that a pan needs only those of new ones."""

    room = 1_800_000
    """In pixels, whose features take 750 MB. Those of any more are worked out again for each picture."""

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self._scenes, self._turn = scenes, Lock()
        self.whole = [Region(number, scene.whole) for number, scene in enumerate(scenes)]
        self._held: dict[Tile, Planes | None] = {}
        self.unchanged = lru_cache(2)(lambda r: shrunk(scenes[r.sample].picture[r.window.slices], r.size))
        """A region of its scene's own picture."""

    def _tiles(self, region: Region) -> list[Tile]:
        top, left, height, width = region.shown
        rows, columns = region.size or self._scenes[region.sample].whole[2:]
        starts = (range(at - at % TILE, at + side, TILE) for at, side in ((top, height), (left, width)))
        places = (Window(y, x, min(TILE, rows - y), min(TILE, columns - x)) for y, x in product(*starts))
        return [Tile(region if region.size else region.sample, place) for place in places]

    def _strips(self, tile: Tile) -> Planes:
        """Strips x 1 x F x pixels."""
        if (strips := self._held.get(tile)) is not None:
            return strips
        if isinstance(tile.source, Region):
            planes = color_features(as_rgb(self.unchanged(tile.source)[tile.place.slices]))
        else:
            planes = self._scenes[tile.source].features(tile.place)
        if lacking := -tile.place.height % STRIP:
            planes = np.pad(planes, [(0, 0), (0, lacking), (0, 0)])
        strips = planes.reshape(len(planes), -1, STRIP, tile.place.width).swapaxes(0, 1)
        strips = np.ascontiguousarray(strips).reshape(len(strips), 1, len(planes), -1)
        if tile in self._held:
            self._held[tile] = strips
        return strips

    def _change(self, tile: Tile, part: Window, mixing: Mixing) -> Image:
        """HxWx3, in a part of a tile."""
        first, end = part.top // STRIP, -(-(part.top + part.height) // STRIP)
        strips = self._strips(tile)[first:end]
        weights = mixing(strips.shape[2])
        # Three products with a vector are quicker than one with a matrix, for which BLAS copies each strip.
        change = weights[:, None] @ strips[:, :, : weights.shape[1]]
        planes = change.swapaxes(0, 1).reshape(3, -1, tile.place.width)
        return np.asarray(cv2.merge([*planes])[part._replace(top=part.top % STRIP).slices])

    def _picture(self, region: Region, tiles: list[Tile], mixing: Mixing) -> Image:
        before, (top, left, height, width) = self.unchanged(region), region.shown
        picture, limits = np.empty(before.shape, np.float32), (min(before.min(), 0), max(before.max(), 1))

        def draw(tile: Tile) -> None:
            y, x = max(top, tile.place.top), max(left, tile.place.left)
            size = min(top + height, tile.place.top + TILE) - y, min(left + width, tile.place.left + TILE) - x
            change = self._change(tile, Window(y % TILE, x % TILE, *size), mixing)
            own = Window(y - top, x - left, *size).slices
            np.clip(
                before[own] + (change if before.ndim == 3 else change.mean(axis=2)), *limits, picture[own]
            )

        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list((threads.map if len(tiles) > 1 else map)(draw, tiles))
        return picture

    def clear(self) -> None:
        self._held = {}

    def pictures(self, mixing: Mixing, regions: Sequence[Region] | None = None) -> list[Image]:
        """One for each region, or for each scene whole."""
        regions = self.whole if regions is None else regions
        each = [self._tiles(region) for region in regions]
        tiles = [tile for own in each for tile in own]
        fits = np.cumsum([tile.place.height * tile.place.width for tile in tiles]) <= self.room
        with self._turn:
            self._held = {tile: self._held.get(tile) for tile in tiles[: fits.sum()]}
            return [self._picture(region, own, mixing) for region, own in zip(regions, each, strict=True)]
