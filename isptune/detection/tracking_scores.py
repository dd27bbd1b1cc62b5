"""MOTA and identity switches (Bernardin and Stiefelhagen 2008) and IDF1 (Ristani and others 2016)."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from isptune.detection.boxes import Boxes, assign, overlaps
from isptune.detection.sort import Tracked

MATCH = 0.5
"""The IoU at which a box counts as an object's."""


def without_ignored(tracked: Tracked, labelled: Boxes, ignored: Boxes) -> Tracked:
    """Drop the boxes that belong to reflections, statues and the like, as MOTChallenge does."""
    overlap = overlaps(np.concatenate([labelled, ignored]), tracked.boxes)
    rows, columns = assign(overlap * (overlap >= MATCH))
    dropped = columns[rows >= len(labelled)]
    return Tracked(np.delete(tracked.boxes, dropped, axis=0), np.delete(tracked.identities, dropped))


def count_errors(frames: Iterable[tuple[Tracked, Tracked]]) -> Counter[str]:
    """Tally one sequence of (truth, tracker's output). Tallies of several sequences add up.

    The keys are `objects`, `boxes`, `matches`, `switches`, and `identified`: the matches that remain when
    each object may have only one identity.
    """
    counts: Counter[str] = Counter()
    together: Counter[tuple[int, int]] = Counter()
    latest: dict[int, int] = {}
    previous: dict[int, int] = {}
    for truth, tracked in frames:
        counts.update(objects=len(truth.boxes), boxes=len(tracked.boxes))
        overlap = overlaps(truth.boxes, tracked.boxes)
        if not overlap.size:
            continue
        rows, columns = np.nonzero(overlap >= MATCH)
        together.update(
            zip(truth.identities[rows].tolist(), tracked.identities[columns].tolist(), strict=True)
        )
        # A pair from the frame before is kept for as long as it overlaps enough.
        before = np.array([previous.get(identity, np.nan) for identity in truth.identities.tolist()])
        rows, columns = assign(
            (overlap + 1000 * (before[:, None] == tracked.identities)) * (overlap >= MATCH)
        )
        previous = dict(
            zip(truth.identities[rows].tolist(), tracked.identities[columns].tolist(), strict=True)
        )
        switches = sum(latest.get(identity, given) != given for identity, given in previous.items())
        counts.update(matches=len(previous), switches=switches)
        latest |= previous
    if together:
        table = pd.Series(together).unstack(fill_value=0).to_numpy()
        counts["identified"] = int(table[assign(table)].sum())
    return counts


def mota(counts: Counter[str]) -> float:
    errors = counts["objects"] + counts["boxes"] - 2 * counts["matches"] + counts["switches"]
    return 1 - errors / counts["objects"] if counts["objects"] else float("nan")


def idf1(counts: Counter[str]) -> float:
    total = counts["objects"] + counts["boxes"]
    return 2 * counts["identified"] / total if total else float("nan")
