"""Tripod bursts: one frame is the input, and the mean of the others is its target."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field

from isptune.capture import Capture, Image, Mask, Sample
from isptune.config.base import Folder
from isptune.datasets.base import Dataset, Item
from isptune.errors import IsptuneError
from isptune.io.folders import pictures_in
from isptune.io.rawfile import RawLayout, check_capture, read_capture

FEWEST_FRAMES = 4
BRIGHTNESS_BINS = 12
LARGEST_FLICKER = 0.1


def _planes(capture: Capture) -> Image:
    """HxWxC, with a mosaic's four colours as channels at half size."""
    from isptune.bayer import linear, pack

    return pack(linear(capture), capture.raw.pattern) if capture.raw else np.atleast_3d(capture.image)


def _moving(frame: Image, mean: Image, threshold: float) -> Mask:
    """Where one frame departs from the mean by more than noise of that brightness does. Both are HxWxC."""
    from isptune.alignment.geometry import blur

    moving = np.zeros(mean.shape[:2], bool)
    for channel in range(mean.shape[2]):
        level = np.ascontiguousarray(mean[..., channel])
        difference = frame[..., channel] - level
        level = blur(level, 1.5)
        step = max(level.size // 100_000, 1)
        order = np.array_split(np.argsort(level.ravel()[::step]), BRIGHTNESS_BINS)
        for sigma in 1, 3:  # Small things with much contrast, and large ones with little.
            smooth = blur(difference, sigma)
            levels, changes = (
                [np.median(each.ravel()[::step][part]) for part in order] for each in (level, np.abs(smooth))
            )
            # Something large that moves must not pass for the noise of its own brightness.
            noise = np.minimum(changes, 3 * np.median(changes)) / 0.6745
            limit = threshold * np.interp(np.linspace(0, 1, 1024), levels, noise) + 0.002
            moving |= np.abs(smooth) > limit[(level.clip(0, 1) * 1023).astype(np.int16)]
    return moving


def _load(files: Sequence[Path], layout: RawLayout | None, threshold: float) -> Sample:
    """Two passes over the files, so that memory does not grow with the burst."""
    from isptune.alignment.geometry import grow
    from isptune.alignment.pairs import rendering

    first = read_capture(files[0], layout)
    total = np.zeros_like(first.image)
    for path in files[1:]:
        image = read_capture(path, layout).image
        if image.shape != total.shape:
            raise IsptuneError(f"{path}: its size or channels differ from those of {files[0].name}")
        total += image
    clean = replace(first, image=total / np.float32(len(files) - 1), path=None)
    mean = _planes(clean)
    moving, levels = np.zeros(mean.shape[:2], bool), []
    worst = 0.0, files[0]
    for path in files:
        frame = _planes(read_capture(path, layout))
        levels.append(max(float(frame.mean()), 1e-6))
        moved = _moving(frame * np.float32(mean.mean() / levels[-1]), mean, threshold)
        worst = max(worst, (float(moved.mean()), path))
        moving |= moved
    flicker = np.abs(np.array(levels) / np.median(levels) - 1)
    if flicker.max() > LARGEST_FLICKER:
        raise IsptuneError(
            f"{files[flicker.argmax()]}: its brightness is {flicker.max():.0%} off the other frames'; fix the exposure"
        )
    moving = grow(moving, 3)
    if moving.mean() > 0.5:
        raise IsptuneError(
            f"{worst[1]}: the camera or most of the scene moved; {moving.mean():.0%} of the burst is unusable"
        )
    if first.raw:
        missing = [(0, side % 2) for side in total.shape]
        moving = np.pad(moving.repeat(2, 0).repeat(2, 1), missing, "edge")
    return Sample(first, rendering(clean), ~moving)


class Burst(Dataset):
    """A folder of frames, or a folder with one such folder for each scene."""

    shorthand = "folder"

    folder: Folder
    raw: RawLayout | None = None
    threshold: float = Field(6, ge=3, le=100)
    """A pixel has moved where any frame is this many deviations of the noise from the mean."""

    def items(self) -> list[Item]:
        folders = sorted(
            path for path in self.folder.iterdir() if path.is_dir() and not path.name.startswith(".")
        )
        bursts = {folder: files for folder in (self.folder, *folders) if (files := pictures_in(folder))}
        if not bursts:
            raise IsptuneError(f"{self.folder}: holds no frames, and no folders of frames")
        for folder, files in bursts.items():
            if len(files) < FEWEST_FRAMES:
                raise IsptuneError(
                    f"{folder}: holds {len(files)} frames, and a burst needs {FEWEST_FRAMES} or more"
                )
            for path in files:
                check_capture(path, self.raw)
        return [
            Item(folder.name, folder.name, partial(_load, files, self.raw, self.threshold), tuple(files))
            for folder, files in bursts.items()
        ]
