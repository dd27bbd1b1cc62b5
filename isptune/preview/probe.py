"""A fixed, small share of each render's pixels, from which the kernel and the looks are learned."""

from collections.abc import Sequence

import numpy as np

from isptune.capture import Image, Mask, Window

SIDE, TILES = 32, 64
SEAM = 3
"""Pixels beside a tile's edge, where a filter would see the next tile."""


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
        sheet = np.empty((SIDE, SIDE * len(self._tiles), 3), np.float32)
        for place, (number, window) in enumerate(self._tiles):
            tile = np.atleast_3d(images[number][window.slices])
            if tile.shape[:2] != (SIDE, SIDE):
                tile = np.pad(
                    tile, [(0, SIDE - window.height), (0, SIDE - window.width), (0, 0)], "symmetric"
                )
            sheet[:, place * SIDE : (place + 1) * SIDE] = tile
        return sheet
