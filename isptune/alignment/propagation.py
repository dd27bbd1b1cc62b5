"""The discrete half of the flow: a pixel takes a neighbour's motion where that explains it better.

This is PatchMatch (Barnes and others 2009) with adaptive support weights (Yoon and Kweon 2006) and a
weighted-median prior. It moves motion boundaries onto edges and recovers what the pyramid lost.
"""

import numpy as np
from numba import njit

from isptune.alignment.geometry import Array
from isptune.alignment.tune import T

_STEPS = (-4, -2, 0, 2, 4)
SUPPORT = np.array(
    [(y, x) for y in _STEPS for x in _STEPS if abs(y) + abs(x) < 8] + [(-1, 0), (1, 0), (0, -1), (0, 1)]
)
DONORS = np.array(
    [
        (0, -1),
        (-1, 0),
        (0, 3),
        (3, 0),
        (-4, -4),
        (-5, 5),
        (6, -6),
        (7, 7),
        (0, -14),
        (-14, 0),
        (0, 14),
        (14, 0),
    ]
)
"""Whose motions a pixel tries, as (dy, dx) in a forward sweep."""
F = np.float32


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def sweep(
    ours: Array,
    theirs: Array,
    visible: Array,
    trust: Array,
    seeds: Array,
    flow: Array,
    direction: int,
    P: Array,
) -> None:
    """Improve `flow` in place, scanning forwards (`direction` 1) or backwards (-1).

    `ours` and `theirs` are HxWx6: three colours, two gradients and validity. `visible` weighs a pixel's
    own evidence and `trust` its vote on others. `seeds` is one more motion for each pixel to try.
    """
    height, width = trust.shape
    count = len(SUPPORT)
    rows, columns = np.empty(count, np.uint64), np.empty(count, np.uint64)
    evidence, votes = np.empty(count, F), np.empty(count, F)
    us, vs = np.empty(count, F), np.empty(count, F)
    tried = np.empty((len(DONORS) + 2, 2), F)
    for scan_y in range(height):
        y = scan_y if direction > 0 else height - 1 - scan_y
        for scan_x in range(width):
            x = scan_x if direction > 0 else width - 1 - scan_x
            if ours[y, x, 5] == 0:
                continue
            tried[0, 0], tried[0, 1] = flow[y, x, 0], flow[y, x, 1]
            found = 1
            for k in range(len(DONORS) + 1):
                if k < len(DONORS):
                    j = np.uint64(min(max(y + direction * DONORS[k, 0], 0), height - 1))
                    i = np.uint64(min(max(x + direction * DONORS[k, 1], 0), width - 1))
                    u, v = flow[j, i, 0], flow[j, i, 1]
                    apart = P[0] if k < 4 else P[1]
                else:
                    u, v, apart = seeds[y, x, 0], seeds[y, x, 1], F(1.5)
                    if trust[y, x] > 0.9:
                        continue
                for n in range(found):
                    if abs(u - tried[n, 0]) + abs(v - tried[n, 1]) < apart:
                        break
                else:
                    tried[found, 0], tried[found, 1] = u, v
                    found += 1
            if found == 1:
                continue

            for k in range(count):
                j = np.uint64(min(max(y + SUPPORT[k, 0], 0), height - 1))
                i = np.uint64(min(max(x + SUPPORT[k, 1], 0), width - 1))
                unlike = F(0)
                for c in range(3):
                    unlike += abs(ours[j, i, c] - ours[y, x, c])
                unlike *= P[2]
                weight = ours[j, i, 5] / (F(1) + unlike * unlike * (F(1) + unlike))
                rows[k], columns[k], us[k], vs[k] = j, i, flow[j, i, 0], flow[j, i, 1]
                evidence[k], votes[k] = weight * visible[j, i], weight * trust[j, i] * P[3]

            lowest = F(1e30)
            for n in range(found):
                u, v = tried[n, 0], tried[n, 1]
                cost = F(0)
                for k in range(count):
                    cost += votes[k] * min(abs(u - us[k]) + abs(v - vs[k]), P[4])
                dx, dy = int(np.floor(u)), int(np.floor(v))
                fx, fy = u - F(dx), v - F(dy)
                w11 = fx * fy
                w01, w10, w00 = fx - w11, fy - w11, F(1) - fx - fy + w11
                for k in range(count):
                    if cost >= lowest:
                        break
                    if evidence[k] < 0.05:
                        continue
                    j, i = rows[k], columns[k]
                    top, left = np.uint64(np.int64(j) + dy), np.uint64(np.int64(i) + dx)
                    if (
                        top >= np.uint64(height - 1)
                        or left >= np.uint64(width - 1)
                        or theirs[top, left, 5] == 0
                    ):
                        cost += evidence[k] * P[7]
                        continue
                    bottom, right = top + np.uint64(1), left + np.uint64(1)
                    colour = gradient = F(0)
                    for c in range(5):
                        seen = w00 * theirs[top, left, c] + w01 * theirs[top, right, c]
                        seen += w10 * theirs[bottom, left, c] + w11 * theirs[bottom, right, c]
                        if c < 3:
                            colour += abs(seen - ours[j, i, c])
                        else:
                            gradient += abs(seen - ours[j, i, c])
                    cost += evidence[k] * (min(colour * P[5], P[8]) + min(gradient * P[6], F(1)))
                if cost < lowest:
                    lowest = cost
                    flow[y, x, 0], flow[y, x, 1] = u, v
