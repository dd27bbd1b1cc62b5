"""The discrete half of the flow: a pixel takes a neighbour's motion where that explains it better.

This is PatchMatch (Barnes and others 2009) with adaptive support weights (Yoon and Kweon 2006) and a
weighted-median prior. It moves motion boundaries onto edges and recovers what the pyramid lost.
"""

import numpy as np

from isptune.alignment.geometry import Array
from isptune.isps.raw.planes import kernel

F = np.float32
U = np.uint64
"""Unsigned indices spare the compiled code a test for negative ones."""
_LATTICE = [(y, x) for y in range(-4, 5, 2) for x in range(-4, 5, 2) if abs(y) + abs(x) < 8]
SUPPORT = np.array(sorted([*_LATTICE, (-1, 0), (1, 0), (0, -1), (0, 1)], key=lambda at: np.hypot(*at)))
"""The (dy, dx) of the pixels that a motion is judged on, the nearest first."""
_NEAR = [(0, -1), (-1, 0), (0, 3), (3, 0)]
_FAR = [(-4, -4), (-5, 5), (6, -6), (7, 7), (0, -14), (-14, 0), (0, 14), (14, 0)]
DONORS, NEAR = np.array(_NEAR + _FAR), len(_NEAR)
"""Whose motions a pixel tries, in a forward sweep. The far ones and the seed are asked only in doubt."""
COUNT, TRIES = len(SUPPORT), len(DONORS)
SURE = F(0.9)
NEAR_STEP, FAR_STEP = F(0.4), F(1)
"""A motion closer than this to one that was tried is left to the variational refinement."""
EDGE = F(1.4)
"""How quickly a pixel's say falls off with its difference in colour."""
VOTE = F(0.14)
"""The cost of a pixel's disagreement with a trusted neighbour, against that of a mismatch."""
OUTSIDE = F(1.1)
"""The cost of leaving the frame. Were it below a poor match's, whole areas would flee there."""


@kernel
def _mismatch(ours: Array, theirs: Array, here: U, there: U, width: U, fx: F, fy: F) -> F:
    """The truncated difference between a pixel and a point (fx, fy) past another. Both arrays are flat."""
    below, one = there + width, U(1)
    color = gradient = F(0)
    for c in range(5):
        top = theirs[there, c] + fx * (theirs[there + one, c] - theirs[there, c])
        bottom = theirs[below, c] + fx * (theirs[below + one, c] - theirs[below, c])
        error = abs(top + fy * (bottom - top) - ours[here, c])
        if c < 3:
            color += error
        else:
            gradient += error
    return min(color, F(0.7)) + min(gradient, F(1))


@kernel
def sweep(
    first: Array, second: Array, visible: Array, trust: Array, seeds: Array, flow: Array, direction: int
) -> None:
    """Improve `flow` in place, scanning forwards (`direction` 1) or backwards (-1).

    `first` and `second` are HxWx6: three colours, two gradients and validity. `visible` weighs a pixel's
    own evidence and `trust` its vote on others. `seeds` is one more motion for each pixel to try.
    """
    height, width = trust.shape
    ours, theirs, motions = first.reshape(-1, 6), second.reshape(-1, 6), flow.reshape(-1, 2)
    pixels, rows, columns = np.empty(COUNT, U), np.empty(COUNT, np.int64), np.empty(COUNT, np.int64)
    evidence, votes, us, vs = np.empty(COUNT, F), np.empty(COUNT, F), np.empty(COUNT, F), np.empty(COUNT, F)
    costs, tried = np.empty((TRIES + 2, COUNT), F), np.empty((TRIES + 2, 2), F)
    for scan in range(height * width):
        here = U(scan if direction > 0 else height * width - 1 - scan)
        if ours[here, 5] == 0:
            continue
        y = np.int64(np.uint32(here) // np.uint32(width))
        x = np.int64(here) - y * width
        tried[0, 0], tried[0, 1], found = motions[here, 0], motions[here, 1], 1
        for k in range(TRIES + 1):
            if k == NEAR and found == 1 and trust[y, x] > SURE:
                break
            if k < TRIES:
                j = U(min(max(y + direction * DONORS[k, 0], 0), height - 1))
                i = U(min(max(x + direction * DONORS[k, 1], 0), width - 1))
                u, v = flow[j, i, 0], flow[j, i, 1]
            else:
                u, v = seeds[y, x, 0], seeds[y, x, 1]
            for n in range(found):
                if abs(u - tried[n, 0]) + abs(v - tried[n, 1]) < (NEAR_STEP if k < NEAR else FAR_STEP):
                    break
            else:
                tried[found, 0], tried[found, 1] = u, v
                found += 1
        if found == 1:
            continue

        total = F(0)
        for k in range(COUNT):
            j, i = min(max(y + SUPPORT[k, 0], 0), height - 1), min(max(x + SUPPORT[k, 1], 0), width - 1)
            at = U(j * width + i)
            unlike = abs(ours[at, 0] - ours[here, 0]) + abs(ours[at, 1] - ours[here, 1])
            unlike = (unlike + abs(ours[at, 2] - ours[here, 2])) * EDGE
            weight = ours[at, 5] / (F(1) + unlike * unlike * (F(1) + unlike))
            pixels[k], rows[k], columns[k], us[k], vs[k] = at, j, i, motions[at, 0], motions[at, 1]
            evidence[k], votes[k] = weight * visible[U(j), U(i)], weight * trust[U(j), U(i)] * VOTE
            total += evidence[k]

        best = 0
        for n in range(found):
            u, v = tried[n, 0], tried[n, 1]
            cost, remaining = F(0), total
            for k in range(COUNT):
                cost += votes[k] * min(abs(u - us[k]) + abs(v - vs[k]), F(2))
            dx, dy = int(np.floor(u)), int(np.floor(v))
            fx, fy = u - F(dx), v - F(dy)
            for k in range(COUNT):
                if evidence[k] > F(0.05):
                    top, left = U(rows[k] + dy), U(columns[k] + dx)
                    there = top * U(width) + left
                    if top < U(height - 1) and left < U(width - 1) and theirs[there, 5] > 0:
                        cost += evidence[k] * _mismatch(ours, theirs, pixels[k], there, U(width), fx, fy)
                    else:
                        cost += evidence[k] * OUTSIDE
                costs[n, k] = cost
                remaining -= evidence[k]
                # Give up on a motion that the rest of the support is unlikely to save.
                if n and cost > costs[best, k] + F(0.35) * remaining:
                    break
            else:
                best = n
        motions[here, 0], motions[here, 1] = tried[best, 0], tried[best, 1]
