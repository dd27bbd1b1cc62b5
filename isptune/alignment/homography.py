"""The coarse step: one homography from the reference's pixels to the image's."""

from typing import NamedTuple

import cv2
import numpy as np

from isptune.alignment.correlation import chance, correlate, peak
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
from isptune.alignment.photometry import grey, normalise, structure

SEARCH_PIXELS = (100_000, 400_000, 1_600_000)
"""Features are sought at each size in turn, until they give a firm answer."""
FEWEST_MATCHES, CERTAIN_MATCHES, FIRM_MATCHES = 10, 20, 40
CERTAIN_DEVIATIONS = 6.5


class Coarse(NamedTuple):
    homography: Array
    matches: Array
    """Nx2x2: a feature's place in the reference and in the image. They include parallax and mistakes."""
    evidence: float
    """Above 1, the fit is too good to be chance."""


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
    perspective = cv2.findHomography(here, there, cv2.USAC_MAGSAC, tolerance, maxIters=5000)
    similarity = cv2.estimateAffinePartial2D(here, there, ransacReprojThreshold=tolerance)
    best, most = None, 0.0
    # Perspective has to earn its place: fitted to a few or clustered matches, it runs wild elsewhere.
    for merit, (matrix, inliers) in (0.8, perspective), (1.0, similarity):
        if matrix is None:
            continue
        homography = matrix if len(matrix) == 3 else np.vstack([matrix, [0, 0, 1]])
        support = merit * float(inliers.sum())
        if support >= FEWEST_MATCHES and support > most and _plausible(homography, shape):
            best, most = Coarse(homography, matches, float(inliers.sum()) / CERTAIN_MATCHES), support
    return best


def _by_correlation(reference: Array, image: Array) -> Coarse:
    """The best shift between pictures taken to have one field of view."""
    first = normalise(fit_within(reference, 65_000))
    second = normalise(resize(image, first.shape))
    found = []
    for sigma in 1, 2.5:  # Fine detail if there is any, and otherwise what stands out of the noise.
        planes = [structure(plane, sigma, 0.004) for plane in (first, second)]
        shift, value = peak(correlate(*planes))
        found.append((float(np.arctanh(min(value, 0.99))) / chance(*planes), shift))
    deviations, shift = max(found, key=lambda entry: entry[0])
    homography = (
        scaling(first.shape, image.shape) @ translation(*shift) @ scaling(reference.shape, first.shape)
    )
    return Coarse(homography, np.empty((0, 2, 2)), deviations / CERTAIN_DEVIATIONS)


def find_homography(reference: Array, image: Array) -> Coarse:
    """Fit features; on small, noisy or bare pictures that have too few, fall back on correlation."""
    reference, image = grey(reference), grey(image)
    best = None
    for pixels in SEARCH_PIXELS:
        tolerance = 3 * max(image.size / pixels, 1) ** 0.5
        fit = _fit(_match(reference, image, pixels), reference.shape, tolerance)
        if fit and (best is None or fit.evidence > best.evidence):
            best = fit
        firm = best and best.evidence * CERTAIN_MATCHES >= FIRM_MATCHES
        if firm or pixels >= max(reference.size, image.size):
            break
    if best and best.evidence >= 1:
        return best
    shifted = _by_correlation(reference, image)
    return best if best and shifted.evidence < 1 else shifted
