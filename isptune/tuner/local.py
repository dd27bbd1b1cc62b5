"""A model of tables whose entries act locally: each on its own part of the frame, or on its own brightness.

Pixels that share a place, or a brightness, are pooled into *spots*. A few renders show where in the tables
each spot reads and how strongly it responds. Numbers in brackets are the equations of docs/methods.md.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import spsolve

from isptune.space import Vector

SPOTS, LEVELS = 4000, 128
"""About so many blocks in all the pictures, or so many brightnesses in each channel."""
PLACES = 4000
"""About so many places in a table are tried for each spot."""
FOLDS = 4
BLUR = 2.0
"""Noise is averaged out of the places over so many spots."""
STIFFNESS = 10.0 ** np.arange(-3, 6, 2)
"""The weights of a step's curvature that cross-validation chooses from, beside an entry's mean weight."""


class Spots:
    """`numbers` gives the spot of each pixel and channel. The channels of a block read at one place."""

    def __init__(self, pictures: Sequence[Vector], trust: Sequence[Vector], by_place: bool) -> None:
        side = max(round(np.sqrt(sum(p[..., 0].size for p in pictures) / SPOTS)), 1)
        numbers, folds = [], list[int]()
        self._layouts: list[tuple[int, ...]] = [] if by_place else [(LEVELS,)] * (3 * FOLDS)
        """The shape of each run of neighbouring spots."""
        for index, picture in enumerate(pictures):
            if by_place:
                rows, columns, channels = np.ogrid[: len(picture), : picture.shape[1], :3]
                height, width = rows.max() // side + 1, columns.max() // side + 1
                numbers.append((len(folds) + rows // side * width + columns // side) * 3 + channels)
                folds += [index % FOLDS] * (height * width)
                self._layouts.append((height, width))
            else:
                level = (picture.clip(0, 1) * (LEVELS - 1)).round().astype(int)
                numbers.append((index % FOLDS * 3 + np.arange(3)) * LEVELS + level)
        folds = folds or np.repeat(range(FOLDS), 3 * LEVELS).tolist()
        self._numbers, self._trust = (np.concatenate([a.ravel() for a in each]) for each in (numbers, trust))
        self._shape = len(folds), 3 if by_place else 1
        self.folds = np.array(folds) if len(pictures) > 1 else np.arange(len(folds)) % FOLDS
        self.weights = self._sums(self._trust)

    def _sums(self, values: Vector) -> Vector:
        return np.bincount(self._numbers, values, np.prod(self._shape)).reshape(self._shape).astype(float)

    def __call__(self, pictures: Sequence[Vector]) -> Vector:
        """Spots x channels: the pictures' means."""
        values = np.concatenate([picture.ravel() for picture in pictures])
        return self._sums(values * self._trust) / np.maximum(self.weights, 1e-12)

    def _blurred(self, values: Vector) -> Vector:
        runs = np.split(values, np.cumsum([np.prod(layout) for layout in self._layouts])[:-1])
        pairs = zip(runs, self._layouts, strict=True)
        return np.concatenate([gaussian_filter(run.reshape(shape), BLUR).ravel() for run, shape in pairs])

    def smoothed(self, values: Vector, weights: Vector) -> Vector:
        """Weighted means over neighbouring spots. A second pass gives back what the first took at edges."""
        total = self._blurred(weights) + 1e-30
        first = self._blurred(values * weights) / total
        return first + self._blurred((values - first) * weights) / total


def _interpolation(sides: Sequence[int], counts: Sequence[int]) -> sparse.csr_array:
    """Places x entries: a table's value at `counts` places along each of its `sides`."""
    offsets = (np.linspace(0, s - 1, n)[:, None] - np.arange(s) for s, n in zip(sides, counts, strict=True))
    return sparse.csr_array(reduce(sparse.kron, [sparse.csr_array((1 - abs(x)).clip(0)) for x in offsets]))


def _curvature(sides: Sequence[int], tables: int) -> sparse.csr_array:
    bends = [sparse.csr_array(np.diff(np.eye(side), 2, axis=0)) for side in reversed(sides)]
    return sparse.kron(sparse.eye_array(tables), reduce(sparse.kronsum, [b.T @ b for b in bends]), "csr")


class LocalModel:
    """How each spot changes with each entry of some tables of one size (17).

    `moves` is probes x tables x entries, and `changes` probes x spots x channels.
    """

    def __init__(self, spots: Spots, sides: Sequence[int], moves: Vector, changes: Vector) -> None:
        counts = [max(round(PLACES ** (1 / len(sides))), side) for side in sides]
        self._spots, between, tables = spots, _interpolation(sides, counts), moves.shape[1]
        local = np.stack([between @ move.T for move in moves], axis=1)
        inverse = np.linalg.pinv(local, rcond=1e-3)
        # Each spot reads at the place whose moves explain most of its changes.
        seen = np.einsum("psc,qsc,sc->spq", changes, changes, spots.weights).reshape(len(spots.weights), -1)
        found = np.unravel_index((seen @ (local @ inverse).reshape(len(local), -1).T).argmax(axis=1), counts)
        strength = seen[:, :: len(moves) + 1].sum(axis=1)
        smoothed = [spots.smoothed(1.0 * along, strength).round().astype(int) for along in found]
        places = np.ravel_multi_index(smoothed, counts, mode="clip")
        responses = np.einsum("stp,psc->tsc", inverse[places], changes)
        rows = between[np.repeat(places, changes.shape[2])]
        self._slopes = sparse.hstack([rows * response.reshape(-1, 1) for response in responses], "csr")
        self._curvature = _curvature(sides, tables)

    def correct(self, move: Vector, change: Vector) -> None:
        """Scale each spot's response to the change that a move really made, where that was not small."""
        expected = self._slopes @ move.ravel()
        floor = np.average(expected**2, weights=self._spots.weights.ravel()) / 10 + 1e-30
        scale = (change.ravel() * expected + floor) / (expected**2 + floor)
        self._slopes = sparse.csr_array(self._slopes * scale.clip(0.5, 2)[:, None])

    def _solver(self, changes: Vector, used: NDArray[np.bool_]) -> Callable[[float], Vector]:
        weighted = self._slopes.T * (self._spots.weights * used[:, None]).ravel()
        normal, right = weighted @ self._slopes, weighted @ changes
        unit, ridge = normal.diagonal().mean() + 1e-30, sparse.eye_array(len(right)) * STIFFNESS[0]
        return lambda stiffness: spsolve(
            (normal + unit * (stiffness * self._curvature + ridge)).tocsc(), right
        ).reshape(right.shape)

    def moves(self, changes: Vector) -> Vector:
        """Entries x n: the moves that make n x spots x channels `changes` (18).

        They are as smooth as predicts the first change best in spots that were left out, or 0 if none does.
        """
        folds, weights = self._spots.folds, self._spots.weights
        changes = changes.reshape(len(changes), -1).T
        misfits = np.zeros(len(STIFFNESS))
        for fold in np.unique(folds):
            solve, left_out = self._solver(changes[:, :1], folds != fold), weights * (folds == fold)[:, None]
            misfits += [
                left_out.ravel() @ (self._slopes @ solve(s)[:, 0] - changes[:, 0]) ** 2 for s in STIFFNESS
            ]
        pays = misfits.min() < weights.ravel() @ changes[:, 0] ** 2
        return self._solver(changes, folds >= 0)(STIFFNESS[misfits.argmin()]) * pays
