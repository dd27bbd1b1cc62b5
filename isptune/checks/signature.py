"""Telling whether two captures show the same thing, on a rig whose captures may be noisy.

A capture is reduced to a signature of a few hundred numbers, which keeps three distances to any other:
the mean squared difference of the pixels, that of 16x16 cells, and the squared difference in roughness.
Cells show a change of colour that noise hides in the pixels, and roughness shows a change of denoising.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image

Signature = NDArray[np.float64]
Distance = NDArray[np.float64]
"""Between pixels, between cells, and in roughness."""
Source = Callable[[], Signature]

BUCKETS = 128
"""A count sketch (Charikar and others 2002) of this size keeps a squared distance to about 12%."""
CELL = 16
CELLS = slice(BUCKETS, 2 * BUCKETS)
"""The cells' part of a signature."""
SIGNS = 131_071
CONTRAST = 6.0
"""Two groups of captures differ if they are this many times further apart than the captures in a group."""
ROUNDING = 1e-7
"""A distance of 70 dB, which another processor's arithmetic may cause."""
WANDER = 0.005**2
WANDER_PER_NOISE = np.array([CONTRAST, CONTRAST, 0.005])
"""A noisy rig may also wander this far with time, up to WANDER, as any lamp does."""
PLAINLY = 0.01**2
"""Further than a drift of a few frames takes a picture."""
REPEATS = 5
NO_NOISE: Distance = np.zeros(3)


@cache
def _signs() -> NDArray[np.float32]:
    """From the generator whose numbers NumPy will never change, since signatures are stored."""
    return np.random.RandomState(0).choice(np.array([-1, 1], np.float32), SIGNS)


def _sketch(arrays: Iterable[NDArray[np.float32]]) -> Signature:
    total, count = np.zeros(BUCKETS), 0
    for array in arrays:
        values = array.ravel()
        for start in range(0, len(values), SIGNS // 2):
            part = values[start : start + SIGNS // 2]
            places = np.arange(count, count + len(part))
            total += np.bincount(places % BUCKETS, part * _signs()[places % SIGNS], BUCKETS)
            count += len(part)
    return total / np.sqrt(count)


def _cells(image: Image) -> Image:
    rows, columns = (min(CELL, side) for side in image.shape[:2])
    whole = image[: len(image) // rows * rows, : image.shape[1] // columns * columns]
    return whole.reshape(-1, rows, whole.shape[1] // columns, columns, whole[0, 0].size).mean(1).mean(2)


def signature(images: Sequence[Image]) -> Signature:
    roughness = np.sqrt(
        np.mean([np.square(np.diff(image, axis=0, append=image[-1:])).mean() for image in images])
    )
    return np.round(np.concatenate([_sketch(images), _sketch(map(_cells, images)), [roughness]]), 8)


def distance(first: Signature, second: Signature) -> Distance:
    return np.add.reduceat(np.square(first - second), [0, BUCKETS, 2 * BUCKETS])


def spread(*groups: Sequence[Signature]) -> Distance:
    """The largest distance within any of the groups."""
    pairs = (pair for group in groups for pair in combinations(group, 2))
    return np.max([NO_NOISE, *(distance(*pair) for pair in pairs)], axis=0)


def apart(
    first: Sequence[Signature], second: Sequence[Signature], noise: Distance, slack: Distance | float = 0.0
) -> bool:
    """Whether every capture of one group is further from every one of the other than `noise` explains."""
    gap = np.min([distance(*pair) for pair in product(first, second)], axis=0)
    limit = CONTRAST * noise + np.minimum(WANDER_PER_NOISE * noise[0], WANDER) + ROUNDING + slack
    return bool((gap > limit).any())


def differ(
    known: Sequence[Signature], fresh: Source, noise: Distance, slack: float = 0.0, more: Source | None = None
) -> bool:
    """Whether fresh captures differ from the `known` ones, of which `more` can take others.

    One that agrees settles it. Otherwise it takes two, or several on a noisy rig, whose spread is noise too.
    """
    old, new = list(known), [fresh()]
    while apart(old, new, noise, slack):
        if len(new) >= (REPEATS if noise.any() else 2):
            return True
        new.append(fresh())
        if more and noise.any():
            old.append(more())
        noise = np.maximum(noise, spread(old, new))
    return False
