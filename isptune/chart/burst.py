"""The mean of a tripod burst as a target, with what moved masked."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from isptune.alignment.geometry import Array, blur, grow
from isptune.alignment.pairs import rendering
from isptune.bayer import linear, pack
from isptune.capture import Capture, Mask, Sample
from isptune.errors import IsptuneError

SCALES = (1, 3)
"""Blurs at which frames are compared: for small things with much contrast, and large ones with little."""
BRIGHTNESS_BINS, LEVELS = 12, 1024
LARGEST_FLICKER = 0.1


def _planes(capture: Capture) -> list[Array]:
    """Each channel, or a mosaic's four colours at half size."""
    return list(cv2.split(pack(linear(capture), capture.raw.pattern) if capture.raw else capture.image))


def _noise(first: Array, second: Array) -> Array:
    """SCALES x LEVELS: one frame's deviation after each blur, by brightness, from two frames of a plane."""
    step = max(first.size // 100_000, 1)
    level = blur(first + second, 1.5).ravel()[::step] / 2
    bins = np.array_split(np.argsort(level), BRIGHTNESS_BINS)
    middles = [np.median(level[part]) for part in bins]
    curves = []
    for sigma in SCALES:
        change = blur(first - second, sigma).ravel()[::step]
        spreads = [
            np.median(np.abs(change[part] - np.median(change[part]))) / (0.6745 * 2**0.5) for part in bins
        ]
        curves.append(np.interp(np.linspace(0, 1, LEVELS), middles, spreads))
    return np.array(curves, np.float32)


def _moved(planes: list[Array], means: list[Array], limits: list[list[Array]], gain: float) -> Mask:
    moved = np.zeros(means[0].shape, bool)
    for plane, mean, limit in zip(planes, means, limits, strict=True):
        for sigma, allowed in zip(SCALES, limit, strict=True):
            # A repeated border would count its noise several times over.
            change = cv2.GaussianBlur(plane * gain - mean, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
            moved |= np.abs(change) > allowed
    return moved


def burst_sample(files: Sequence[Path], read: Callable[[Path], Capture], threshold: float) -> Sample:
    """The first frame, with the mean of the others as its target, so that they share no noise.

    The files are read twice, so that memory does not grow with the burst.
    """
    first = read(files[0])
    total, previous = np.zeros_like(first.image), _planes(first)
    levels, noises = [np.mean([plane.mean() for plane in previous])], []
    for path in files[1:]:
        capture = read(path)
        if capture.image.shape != total.shape:
            raise IsptuneError(f"{path}: its size or channels differ from those of {files[0].name}")
        total += capture.image
        planes = _planes(capture)
        levels.append(np.mean([plane.mean() for plane in planes]))
        noises.append([_noise(*pair) for pair in zip(previous, planes, strict=True)])
        previous = planes
    brightness = np.maximum(levels, 1e-6)
    if (flicker := np.abs(brightness / np.median(brightness) - 1)).max() > LARGEST_FLICKER:
        raise IsptuneError(
            f"{files[flicker.argmax()]}: {flicker.max():.0%} off the others in brightness; fix the exposure"
        )

    clean = replace(first, image=total / np.float32(len(files) - 1), path=None)
    means = _planes(clean)
    # Movement only adds to a pair's difference, so the quieter pairs show the noise.
    limits = [
        [
            (threshold * curve + 0.002)[(blur(mean, 1.5).clip(0, 1) * (LEVELS - 1)).astype(np.int16)]
            for curve in curves
        ]
        for mean, curves in zip(means, np.percentile(noises, 25, axis=0).astype(np.float32), strict=True)
    ]
    moving, shares = np.zeros(means[0].shape, bool), []
    for path, level in zip(files, brightness, strict=True):
        moved = _moved(_planes(read(path)), means, limits, float(brightness[1:].mean() / level))
        shares.append(moved.mean())
        moving |= moved
    moving = grow(moving, 3)
    if moving.mean() > 0.5:
        raise IsptuneError(
            f"{files[int(np.argmax(shares))]}: the camera or most of the scene moved; leave it out"
        )
    if first.raw:
        moving = np.pad(moving.repeat(2, 0).repeat(2, 1), [(0, side % 2) for side in total.shape], "edge")
    return Sample(first, rendering(clean), ~moving)
