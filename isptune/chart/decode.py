"""From captures of the patterns to the display position that each sensor pixel sees. No lens model."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from isptune.alignment.geometry import Array, blur, grow
from isptune.capture import Mask
from isptune.chart.faults import Frame, check_patterns, find_screen, shrink_factor
from isptune.chart.patterns import SHIFTS, Patterns
from isptune.errors import IsptuneError

SMOOTHING = 2.0
"""Pixels of the shrunk frame over which the map is taken to be linear."""


@dataclass(frozen=True)
class ScreenMap:
    """One screen as the sensor sees it. Every array has the capture's height and width."""

    positions: Array
    """HxWx2: the display's (x, y), with pixel centres on whole numbers. Meaningful where `valid`."""
    valid: Mask
    lit: Mask
    """The screen with its blurred rim."""
    shading: Array
    """The brightness of the white pattern, as a share of its brightest part."""
    edge_width: float
    """How sharp the lens is: see `faults.check_patterns`."""


def _axis(frames: dict[str, Frame], patterns: Patterns, axis: int) -> tuple[Array, Array, Array]:
    """One display coordinate, the wave's contrast there, and how far the code is from agreeing, in waves."""
    cosine, sine, middle = (np.zeros_like(frames["white"].light) for _ in range(3))
    for shift, name in enumerate(patterns.waves(axis)):
        angle = 2 * math.pi * shift / SHIFTS
        cosine += frames[name].light * (4 / SHIFTS * math.cos(angle))
        sine += frames[name].light * (4 / SHIFTS * math.sin(angle))
        middle += frames[name].light / SHIFTS
    fraction = np.arctan2(sine, cosine) / np.float32(2 * np.pi)
    cell, bit = np.zeros(middle.shape, np.int16), np.zeros(middle.shape, bool)
    for name in patterns.gray(axis):
        bit ^= frames[name].light > middle
        cell = cell * 2 + bit
    coarse = (cell - patterns.first_cell(axis) + np.float32(0.5)) / 2 - 0.5 / patterns.period
    waves = fraction + np.rint(coarse - fraction)
    span = np.maximum(blur(frames["white"].light - frames["black"].light, 1), 1e-6)
    return waves * patterns.period, blur(np.hypot(sine, cosine), 1) / span, np.abs(coarse - waves)


def _smooth(plane: Array, good: Mask) -> Array:
    """A local linear fit, which also fills small holes. A plain average would bend the map at its rim."""
    weight = good.astype(np.float32)
    total = blur(weight, SMOOTHING) + 1e-9
    result = blur(plane * weight, SMOOTHING) / total
    taps = np.arange(-8, 9, dtype=np.float32)
    bell = cv2.getGaussianKernel(len(taps), SMOOTHING, cv2.CV_32F).ravel()
    inner = (~grow(~good, 1)).astype(np.float32)
    for axis in 0, 1:
        change = cv2.Sobel(plane, -1, 1 - axis, axis, ksize=1, scale=0.5)
        slope = blur(change * inner, SMOOTHING) / (blur(inner, SMOOTHING) + 1e-9)
        across, down = (bell, bell * taps) if axis else (bell * taps, bell)
        result -= slope * cv2.sepFilter2D(weight, -1, across, down, borderType=cv2.BORDER_CONSTANT) / total
    return result


def _enlarge(plane: Array, size: tuple[int, ...]) -> Array:
    factor = shrink_factor(size)
    large = cv2.resize(plane, None, fx=factor, fy=factor, interpolation=cv2.INTER_LINEAR)
    return np.pad(large, ((0, size[0] - large.shape[0]), (0, size[1] - large.shape[1])))


def _check_order(frames: dict[str, Frame], patterns: Patterns, axis: int, plane: Array, good: Mask) -> None:
    """Neighbouring pixels see neighbouring places, unless captures are mixed up or the camera moved."""
    jumps = cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0.9 * patterns.period
    lines = cv2.morphologyEx(
        (jumps & ~grow(~good, 2)).view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)
    )
    _, _, stats, _ = cv2.connectedComponentsWithStats(lines)
    if stats[1:, 2:4].max(initial=0) > 0.3 * good.sum() ** 0.5:
        first, last = frames[patterns.gray(axis)[0]].label, frames[patterns.waves(axis)[-1]].label
        raise IsptuneError(
            f"{first} to {last}: the stripes do not fit together: mixed-up names, or the camera moved"
        )


def decode(frames: dict[str, Frame], patterns: Patterns) -> ScreenMap:
    """Decode one screen. `frames` has a capture for each of the patterns' names."""
    screen = find_screen(frames, patterns)
    edge_width = check_patterns(frames, patterns, screen)
    # Near the rim the blur takes in only one side of a wave, which shifts its phase.
    frame_rim = np.pad(screen[1:-1, 1:-1], 1)
    inner = ~grow(~frame_rim, max(round(1.5 * edge_width), 2))
    decoded = [_axis(frames, patterns, axis) for axis in (0, 1)]
    good = inner.copy()
    for axis, (plane, contrast, _) in enumerate(decoded):
        good &= contrast > 0.15
        _check_order(frames, patterns, axis, plane, good)
    for plane, _, doubt in decoded:
        good &= (doubt < 0.42) & (np.abs(plane - cv2.medianBlur(plane, 3)) < patterns.period / 6)
    valid = inner & (blur(good.astype(np.float32), SMOOTHING) > 0.5)
    if valid.sum() < 0.4 * screen.sum():
        label = frames[patterns.waves(0)[0]].label
        raise IsptuneError(
            f"{label}: too blurred or noisy to decode most of the screen; focus, or move closer"
        )

    size = frames["white"].size
    positions = cv2.merge([_enlarge(_smooth(plane, good), size) for plane, _, _ in decoded])
    weight, sigma = valid.astype(np.float32), 0.015 * valid.sum() ** 0.5
    span = frames["white"].light - frames["black"].light
    white = blur(span * weight, sigma) / (blur(weight, sigma) + 1e-9)
    return ScreenMap(
        positions=positions,
        valid=_enlarge(weight, size) > 0.99,
        lit=_enlarge(screen.astype(np.float32), size) > 0,
        shading=_enlarge(white / np.float32(np.percentile(white[valid], 99)), size),
        edge_width=edge_width,
    )
