"""A quick test of whether a target lies on its input's pixels.

It speaks only on positive evidence: some other placement fits clearly better, or both pictures are rich
in detail and share none of it. Noise, blur, darkness and flatness give no evidence, and so no complaint.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from isptune.alignment.geometry import Array, blur, fit_within, resize
from isptune.alignment.homography import correlate, peak
from isptune.alignment.photometry import grey, normalise, structure
from isptune.bayer import orient
from isptune.capture import Sample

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


def _detail(plane: Array, sigma: float = 1.0) -> Array:
    return structure(normalise(plane), sigma, 0.004)


def _chance(first: Array, second: Array) -> float:
    """The deviation of the correlation of unrelated planes with these spectra (Bartlett's formula)."""
    own = [correlate(plane, plane) for plane in (first, second)]
    return float(max((own[0] * own[1]).sum(), 1) / first.size) ** 0.5


def _correlation(first: Array, second: Array) -> float:
    return float(np.vdot(first, second) / (cv2.norm(first) * cv2.norm(second) + 1e-9))


def _better_shift(first: Array, second: Array, least: float) -> Array | None:
    """A shift of over `least` pixels that fits so much better than none that chance cannot explain it."""
    shift, best = peak(correlate(first, second))
    if np.hypot(*shift) <= least:
        return None
    unshifted, chance = _correlation(first, second), _chance(first, second)
    # The further the search, the more tries chance has had.
    needed = (2.5 if np.hypot(*shift) < 5 else 5.5) * chance * (1 - best**2)
    return shift if best > max(0.25, 5 * chance) and best - unshifted > max(needed, 0.04) else None


def _is_scene(plane: Array) -> bool:
    """Whether the plane has the long, sharp edges of a scene, which noise of any grain lacks."""
    plane = normalise(plane)
    slopes = [[cv2.Sobel(blur(plane, sigma), -1, dx, 1 - dx) for dx in (0, 1)] for sigma in (1, 3)]
    (fine_y, fine_x), (coarse_y, coarse_x) = slopes
    fine, coarse = np.hypot(fine_x, fine_y), np.hypot(coarse_x, coarse_y)
    edges = (coarse > 0.08) & (fine > 1.3 * coarse) & (fine > 4 * np.percentile(fine[::3, ::3], 20))
    return bool(edges.mean() > 0.02)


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


def _moved(shift: Array) -> str:
    return f"the target is shifted against the input by about ({shift[0]:.0f}, {shift[1]:.0f}) pixels"


def misalignment(sample: Sample) -> str | None:
    """Why the target does not fit its input, or None if it does or if there is no telling."""
    source, target, mosaic = sample.cut(sample.capture.image), sample.target, sample.capture.raw is not None
    if target is None or not source.size or min(*source.shape[:2], *target.shape[:2]) < SMALLEST_SIDE:
        return None
    if source.shape[:2] != target.shape[:2]:
        sizes = [f"{picture.shape[1]}x{picture.shape[0]}" for picture in (target, source)]
        return f"the target is {sizes[0]} and the input {sizes[1]}"
    ours, theirs = _brightness(source, mosaic), grey(target)
    small = [fit_within(plane, OVERVIEW_PIXELS) for plane in (ours, theirs)]
    trusted = None if sample.mask is None else sample.mask.astype(np.float32)

    def details(planes: list[Array], weight: Array | None, sigma: float = 1.0) -> list[Array]:
        return [_detail(plane, sigma) * (1 if weight is None else weight) for plane in planes]

    weight = None if trusted is None else resize(trusted, small[0].shape)
    first, second = details(small, weight)
    step = ours.shape[1] / first.shape[1]
    if (shift := _better_shift(first, second, LARGEST_SHIFT)) is not None:
        return _moved(shift * step)

    if (fit := _correlation(first, second)) < 0.5:
        for orientation, name in TURNS.items():
            turned = orient(second, orientation)
            if turned.shape == first.shape and _correlation(first, turned) > max(
                fit + 0.25, 6 * _chance(first, turned)
            ):
                return f"the target is {name}"

    # Tiles at full size show small shifts of a large frame, and a zoom or a slight rotation of any.
    shifts, matched = [], 0
    for tile in _tiles(ours.shape):
        here, there = details([ours[tile], theirs[tile]], None if trusted is None else trusted[tile])
        if (shift := _better_shift(here, there, LARGEST_SHIFT)) is not None:
            shifts.append(shift)
        elif _correlation(here, there) > 0.3:
            matched += 1
    if len(shifts) >= max(2, matched):
        if np.ptp(shifts, axis=0).max() < 1.5:
            return _moved(np.mean(shifts, axis=0))
        return (
            f"parts of the target are up to {np.hypot(*np.transpose(shifts)).max():.0f} pixels off the input"
        )

    if (
        fit < 0.15
        and not matched
        and _correlation(*details(small, weight, 3)) < 0.3
        and all(map(_is_scene, small))
    ):
        return "the target shows another scene than the input, or another view of it"
    return None
