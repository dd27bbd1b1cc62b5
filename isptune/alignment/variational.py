"""The continuous half of the flow: robust colour and gradient constancy with edge-aware total variation.

After Brox and others 2004, with the normalised constraints of Zimmer and others 2011.
"""

import cv2
import numpy as np
from numba import njit

from isptune.alignment.geometry import Array, grid, sample
from isptune.alignment.tune import T

F = np.float32
DERIVATIVE = np.array([[1, -8, 0, 8, -1]], F) / 12


def gradients(image: Array) -> tuple[Array, Array]:
    return (
        cv2.filter2D(image, -1, DERIVATIVE, borderType=cv2.BORDER_REPLICATE),
        cv2.filter2D(image, -1, DERIVATIVE.T, borderType=cv2.BORDER_REPLICATE),
    )


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _equations(ours: Array, theirs: Array, weight: Array, P: Array) -> Array:
    """5xHxW: the data term's (uu, uv, vv, u, v) coefficients for a step in flow, from 3xHxW colours."""
    _, height, width = ours.shape
    terms = np.zeros((5, height, width), F)
    colour_floor, gradient_floor, colour_weight, tolerance, chroma = P[0], P[1], P[2], P[3], P[4]
    for c in range(3):
        mean, change = (ours[c] + theirs[c]) * F(0.5), theirs[c] - ours[c]
        share = F(1) if c == 0 else chroma
        for y in range(1, height - 1):
            above, row, below = mean[y - 1], mean[y], mean[y + 1]
            for x in range(width - 2):
                ix, iy = (row[x + 2] - row[x]) * F(0.5), (below[x + 1] - above[x + 1]) * F(0.5)
                ixx = row[x + 2] + row[x] - F(2) * row[x + 1]
                iyy = below[x + 1] + above[x + 1] - F(2) * row[x + 1]
                ixy = (below[x + 2] - below[x] - above[x + 2] + above[x]) * F(0.25)
                it = change[y, x + 1]
                ixt = (change[y, x + 2] - change[y, x]) * F(0.5)
                iyt = (change[y + 1, x + 1] - change[y - 1, x + 1]) * F(0.5)
                norm = ix * ix + iy * iy + colour_floor
                a = colour_weight / np.sqrt(norm * (it * it + tolerance * norm))
                norm = ixx * ixx + iyy * iyy + F(2) * ixy * ixy + gradient_floor
                b = F(1) / np.sqrt(norm * (ixt * ixt + iyt * iyt + tolerance * norm))
                a *= share * weight[y, x + 1]
                b *= share * weight[y, x + 1]
                terms[0, y, x + 1] += a * ix * ix + b * (ixx * ixx + ixy * ixy)
                terms[1, y, x + 1] += a * ix * iy + b * ixy * (ixx + iyy)
                terms[2, y, x + 1] += a * iy * iy + b * (iyy * iyy + ixy * ixy)
                terms[3, y, x + 1] -= a * ix * it + b * (ixx * ixt + ixy * iyt)
                terms[4, y, x + 1] -= a * iy * it + b * (ixy * ixt + iyy * iyt)
    return terms


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _solve(terms: Array, stiffness: Array, flow: Array, rounds: int, P: Array) -> None:
    """Move `flow` in place by red-black over-relaxation. `stiffness` is 2xHxW: to the right and down."""
    height, width, _ = flow.shape
    links = np.zeros((height + 2, width + 2, 2), F)
    system = np.empty((height, width, 5), F)
    field = np.zeros((height + 2, width + 2, 2), F)
    for y in range(height):
        for x in range(width):
            u, v = flow[y, x, 0], flow[y, x, 1]
            field[y + 1, x + 1, 0], field[y + 1, x + 1, 1] = u, v
            if x + 1 < width:
                du, dv = flow[y, x + 1, 0] - u, flow[y, x + 1, 1] - v
                jump = np.sqrt(du * du + dv * dv + P[5])
                links[y + 1, x + 1, 0] = stiffness[0, y, x] / (jump * (F(1) + jump * P[6]))
            if y + 1 < height:
                du, dv = flow[y + 1, x, 0] - u, flow[y + 1, x, 1] - v
                jump = np.sqrt(du * du + dv * dv + P[5])
                links[y + 1, x + 1, 1] = stiffness[1, y, x] / (jump * (F(1) + jump * P[6]))
            total = links[y + 1, x + 1, 0] + links[y + 1, x + 1, 1] + links[y + 1, x, 0] + links[y, x + 1, 1]
            uu, uv, vv = terms[0, y, x] + F(0.01), terms[1, y, x], terms[2, y, x] + F(0.01)
            system[y, x, 3] = terms[3, y, x] + uu * u + uv * v
            system[y, x, 4] = terms[4, y, x] + uv * u + vv * v
            uu, vv = uu + total, vv + total
            inverse = F(1) / (uu * vv - uv * uv)
            system[y, x, 0], system[y, x, 1], system[y, x, 2] = vv * inverse, -uv * inverse, uu * inverse
    one, two = np.uint64(1), np.uint64(2)
    for turn in range(2 * rounds):
        for y in range(height):
            for column in range((y + turn) & 1, width, 2):
                x = np.uint64(column)
                right, down = links[y + 1, x + one, 0], links[y + 1, x + one, 1]
                left, up = links[y + 1, x, 0], links[y, x + one, 1]
                u = system[y, x, 3] + left * field[y + 1, x, 0] + right * field[y + 1, x + two, 0]
                u += up * field[y, x + one, 0] + down * field[y + 2, x + one, 0]
                v = system[y, x, 4] + left * field[y + 1, x, 1] + right * field[y + 1, x + two, 1]
                v += up * field[y, x + one, 1] + down * field[y + 2, x + one, 1]
                u, v = system[y, x, 0] * u + system[y, x, 1] * v, system[y, x, 1] * u + system[y, x, 2] * v
                field[y + 1, x + one, 0] += P[7] * (u - field[y + 1, x + one, 0])
                field[y + 1, x + one, 1] += P[7] * (v - field[y + 1, x + one, 1])
    for y in range(height):
        for x in range(width):
            flow[y, x, 0], flow[y, x, 1] = field[y + 1, x + 1, 0], field[y + 1, x + 1, 1]


