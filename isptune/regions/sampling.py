"""Describing crops by their content, and drawing a few that stand for all."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from isptune import bayer
from isptune.capture import Capture, Window
from isptune.regions.tiles import some

EXACT_CHOICE = 256
"""More regions than this are drawn at random, which covers a dataset as well."""
POOL = 2000
RARE = 0.1
COLOUR = [0, 2, 3]
"""Where a description has a region's mean brightness and colour."""


def describe(capture: Capture, window: Window | None) -> NDArray[np.float64]:
    """Brightness, colour, contrast, texture and noise of a region of the input.

    Targets play no part, so that a new target leaves the regions, and the stored renders, as they are.
    """
    image = capture.image[window.slices] if window else capture.image
    if not image.size or min(image.shape[:2]) < 8:
        return np.zeros(8) if window is None else np.array([*window[:2], 0, 0, 0, 0, 0, 0.0])
    if capture.raw:
        raw = replace(capture.raw, pattern=bayer.shifted(capture.raw.pattern, *(window or (0, 0))[:2]))
        even = image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2]
        planes = bayer.pack(bayer.linear(Capture(even, raw)), raw.pattern)
        image = np.sqrt(np.clip(planes[..., [0, 1, 3]] * np.array(raw.gains, np.float32), 0, None))
    red, green, blue = np.moveaxis(image, -1, 0) if image.ndim == 3 else [image] * 3
    luma = (red + 2 * green + blue) / 4
    rows, columns = len(luma) // 2, luma.shape[1] // 2
    cells = luma[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2)
    noise = np.abs(cells[:, 0, :, 0] - cells[:, 0, :, 1] - cells[:, 1, :, 0] + cells[:, 1, :, 1])
    coarse = cells.mean((1, 3))
    texture = np.abs(np.diff(coarse, axis=0)).mean() + np.abs(np.diff(coarse, axis=1)).mean()
    warm, magenta = red - blue, red + blue - 2 * green
    spreads = np.sqrt([luma.std(), warm.std() + magenta.std(), texture, noise.mean()])
    return np.array([luma.mean(), luma.max(), warm.mean(), magenta.mean(), *spreads], dtype=float)


def standardised(features: NDArray[np.float64]) -> NDArray[np.float64]:
    return (features - features.mean(0)) / (features.std(0) + 1e-9)


def _distances(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Squared, between every two rows."""
    lengths = np.square(points).sum(1)
    return np.maximum(lengths[:, None] + lengths - 2 * points @ points.T, 0)


def cover(features: NDArray[np.float64], groups: list[str], count: int) -> list[int]:
    """`count` rows such that every row has a similar one among them: greedy k-medoids.

    Rows of different `groups` count as somewhat different, which spreads the choice over the scenes.
    """
    rows = np.random.default_rng(0).permutation(len(features))
    if count >= len(rows) or count > EXACT_CHOICE:
        return sorted(rows[:count].tolist())
    rows = rows[:POOL]
    labels = np.unique(groups, return_inverse=True)[1][rows]
    distance = _distances(standardised(features)[rows])
    distance = np.round(distance + 2.0 * (labels[:, None] != labels), 6).astype(np.float32)
    nearest = np.full(len(rows), np.inf, np.float32)
    chosen: list[int] = []
    for _ in range(count):
        cost = np.minimum(nearest, distance).sum(1)
        cost[chosen] = np.inf
        chosen.append(int(cost.argmin()))
        nearest = np.minimum(nearest, distance[chosen[-1]])
    return sorted(rows[chosen].tolist())


def herd(features: NDArray[np.float64], count: int) -> list[int]:
    """`count` rows that are distributed as all are, by kernel herding (Chen, Welling and Smola 2010).

    Colour settings drift unless rare colours are seen, so a few of those come first, and the other rows make
    up for them. `cover` would give busy regions as many rows as the common smooth ones, and so ask for too
    little denoising.
    """
    rows = some(range(len(features)), max(POOL, count))
    if count >= len(rows):
        return rows
    points = standardised(features)[rows]
    likeness = np.exp(-_distances(points) / (2 * points.shape[1])).round(6)
    usual, colours = likeness.mean(1), points[:, COLOUR]
    chosen: list[int] = []
    nearest = np.square(colours).sum(1)
    while len(chosen) < int(RARE * count) and nearest.max() > 0:
        chosen.append(int(nearest.round(6).argmax()))
        nearest = np.minimum(nearest, np.square(colours - colours[chosen[-1]]).sum(1))
    rare = len(chosen)
    for turn in range(2 * (count - rare)):  # Each row is chosen again once the others are known.
        if turn >= count - rare:
            del chosen[rare]
        lacking = (len(chosen) + 1) * usual - likeness[chosen].sum(0)
        lacking[chosen] = -np.inf
        chosen.append(int(lacking.round(4).argmax()))
    return [rows[row] for row in sorted(chosen)]
