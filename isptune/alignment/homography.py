"""The coarse step: one homography from the reference's pixels to the image's."""

from typing import NamedTuple

import cv2
import numpy as np

from isptune.alignment.geometry import (
    Array,
    Shape,
    fit_within,
    jacobian,
    project,
    resize,
    scaling,
    translation,
)
from isptune.alignment.photometry import grey, noise_level, normalise, structure

SEARCH_PIXELS = (100_000, 400_000, 1_600_000)
"""Features are sought at each size in turn, until they give a firm answer."""
FIRM_MATCHES = 40
FEWEST_MATCHES = 10


class Coarse(NamedTuple):
    homography: Array
    matches: Array
    """Nx2x2: a feature's place in the reference and in the image. They include parallax and mistakes."""
    support: int
    """How many matches the homography explains. Zero where it comes from correlation."""


def _features(plane: Array, pixels: int) -> tuple[Array, Array]:
    """Positions on `plane` and RootSIFT descriptors (Arandjelovic and Zisserman 2012)."""
    small = normalise(fit_within(plane, pixels))
    sift = cv2.SIFT.create(min(pixels // 100, 4000), 3, 0.015, 10, 1.6, True)
    keypoints, descriptors = sift.detectAndCompute(cv2.convertScaleAbs(small, alpha=240), None)
    if len(keypoints) < 2:
        return np.empty((0, 2)), np.empty((0, 128), np.float32)
    points = project(scaling(small.shape, plane.shape), np.array([point.pt for point in keypoints]))
    return points, np.sqrt(descriptors / (descriptors.sum(1, keepdims=True) + 1e-6))


def _match(reference: Array, image: Array, pixels: int) -> Array:
    """Mutual nearest neighbours that pass Lowe's ratio test."""
    (here, ours), (there, theirs) = _features(reference, pixels), _features(image, pixels)
    if not len(here) or not len(there):
        return np.empty((0, 2, 2))
    similarity = ours @ theirs.T
    rows, best = np.arange(len(here)), similarity.argmax(1)
    first = similarity[rows, best]
    mutual = first >= similarity.max(0)[best]
    similarity[rows, best] = 0
    distinct = 1 - first < 0.85**2 * (1 - similarity.max(1))
    # SIFT repeats a point for each of its orientations, which would count as support twice.
    return np.unique(np.stack([here, there[best]], 1)[mutual & distinct], axis=0)


def _plausible(homography: Array, shape: Shape) -> bool:
    """Whether two cameras could differ so: no mirror, no horizon in the frame, no extreme stretch."""
    corners = np.array([[0, 0], [shape[1], 0], [0, shape[0]], [shape[1], shape[0]]], np.float64)
    depth = corners @ homography[2, :2] + homography[2, 2]
    if not np.isfinite(homography).all() or (depth / depth[0]).min() < 0.25 * (depth / depth[0]).max():
        return False
    local = jacobian(homography, corners.mean(0))
    return bool(np.linalg.det(local) > 0 and np.linalg.cond(local) < 3)


def _fit(matches: Array, shape: Shape, tolerance: float) -> Coarse | None:
    if len(matches) < FEWEST_MATCHES:
        return None
    here, there = np.ascontiguousarray(matches.transpose(1, 0, 2))
    fits = []
    homography, inliers = cv2.findHomography(here, there, cv2.USAC_MAGSAC, tolerance, maxIters=5000)
    if homography is not None:
        fits.append((0.8, Coarse(homography, matches, int(inliers.sum()))))
    # Perspective has to earn its place: fitted to a few or clustered matches, it runs wild elsewhere.
    similarity, inliers = cv2.estimateAffinePartial2D(here, there, ransacReprojThreshold=tolerance)
    if similarity is not None:
        fits.append((1.0, Coarse(np.vstack([similarity, [0, 0, 1]]), matches, int(inliers.sum()))))
    usable = [
        (merit * fit.support, fit)
        for merit, fit in fits
        if merit * fit.support >= FEWEST_MATCHES and _plausible(fit.homography, shape)
    ]
    return max(usable, key=lambda entry: entry[0])[1] if usable else None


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
    return surface / (cv2.norm(first) * cv2.norm(second) + 1e-9)


def peak(surface: Array) -> tuple[Array, float]:
    """The best (dx, dy) of a correlation surface, to a fraction of a pixel, and its value."""
    _, value, _, (x, y) = cv2.minMaxLoc(surface)
    shift = np.array([x - surface.shape[1] // 2, y - surface.shape[0] // 2], np.float64)
    for axis, (line, at) in enumerate([(surface[y], x), (surface[:, x], y)]):
        if 0 < at < len(line) - 1:
            before, after = line[at - 1], line[at + 1]
            shift[axis] += (after - before) / (2 * (2 * value - before - after) + 1e-12)
    return shift, value


def _by_correlation(reference: Array, image: Array) -> Array:
    """The best shift between pictures taken to have one field of view."""
    first = normalise(fit_within(reference, 40_000))
    second = normalise(resize(image, first.shape))
    planes = [structure(plane, 1.5, 0.003 + 0.2 * noise_level(plane)) for plane in (first, second)]
    shift, _ = peak(correlate(*planes))
    return scaling(first.shape, image.shape) @ translation(*shift) @ scaling(reference.shape, first.shape)


def find_homography(reference: Array, image: Array) -> Coarse:
    """Fit features; on small, noisy or bare pictures that have too few, fall back on correlation."""
    reference, image = grey(reference), grey(image)
    best = None
    for pixels in SEARCH_PIXELS:
        tolerance = 3 * max(image.size / pixels, 1) ** 0.5
        fit = _fit(_match(reference, image, pixels), reference.shape, tolerance)
        if fit and (best is None or fit.support > best.support):
            best = fit
        if (best and best.support >= FIRM_MATCHES) or pixels >= max(reference.size, image.size):
            break
    return best or Coarse(_by_correlation(reference, image), np.empty((0, 2, 2)), 0)
