"""An edge's profile and its spatial frequency response, by the slanted-edge method of ISO 12233:2023.

The slant makes each row sample the edge at another phase, so that together they give a profile finer than
the pixels. As in the standard, the edge may bend, and the light may change along it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.polynomial.legendre import legvander

from isptune.alignment.geometry import Array

BINS = 4
"""Samples of the profile in each pixel."""
FREQUENCIES = np.linspace(0, 1, 201)
"""Cycles per pixel. They reach twice the Nyquist frequency, since sharpening can lift MTF50 past it."""
PLATEAU = 0.7
"""The levels on either side of the edge are read beyond this share of the profile's reach."""


@cache
def _waves(bins: int) -> Array:
    """The Fourier transform of so many bins, at `FREQUENCIES`."""
    return np.exp(-2j * np.pi * np.outer(FREQUENCIES, np.arange(bins) / BINS))


@dataclass(frozen=True)
class Profile:
    positions: Array
    """Pixels from the edge, towards its bright side."""
    values: Array
    """From 0 on the dark side to 1 on the bright. All 0 if there is no step."""
    dark: float
    bright: float
    rise: float
    """Pixels from 10% of the step to 90%."""
    line: Array
    """2x2: the edge's ends as they were fitted."""
    bend: float
    """Pixels by which its middle leaves that line."""
    misfit: Array
    """3xN: each pixel's place along the edge (-1 to 1) and across it, and its distance from the profile."""

    def mtf(self) -> Array:
        """At `FREQUENCIES`."""
        between = (self.positions[1:] + self.positions[:-1]) / 2
        outward = np.clip(2 * np.abs(between) / self.positions[-1] - 1, 0, 1)
        spread = np.diff(self.values) * np.cos(np.pi / 2 * outward) ** 2  # A Tukey window.
        spectrum = np.abs(_waves(len(spread)) @ spread)
        # Binning and differencing each blur by one bin.
        return spectrum / max(spectrum[0], 1e-9) / np.sinc(FREQUENCIES / BINS) ** 2


def _binned(across: Array, values: Array, positions: Array) -> Array:
    bins = np.rint((across - positions[0]) * BINS).astype(int).clip(0, len(positions) - 1)
    counts, places, sums = (np.bincount(bins, weights, len(positions)) for weights in (None, across, values))
    filled = counts > 0
    return np.interp(positions, places[filled] / counts[filled], sums[filled] / counts[filled])


def _blurred(profile: Array, pixels: float) -> Array:
    return cv2.GaussianBlur(profile[None], (0, 0), pixels * BINS, borderType=cv2.BORDER_REPLICATE)[0]


def _quiet_tails(positions: Array, values: Array, rise: float) -> Array:
    """Smooth more with distance from the edge. The tails hold no fine detail, but most of the noise."""
    sigma = np.maximum((np.abs(positions) - rise - 0.5) / 3.5, 1e-3)[:, None]
    weights = np.exp(-0.5 * np.minimum(np.square((positions - positions[:, None]) / sigma), 100))
    return weights @ values / weights.sum(1)


def edge_profile(plane: Array, line: Array | Sequence[Sequence[float]], reach: int) -> Profile:
    """Measure an edge in linear light, within `reach` pixels of it. Pixels that hold NaN are passed over.

    `line` gives its ends as [x, y], to within a pixel or two. Going from the first to the second, the bright
    side is on the right.
    """
    ends = np.asarray(line, float)
    half = (ends[1] - ends[0]) / 2
    normal = np.array([-half[1], half[0]]) / np.hypot(*half)
    offsets = np.moveaxis(np.indices(plane.shape)[::-1], 0, 2) - ends.mean(0)
    along, across = offsets @ half / (half @ half), offsets @ normal
    kept = (np.abs(along) <= 1) & (np.abs(across) <= reach) & np.isfinite(plane)
    along, across, light = along[kept], across[kept], plane[kept].astype(float)
    positions = np.arange(-reach * BINS, reach * BINS + 1) / BINS
    sides = positions < -PLATEAU * reach, positions > PLATEAU * reach
    shapes, shifts = legvander(along, 3), np.zeros(4)

    for _ in range(3):  # Gauss-Newton steps that move each row onto the profile of all rows.
        smooth = _blurred(_binned(across, light, positions), 0.5)
        dark, bright = (float(smooth[side].mean()) for side in sides)
        slope = np.gradient(smooth) * BINS
        expected = np.interp(across, positions, smooth)
        steep = np.interp(across, positions, np.where(slope > 0.15 * slope.max(), slope, 0))
        terms = np.column_stack([steep[:, None] * shapes[:, 1:], expected * along, along])
        fit = np.linalg.lstsq(terms.T @ terms, terms.T @ (light - expected))[0]
        darker = np.clip(2.5 - 4 * (smooth - dark) / max(bright - dark, 1e-9), 0, 1)
        step = np.r_[reach - darker.sum() / BINS + 0.5 / BINS, fit[:3]].clip(-reach / 3, reach / 3)
        across, light, shifts = across + shapes @ step, light - terms[:, 3:] @ fit[3:], shifts + step

    profile = _binned(across, light, positions)
    dark, bright = (float(profile[side].mean()) for side in sides)
    scale = 1 / (bright - dark) if bright - dark > 1e-4 else 0
    values = (profile - dark) * scale
    rising = np.maximum.accumulate(_blurred(values, 0.25))
    rise = float(np.diff(np.interp([0.1, 0.9], rising, positions))[0])
    values = _quiet_tails(positions, values, rise)
    misfit = np.array([along, across, (light - dark) * scale - np.interp(across, positions, values)])
    fitted = ends - np.outer(shifts[0] + shifts[1] * np.array([-1, 1]), normal)
    return Profile(positions, values, dark, bright, rise, fitted, 1.5 * abs(shifts[2]), misfit)
