"""SORT (Bewley, Ge, Ott, Ramos and Upcroft 2016): a Kalman filter for each object, matched by overlap."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from isptune.config.detection import TrackerOptions
from isptune.detection.boxes import Boxes, Indices, as_boxes, assign, overlaps

# The state is the centre, the logarithms of the width and height, and the rates of those four.
MOTION = np.eye(8) + np.eye(8, k=4)
MEASURED = 0.05
"""A detection's error, as a share of the box's size."""
DRIFT = np.repeat([0.02, 0.01], 4)
"""What a frame adds to the state's error, in the same unit."""


class Tracked(NamedTuple):
    """The objects of one frame."""

    boxes: Boxes
    identities: Indices


def _observed(box: Boxes) -> Boxes:
    return np.concatenate([box[:2] + box[2:] / 2, np.log(np.maximum(box[2:], 1e-3))])


class _Track:
    def __init__(self, box: Boxes, identity: int) -> None:
        self.identity, self.hits, self.missed = identity, 1, 0
        self.state = np.concatenate([_observed(box), np.zeros(4)])
        self.covariance = np.diag((self._units() * np.repeat([MEASURED, 0.2], 4)) ** 2)

    def _units(self) -> Boxes:
        return np.tile([*np.exp(self.state[2:4]), 1, 1], 2)

    @property
    def box(self) -> Boxes:
        size = np.exp(self.state[2:4])
        return np.concatenate([self.state[:2] - size / 2, size])

    def predict(self) -> None:
        self.state = MOTION @ self.state
        self.covariance = MOTION @ self.covariance @ MOTION.T + np.diag((self._units() * DRIFT) ** 2)
        self.missed += 1

    def update(self, box: Boxes) -> None:
        innovation = self.covariance[:4, :4] + np.diag((self._units()[:4] * MEASURED) ** 2)
        gain = np.linalg.solve(innovation, self.covariance[:4]).T
        self.state += gain @ (_observed(box) - self.state[:4])
        self.covariance -= gain @ self.covariance[:4]
        self.hits, self.missed = self.hits + 1, 0


def sort(frames: Iterable[Boxes], options: TrackerOptions) -> Iterator[Tracked]:
    """Give the boxes of successive frames their identities."""
    tracks: list[_Track] = []
    identities = count()
    for number, boxes in enumerate(frames, 1):
        for track in tracks:
            track.predict()
        overlap = overlaps(as_boxes([track.box for track in tracks]), boxes)
        rows, columns = assign(overlap * (overlap >= options.overlap))
        for row, column in zip(rows, columns, strict=True):
            tracks[row].update(boxes[column])
        tracks += [_Track(box, next(identities)) for box in np.delete(boxes, columns, axis=0)]
        tracks = [track for track in tracks if track.missed <= options.max_age]
        # At the start of a sequence nothing can have been seen `min_hits` times yet.
        shown = [
            track for track in tracks if not track.missed and track.hits >= min(options.min_hits, number)
        ]
        yield Tracked(as_boxes([t.box for t in shown]), np.array([t.identity for t in shown], dtype=np.intp))
