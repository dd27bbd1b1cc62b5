"""A fixed, small share of each render's pixels, from which effects and looks are learned."""

from collections.abc import Sequence

import numpy as np

from isptune.capture import Image, Mask, Window
from isptune.proxies.transfer.features import Planes, as_rgb
from isptune.proxies.transfer.scenes import Scene

SIDE, TILES = 32, 48
SEAM = 3
"""Pixels beside a tile's edge, where a filter would see the next tile."""


def _square(planes: Planes) -> Planes:
    return np.pad(planes, [(0, 0), *((0, SIDE - side) for side in planes.shape[1:])], "symmetric")


class Probe:
    """Square tiles from all over the pictures, laid side by side as one RGB picture."""

    def __init__(self, images: Sequence[Image]) -> None:
        """Blank parts of `images`, such as those of a chart that a journal leaves out, are passed over."""
        every = [
            (number, Window(top, left, min(SIDE, len(image)), min(SIDE, image.shape[1])))
            for number, image in enumerate(images)
            for top in range(0, max(len(image) - SIDE, 0) + 1, SIDE)
            for left in range(0, max(image.shape[1] - SIDE, 0) + 1, SIDE)
        ]
        drawn = [every[n] for n in np.random.default_rng(0).permutation(len(every))[: 50 * TILES]]
        self._tiles = sorted(drawn, key=lambda tile: not images[tile[0]][tile[1].slices].any())[:TILES]
        self.inside: Mask = np.hstack([self._inside(window) for _, window in self._tiles])

    @staticmethod
    def _inside(window: Window) -> Mask:
        inside = np.zeros((SIDE, SIDE), bool)
        top, left = (min(SEAM, (side - 1) // 2) for side in window[2:])
        inside[top : window.height - top, left : window.width - left] = True
        return inside

    def __call__(self, images: Sequence[Image]) -> Image:
        tiles = [as_rgb(images[number][window.slices]) for number, window in self._tiles]
        return np.hstack([tile if tile.size == 3 * SIDE**2 else _square(tile.T).T for tile in tiles])

    def features(self, scenes: Sequence[Scene]) -> Planes:
        return np.dstack([_square(scenes[number].features(window)) for number, window in self._tiles])