def _stiffness(colours: Array, noise: float) -> Array:
    """2xHxW: how firmly a pixel's motion is tied to its right and lower neighbours'."""
    links = np.zeros((2, *colours.shape[:2]), F)
    total = np.ones((1, 3), F)
    links[0, :, :-1] = cv2.transform(cv2.absdiff(colours[:, 1:], colours[:, :-1]), total)
    links[1, :-1] = cv2.transform(cv2.absdiff(colours[1:], colours[:-1]), total)
    return F(T.alpha) * (F(T.floor) + np.exp(links * F(-1 / (T.edge + T.edgen * noise))))


def refine(ours: Array, theirs: Array, weight: Array, flow: Array, noise: float, warps: int) -> Array:
    """The nearest minimum of the energy. `ours` and `theirs` are HxWx3, and `weight` scales the data term."""
    P = np.array(
        [
            T.cf**2 + (T.nf * noise) ** 2,
            T.gf**2 + (T.nf * noise) ** 2,
            T.cw,
            T.tol**2,
            T.chroma,
            T.eps**2,
            T.ncv,
            T.omega,
        ],
        F,
    )
    stiffness, positions = _stiffness(ours, noise), grid(flow.shape)
    planes = np.stack(cv2.split(ours))
    for _ in range(warps):
        seen = np.stack(cv2.split(sample(theirs, positions + flow, cv2.INTER_CUBIC)))
        _solve(_equations(planes, seen, weight, P), stiffness, flow, int(T.rounds), P)
        flow = cv2.merge([cv2.medianBlur(plane, int(T.med)) for plane in cv2.split(flow)]) if T.med else flow
    return flow
