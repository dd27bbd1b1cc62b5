"""The continuous half of the flow: robust colour and gradient constancy with edge-aware total variation.

After Brox and others 2004, with the normalised constraints of Zimmer and others 2011.
"""

import cv2
import numpy as np

from isptune.alignment.geometry import Array, blur, grid, resize, sample, scaled
from isptune.isps.raw.planes import kernel

F = np.float32
SMOOTHNESS, COLOR, CHROMA = F(0.5), F(0.1), F(0.6)
"""Weights against the constancy of the brightness gradient, which survives a change of look best."""
TOLERANCE, ROUNDING = F(0.07**2), F(0.05**2)
"""Squared pixels below which a mismatch, and a change in flow, cost their square and not their size."""
TEARING = F(0.3)
"""Makes a large jump in flow cheaper than its size, so that boundaries stay sharp."""
STEEPEST = 0.15
"""A flow that changes faster than this from pixel to pixel is a boundary and not a slanted surface."""
ROUNDS, RELAXATION = 8, F(1.9)
DERIVATIVE = np.array([[1, -8, 0, 8, -1]], F) / 12


def gradients(image: Array) -> tuple[Array, Array]:
    return (
        cv2.filter2D(image, -1, DERIVATIVE, borderType=cv2.BORDER_REPLICATE),
        cv2.filter2D(image, -1, DERIVATIVE.T, borderType=cv2.BORDER_REPLICATE),
    )


@kernel
def _equations(means: Array, changes: Array, weight: Array, floor: F) -> Array:
    """5xHxW: the (uu, uv, vv, u, v) terms for a step in flow, from the views' 3xHxW mean and difference."""
    _, height, width = means.shape
    terms = np.zeros((5, height, width), F)
    for c in range(3):
        mean, change = means[c], changes[c]
        share = F(1) if c == 0 else CHROMA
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
                norm = ix * ix + iy * iy + floor
                a = COLOR / np.sqrt(norm * (it * it + TOLERANCE * norm))
                norm = ixx * ixx + iyy * iyy + F(2) * ixy * ixy + floor
                b = F(1) / np.sqrt(norm * (ixt * ixt + iyt * iyt + TOLERANCE * norm))
                a *= share * weight[y, x + 1]
                b *= share * weight[y, x + 1]
                terms[0, y, x + 1] += a * ix * ix + b * (ixx * ixx + ixy * ixy)
                terms[1, y, x + 1] += a * ix * iy + b * ixy * (ixx + iyy)
                terms[2, y, x + 1] += a * iy * iy + b * (iyy * iyy + ixy * ixy)
                terms[3, y, x + 1] -= a * ix * it + b * (ixx * ixt + ixy * iyt)
                terms[4, y, x + 1] -= a * iy * it + b * (ixy * ixt + iyy * iyt)
    return terms


