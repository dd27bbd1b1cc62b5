"""How regions were chosen for runs whose findings are of version 1, or that have none.

Trials belong to their crops, and DVC deletes crops/ before it runs the stage again. So such a run's crops
have to be chosen again, exactly as they were.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from isptune.datasets.regions import COLOUR, standardised
from isptune.digest import read_note
from isptune.rig.journal import is_version_1

RARE = 0.2


def is_earlier(folder: Path) -> bool:
    notes = map(read_note, [*folder.glob("journal/*.json"), *folder.glob("renders/*.json")])
    earlier = any("state" in note and (note.get("version") == 1 or not note["state"]) for note in notes)
    return earlier or any(map(is_version_1, folder.glob("*/*.journal")))


def _middles(points: NDArray[np.float64], rows: NDArray[np.int64], count: int) -> list[int]:
    """The middles of `count` groups of equal size, found by halving where the rows differ most."""
    if count >= len(rows):
        return rows.tolist()
    own = points[rows] - points[rows].mean(0)
    if count == 1:
        return [int(rows[np.square(own).sum(1).round(6).argmin()])]
    rows = rows[np.argsort(own[:, own.var(0).round(6).argmax()].round(6), kind="stable")]
    half = count // 2
    split = len(rows) * half // count
    return _middles(points, rows[:split], half) + _middles(points, rows[split:], count - half)


def representatives(features: NDArray[np.float64], count: int) -> list[int]:
    """Rows in which each kind is as common as it is among all, and a few of the rarest colours."""
    points = standardised(features)
    chosen = _middles(points, np.arange(len(points)), count - round(RARE * count))
    colours = points[:, COLOUR]
    nearest = np.min([np.square(colours - colours[row]).sum(1) for row in chosen], axis=0)
    while len(chosen) < count and nearest.max() > 0:
        chosen.append(int(nearest.round(6).argmax()))
        nearest = np.minimum(nearest, np.square(colours - colours[chosen[-1]]).sum(1))
    return sorted(set(chosen))
