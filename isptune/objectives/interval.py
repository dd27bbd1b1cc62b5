"""How sure a gain on held-out pictures is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

ENOUGH_SCENES = 3


def paired_gain(
    mean: float, changes: NDArray[Any], scenes: Sequence[str], names: Sequence[str]
) -> dict[str, Any]:
    """A metric's `mean` change with its 95% interval: Student's t on the `changes` of the samples.

    Crops of one scene are not independent, so changes are pooled by scene, or with too few by image.
    """
    over, groups = ("scenes", scenes) if len(set(scenes)) >= ENOUGH_SCENES else ("images", names)
    result = {"mean": mean, "low": None, "high": None, "over": over, "count": len(set(groups))}
    known = np.isfinite(changes)
    labels = np.unique(np.array(groups)[known], return_inverse=True)[1]
    count = len(set(labels))
    if count > 1 and np.isclose(changes[known].mean(), mean):  # Not so for a score of the whole set.
        sums = np.bincount(labels, changes[known] - mean)
        half = stdtrit(count - 1, 0.975) * np.sqrt(count / (count - 1) * np.square(sums).sum()) / known.sum()
        result |= {"low": float(mean - half), "high": float(mean + half)}
    return result
