"""Defect correction and noise reduction. Only the registers say how noisy a picture is, as in hardware."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from isptune.isps.raw.planes import Plane, around, blur, f32, inner, kernel, view
from isptune.isps.raw.registers import Values

CUTOFF = 4.0
"""A neighbour this many thresholds away gets no weight."""
CHUNK = 1024
"""Pixels filtered at a time, so that the sums stay in the first-level cache."""
GUIDE_NOISE = 0.375
"""What `blur` leaves of the standard deviation of white noise."""


@lru_cache(maxsize=256)
def _taps(width: int, count: int, step: int, sigma: float) -> tuple[NDArray[np.int64], Plane]:
    """Offsets and Gaussian weights of a disc of `count` taps to each side, without its centre."""
    dy, dx = np.mgrid[-count : count + 1, -count : count + 1]
    squared = dy**2 + dx**2
    kept = (squared > 0) & (squared <= count**2 + 1)
    return step * (dy * width + dx)[kept], np.exp(-squared[kept] * step**2 / (2 * sigma**2)).astype(f32)


@kernel
def _bilateral(
    plane: Plane,
    guide: Plane,
    variance: Plane,
    offsets: NDArray[np.int64],
    weights: Plane,
    own: np.float32,
    guided: np.float32,
    strength: np.float32,
) -> Plane:
    """Move pixels towards the mean of their similar neighbours. The result is as long as `variance`.

    Two pixels are `own` * difference^2 + `guided` * difference in the guide^2 apart, in units of `variance`.
    """
    n = len(variance)
    out = np.empty(n, np.float32)
    sums, totals, scales = (
        np.empty(CHUNK, np.float32),
        np.empty(CHUNK, np.float32),
        np.empty(CHUNK, np.float32),
    )
    for start in range(0, n, CHUNK):
        centre, centre_guide = view(plane, n, 0)[start:], view(guide, n, 0)[start:]
        spread, result = variance[start:], out[start:]
        count = min(CHUNK, n - start)
        for i in range(count):
            sums[i], totals[i], scales[i] = 0, 1, f32(1 / CUTOFF**2) / spread[i]
        for tap in range(len(offsets)):
            other, other_guide = view(plane, n, offsets[tap])[start:], view(guide, n, offsets[tap])[start:]
            spatial = weights[tap]
            for i in range(count):
                step, guide_step = other[i] - centre[i], other_guide[i] - centre_guide[i]
                distance = (own * step * step + guided * guide_step * guide_step) * scales[i]
                likeness = max(f32(1) - distance, f32(0))
                weight = spatial * likeness * likeness
                sums[i] += weight * step
                totals[i] += weight
        for i in range(count):
            result[i] = centre[i] + strength * sums[i] / totals[i]
    return out


@kernel
def _clamp_defects(mosaic: Plane, width: int, threshold: np.float32) -> Plane:
    """Pull a pixel to within `threshold` of the range of its four nearest of the same filter."""
    out = np.empty(inner(mosaic, width, 2), np.float32)
    left, centre, right = around(mosaic, len(out), 2)
    up, _, down = around(mosaic, len(out), 2 * width)
    for i in range(len(out)):
        low, high = min(left[i], right[i], up[i], down[i]), max(left[i], right[i], up[i], down[i])
        out[i] = min(max(centre[i], low - threshold), high + threshold)
    return out


def denoise_mosaic(mosaic: Plane, width: int, values: Values) -> Plane:
    """Correct defects, then smooth each colour where brightness and colour agree. Reaches 6 pixels."""
    guide = blur(mosaic, width)
    mosaic = _clamp_defects(mosaic, width, f32(values["defect_threshold"]))
    signal = np.maximum(view(guide, inner(mosaic, width, 4), 0), 0)
    variance = np.asarray(values["raw_nr_shot"] ** 2 * signal + values["raw_nr_read"] ** 2, f32)
    share = values["raw_nr_guide"]
    offsets, weights = _taps(width, 2, 2, values["raw_nr_radius"])
    own, guided = f32(1 - share), f32(share / GUIDE_NOISE**2)
    return _bilateral(mosaic, guide, variance, offsets, weights, own, guided, f32(values["raw_nr_strength"]))


def denoise_luma(luma: Plane, width: int, values: Values) -> Plane:
    """Smooth luma, with a threshold that rises towards black. Reaches 3 pixels."""
    guide = blur(luma, width)
    darkness = (1 - view(guide, inner(guide, width, 2), 0)) ** 2
    variance = np.asarray(
        (values["luma_nr_threshold"] * (1 + values["luma_nr_shadows"] * darkness)) ** 2, f32
    )
    offsets, weights = _taps(width, 2, 1, 1.2)
    return _bilateral(
        luma, guide, variance, offsets, weights, f32(0.5), f32(2), f32(values["luma_nr_strength"])
    )


def denoise_chroma(chroma: Plane, luma: Plane, width: int, values: Values) -> Plane:
    """Smooth one chroma plane at two scales, but not across edges in luma. Reaches 5 pixels."""
    own, guided = f32(values["chroma_nr_threshold"] ** -2), f32(values["chroma_nr_edge"] ** -2)
    for step, strength in ((2, values["chroma_nr_fine"]), (3, values["chroma_nr_coarse"])):
        variance = np.ones(inner(chroma, width, step), np.float32)
        offsets, weights = _taps(width, 1, step, 1.5 * step)
        chroma = _bilateral(chroma, luma, variance, offsets, weights, own, guided, f32(strength))
    return chroma