@kernel
def _solve(terms: Array, stiffness: Array, slope: Array, flow: Array) -> None:
    """Move `flow` in place by red-black over-relaxation. Smooth means that it changes by `slope`."""
    height, width, _ = flow.shape
    links = np.zeros((height + 2, width + 2, 2), F)
    system = np.empty((height, width, 5), F)
    field = np.zeros((height + 2, width + 2, 2), F)
    for y in range(height):
        for x in range(width):
            u, v = flow[y, x, 0], flow[y, x, 1]
            field[y + 1, x + 1, 0], field[y + 1, x + 1, 1] = u, v
            for axis in range(2):
                j, i = y + axis, x + 1 - axis
                if j < height and i < width:
                    du = flow[j, i, 0] - u - slope[y, x, 2 * axis]
                    dv = flow[j, i, 1] - v - slope[y, x, 2 * axis + 1]
                    jump = np.sqrt(du * du + dv * dv + ROUNDING)
                    links[y + 1, x + 1, axis] = stiffness[axis, y, x] / (jump * (F(1) + jump * TEARING))
            right, down = links[y + 1, x + 1, 0], links[y + 1, x + 1, 1]
            left, up = links[y + 1, x, 0], links[y, x + 1, 1]
            total = right + down + left + up
            uu, uv, vv = terms[0, y, x] + F(0.01), terms[1, y, x], terms[2, y, x] + F(0.01)
            for c in range(2):
                tilt = left * slope[y, max(x - 1, 0), c] - right * slope[y, x, c]
                tilt += up * slope[max(y - 1, 0), x, 2 + c] - down * slope[y, x, 2 + c]
                system[y, x, 3 + c] = terms[3 + c, y, x] + tilt + (uv * u + vv * v if c else uu * u + uv * v)
            uu, vv = uu + total, vv + total
            inverse = F(1) / (uu * vv - uv * uv)
            system[y, x, 0], system[y, x, 1], system[y, x, 2] = vv * inverse, -uv * inverse, uu * inverse
    one, two = np.uint64(1), np.uint64(2)
    for turn in range(2 * ROUNDS):
        for y in range(height):
            for column in range((y + turn) & 1, width, 2):
                at = np.uint64(column)
                right, down = links[y + 1, at + one, 0], links[y + 1, at + one, 1]
                left, up = links[y + 1, at, 0], links[y, at + one, 1]
                u = system[y, at, 3] + left * field[y + 1, at, 0] + right * field[y + 1, at + two, 0]
                u += up * field[y, at + one, 0] + down * field[y + 2, at + one, 0]
                v = system[y, at, 4] + left * field[y + 1, at, 1] + right * field[y + 1, at + two, 1]
                v += up * field[y, at + one, 1] + down * field[y + 2, at + one, 1]
                u, v = (
                    system[y, at, 0] * u + system[y, at, 1] * v,
                    system[y, at, 1] * u + system[y, at, 2] * v,
                )
                field[y + 1, at + one, 0] += RELAXATION * (u - field[y + 1, at + one, 0])
                field[y + 1, at + one, 1] += RELAXATION * (v - field[y + 1, at + one, 1])
    for y in range(height):
        for x in range(width):
            flow[y, x, 0], flow[y, x, 1] = field[y + 1, x + 1, 0], field[y + 1, x + 1, 1]


def _stiffness(colors: Array, noise: float) -> Array:
    """2xHxW: how firmly a pixel's motion is tied to its right and lower neighbours'."""
    links = np.zeros((2, *colors.shape[:2]), F)
    total = np.ones((1, 3), F)
    links[0, :, :-1] = cv2.transform(cv2.absdiff(colors[:, 1:], colors[:, :-1]), total)
    links[1, :-1] = cv2.transform(cv2.absdiff(colors[1:], colors[:-1]), total)
    return SMOOTHNESS * (F(0.05) + np.exp(links * F(-1 / (0.05 + 2 * noise))))


def _texture(colors: Array, noise: float) -> Array:
    """HxW: from 0 where the picture is bare to 1 where its detail pins the flow down."""
    plane = cv2.extractChannel(colors, 0)
    detail = blur(np.abs(plane - blur(plane, 1.5)), 1.5) ** 2
    return detail / (detail + F((0.005 + noise) ** 2))


def _slope(flow: Array, weight: Array) -> Array:
    """HxWx4: the flow's change to the right and downwards, averaged over a surface and not across its rim."""
    small = scaled(flow.shape, 1 / 4)
    changes = cv2.merge([cv2.Sobel(flow, -1, 1 - axis, axis, ksize=1, scale=0.5) for axis in (0, 1)])
    size = cv2.transform(changes * changes, np.ones((1, 4), F))
    smooth = weight / (1 + (size / F(STEEPEST**2)) ** 2)
    sigma = 5
    # With little to go on the slope fades to none. Carried on across a sky, it would drift far.
    total = blur(resize(smooth, small), sigma) + F(0.15)
    return resize(blur(resize(changes * smooth[..., None], small), sigma) / total[..., None], flow.shape)


def median(flow: Array, size: int) -> Array:
    return cv2.merge([cv2.medianBlur(plane, size) for plane in cv2.split(flow)])


def refine(ours: Array, theirs: Array, weight: Array, flow: Array, noise: float, warps: int) -> Array:
    """The nearest minimum of the energy. `ours` and `theirs` are HxWx3, and `weight` scales the data term."""
    floor = F(0.02**2 + (3 * noise) ** 2)
    stiffness, positions = _stiffness(ours, noise), grid(flow.shape)
    planes, slope = np.stack(cv2.split(ours)), _slope(flow, weight * _texture(ours, noise))
    for _ in range(warps):
        seen: Array = np.stack(cv2.split(sample(theirs, positions + flow, cv2.INTER_CUBIC)))
        seen -= planes
        _solve(_equations(planes + F(0.5) * seen, seen, weight, floor), stiffness, slope, flow)
        flow = median(flow, 5)
    return flow
