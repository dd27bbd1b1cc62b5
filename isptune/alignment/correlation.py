"""Correlating two planes, and telling a match from chance."""

import cv2
import numpy as np

from isptune.alignment.geometry import Array


def correlate(first: Array, second: Array) -> Array:
    """The correlation of two zero-mean planes at every shift of the second, with no shift at the centre."""
    height, width = first.shape
    size = cv2.getOptimalDFTSize(height + height // 3), cv2.getOptimalDFTSize(width + width // 3)
    spectra = [
        cv2.dft(np.pad(plane, ((0, size[0] - height), (0, size[1] - width)))) for plane in (second, first)
    ]
    product = cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True)
    surface = cv2.idft(product, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)
    surface = np.roll(surface, (height // 3, width // 3), (0, 1))[: height // 3 * 2 + 1, : width // 3 * 2 + 1]
    return surface / (cv2.norm(first) * cv2.norm(second) + 1e-4 * first.size)


def peak(surface: Array) -> tuple[Array, float]:
    """The best (dx, dy) of a correlation surface, to a fraction of a pixel, and its value."""
    _, value, _, (x, y) = cv2.minMaxLoc(surface)
    shift = np.array([x - surface.shape[1] // 2, y - surface.shape[0] // 2], np.float64)
    for axis, (line, at) in enumerate([(surface[y], x), (surface[:, x], y)]):
        if 0 < at < len(line) - 1:
            before, after = line[at - 1], line[at + 1]
            shift[axis] += (after - before) / (2 * (2 * value - before - after) + 1e-12)
    return shift, value


def chance(first: Array, second: Array) -> float:
    """The deviation of the correlation of unrelated planes with these spectra (Bartlett's formula)."""
    own = [correlate(plane, plane) for plane in (first, second)]
    return float(max((own[0] * own[1]).sum(), 1) / first.size) ** 0.5


def correlation(first: Array, second: Array) -> float:
    """Of two zero-mean planes, as they lie."""
    return float(np.vdot(first, second) / (cv2.norm(first) * cv2.norm(second) + 1e-4 * first.size))
