"""Contact sheets: the tuning crops side by side, in pictures small enough to follow a slider."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from isptune.bayer import orient
from isptune.capture import Image, Window
from isptune.io.images import quantise
from isptune.proxies.transfer.view import Region

SIDE, GAP, GREY = 512, 2, 48
MOST_SHEETS = 24


@dataclass(frozen=True)
class Sheet:
    regions: list[Region]
    orientations: list[int]

    @cached_property
    def _places(self) -> list[Window]:
        """Upright, the tallest first, each as high as it can lie on a sheet about as wide as a screen."""
        sizes = [
            region.window[2:][:: -1 if turn > 4 else 1]
            for region, turn in zip(self.regions, self.orientations, strict=True)
        ]
        area = sum((height + GAP) * (width + GAP) for height, width in sizes)
        filled = np.zeros(max(round(math.sqrt(1.6 * area)), *(width + GAP for _, width in sizes)), int)
        places = {}
        for number, (height, width) in sorted(enumerate(sizes), key=lambda item: -item[1][0]):
            tops = sliding_window_view(filled, width + GAP).max(axis=1)
            left = int(tops.argmin())
            places[number] = Window(int(tops[left]), left, height, width)
            filled[left : left + width + GAP] = tops[left] + height + GAP
        return [places[number] for number in range(len(sizes))]

    @property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        ends = np.array([(p.top + p.height, p.left + p.width) for p in self._places]).max(axis=0)
        return int(ends[0]), int(ends[1])

    def cut(self, images: Sequence[Image]) -> list[Image]:
        """The regions, from a picture of every sample."""
        return [images[sample][window.slices] for sample, window, _ in self.regions]

    def drawn(self, parts: Sequence[Image]) -> NDArray[np.uint8]:
        """HxWx3, from a picture of each region."""
        sheet = np.full((*self.size, 3), GREY, np.uint8)
        for part, turn, place in zip(parts, self.orientations, self._places, strict=True):
            sheet[place.slices] = np.atleast_3d(orient(quantise(part, 255, 8), turn))
        return sheet


def _tiles(region: Region) -> Iterator[Region]:
    """A region in equal parts of at most SIDE squared pixels."""
    height, width = region.window[2:]
    if height * width <= SIDE**2:
        yield region
        return
    rows, columns = (np.linspace(0, n, -(-n // SIDE) + 1, dtype=int).tolist() for n in (height, width))
    for row, column in product(range(len(rows) - 1), range(len(columns) - 1)):
        top, left = rows[row], columns[column]
        yield Region(region.sample, Window(top, left, rows[row + 1] - top, columns[column + 1] - left))


def lay_out(whole: Sequence[Region], orientations: Sequence[int]) -> list[Sheet]:
    """Every sample on some sheet. Of more than MOST_SHEETS, an even spread."""
    groups: list[list[Region]] = []
    room = 0
    for tile in (tile for region in whole for tile in _tiles(region)):
        pixels = tile.window.height * tile.window.width
        if pixels > room:
            groups.append([])
            room = SIDE**2
        groups[-1].append(tile)
        room -= pixels
    kept = np.linspace(0, len(groups) - 1, min(len(groups), MOST_SHEETS), dtype=int)
    return [Sheet(groups[n], [orientations[region.sample] for region in groups[n]]) for n in kept]
