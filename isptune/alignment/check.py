"""A quick test of whether a target, or an ISP's output, lies on its input's pixels.

It speaks only on positive evidence: some other placement fits clearly better, or both pictures are rich
in detail and share none of it. Noise, blur, darkness and flatness give no evidence, and so no complaint.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from isptune.alignment.correlation import chance, correlate, correlation, peak
from isptune.alignment.geometry import Array, blur, fit_within, length
from isptune.alignment.photometry import grey, normalise, structure
from isptune.bayer import orient
from isptune.capture import Mask, Sample

SMALLEST_SIDE = 48
OVERVIEW_PIXELS = 256 * 256
TILE = 192
LARGEST_SHIFT = 1.4
"""Pixels. Demosaicing and resampling can move a picture by one."""
TURNS = {
    2: "mirrored left to right",
    3: "rotated by 180 degrees",
    4: "mirrored top to bottom",
    5: "transposed",
    6: "rotated by 90 degrees",
    7: "transposed and rotated",
    8: "rotated by 90 degrees",
}


class Misfit(NamedTuple):
    words: str
    """A sentence about {this} picture and the {other}."""
    shift: Array | None = None
    """(x, y), where the picture is only shifted."""
    orientation: int | None = None
    """The EXIF orientation that turns it back, where it is only turned."""

    def said(self, this: str, other: str) -> str:
        return self.words.format(this=this, other=other)


def _detail(plane: Array, weight: Array, sigma: float) -> Array:
    return structure(normalise(plane), sigma, 0.004) * weight


def _better_shift(first: Array, second: Array, least: float) -> Array | None:
    """A shift of over `least` pixels that fits so much better than none that chance cannot explain it."""
    shift, best = peak(correlate(first, second))
    if np.hypot(*shift) <= least:
        return None
    unshifted, luck = correlation(first, second), chance(first, second)
    # The further the search, the more tries chance has had.
    needed = (2.5 if np.hypot(*shift) < 5 else 5.5) * luck * (1 - best**2)
    return shift if best > max(0.25, 5 * luck) and best - unshifted > max(needed, 0.04) else None


def _is_scene(plane: Array) -> bool:
    """Whether the plane has long edges, or contrast at every scale. Noise of any one grain has neither."""
    plane = normalise(plane)
    plane = plane - plane.mean(0) - plane.mean(1, keepdims=True)  # A sensor's stripes are no edges.
    octaves = [blur(plane, sigma) for sigma in (0.7, 1.4, 2.8, 5.6, 11.2)]
    bands = [finer - coarser for finer, coarser in pairwise(octaves)]
    contrasts = [band.std() for band in bands]
    if min(plane.shape) >= 120 and min(contrasts) > 0.5 * max(contrasts):
        return True
    dx, dy = (cv2.Sobel(bands[0] + bands[1], -1, axis, 1 - axis) for axis in (1, 0))
    along, across, energy = (blur(term, 6) for term in (dx * dx - dy * dy, 2 * dx * dy, dx * dx + dy * dy))
    edges = np.hypot(along, across) > 0.7 * energy
    return bool(energy[edges].sum() > 0.12 * energy.sum() and min(contrasts) > 0.15 * max(contrasts))


def _unrelated(ours: Array, theirs: Array, weight: Array) -> bool:
    """Whether both planes show something, and nothing in common at any scale."""
    for sigma, enough in (1, 0.15), (3, 0.3), (6, 0.5):
        if correlation(_detail(ours, weight, sigma), _detail(theirs, weight, sigma)) > enough:
            return False
    contrast = (blur(theirs, 1.5) - blur(theirs, 6)).std()
    return bool(contrast > 0.008 and min(ours.shape) >= 96 and _is_scene(ours) and _is_scene(theirs))


def _tiles(shape: tuple[int, ...]) -> Iterator[tuple[slice, slice]]:
    height, width = (min(TILE, max(side // 2, SMALLEST_SIDE)) // 2 * 2 for side in shape[:2])
    tops, lefts = (
        np.linspace(0, side - size, min(side // size, 3)).astype(int)
        for side, size in zip(shape, (height, width), strict=False)
    )
    for top in tops:
        for left in lefts:
            yield slice(top, top + height), slice(left, left + width)


def _brightness(picture: Array, mosaic: bool) -> Array:
    """A grey plane. The binomial filter mixes R + 2G + B at every pixel of a mosaic, and moves nothing."""
    return cv2.GaussianBlur(picture, (3, 3), 0) if mosaic else grey(picture)


def _moved(shift: Array) -> Misfit:
    by = f"about ({shift[0]:z.0f}, {shift[1]:z.0f}) pixels"
    return Misfit(f"the {{this}} is shifted against the {{other}} by {by}", shift)


def _whole(ours: Array, theirs: Array, weight: Array, step: float, least: float) -> Misfit | None:
    """A shift, turn or flip of the whole frame, seen in copies that are `step` times smaller."""
    for sigma in 1, 2.5:
        first, second = _detail(ours, weight, sigma), _detail(theirs, weight, sigma)
        shift, fit = _better_shift(first, second, least * sigma), correlation(first, second)
        if shift is None and fit > 0.5:
            return None
        # A picture with repeats, such as a chart, fits fairly well at some shift even when it is turned.
        needed = max(fit + 0.3, 0.3, 0 if shift is None else peak(correlate(first, second))[1])
        turns = {orientation: orient(second, orientation) for orientation in TURNS}
        fits = {o: correlation(first, turned) for o, turned in turns.items() if turned.shape == first.shape}
        best = max(fits, key=fits.__getitem__)
        if fits[best] > needed and fits[best] > 6 * chance(first, turns[best]):
            return Misfit(f"the {{this}} is {TURNS[best]}", orientation=best)
        if shift is not None:
            return _moved(shift * step)
    return None


def misfit(source: Array, target: Array, mask: Mask | None, mosaic: bool, least: float) -> Misfit | None:
    """How `target` is off `source` by over `least` pixels, or None if it is not or if there is no telling."""
    if not source.size or min(*source.shape[:2], *target.shape[:2]) < SMALLEST_SIDE:
        return None
    if source.shape[:2] != target.shape[:2]:
        sizes = [f"{picture.shape[1]}x{picture.shape[0]}" for picture in (target, source)]
        return Misfit(f"the {{this}} is {sizes[0]} and the {{other}} {sizes[1]}")
    trusted = np.ones(target.shape[:2], bool) if mask is None else mask
    planes = _brightness(source, mosaic), grey(target), trusted.view(np.uint8)
    ours, theirs, weight = (fit_within(plane, OVERVIEW_PIXELS) for plane in planes)
    if correlation(_detail(ours, weight, 1), _detail(theirs, weight, 1)) < -0.5:
        return None  # A negative, in its place.
    if cause := _whole(ours, theirs, weight, target.shape[1] / ours.shape[1], least):
        return cause

    # Tiles at full size show small shifts of a large frame, and a zoom or a slight rotation of any.
    shifts, matched = [], 0
    for tile in _tiles(target.shape):
        here, there = (_detail(plane[tile], planes[2][tile], 1) for plane in planes[:2])
        if (shift := _better_shift(here, there, least)) is not None:
            shifts.append(shift)
        elif correlation(here, there) > 0.3:
            matched += 1
    if len(shifts) >= max(2, matched):
        if np.ptp(shifts, axis=0).max() < 1.5:
            return _moved(np.mean(shifts, axis=0))
        most = length(np.array(shifts)).max()
        return Misfit(f"parts of the {{this}} are up to {most:.0f} pixels off the {{other}}")
    if not matched and weight.mean() > 0.5 and _unrelated(ours, theirs, weight):
        return Misfit("the {this} shows another scene than the {other}, or another view of it")
    return None


def target_misfit(sample: Sample) -> Misfit | None:
    if sample.target is None:
        return None
    mosaic = sample.capture.raw is not None and not sample.reduced
    return misfit(sample.cut(sample.capture.image), sample.target, sample.mask, mosaic, LARGEST_SHIFT)


def misalignment(sample: Sample) -> str | None:
    """Why a target does not fit its input, if that can be seen."""
    found = target_misfit(sample)
    return found and found.said("target", "input")
