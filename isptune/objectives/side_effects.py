"""Harm that a new setting does to an ordinary picture, found by comparing it with the old setting's.

Pictures are sRGB, and are measured in CIELAB. Each threshold is about where the change shows side by side.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image, Sample

BLOCK = 16
LEAST_BLOCKS = 8
"""A finding needs at least this many blocks, and one in 500."""
CAST = 3.0
NOISE_RATIO, LEAST_NOISE = 1.25, 0.25
TEXTURE_RATIO = 0.65
CLIPPED, CRUSHED = 0.01, 0.01
HUES = ("red", "orange", "yellow", "green", "green", "cyan", "blue", "purple", "magenta")
HUE_STARTS = (10, 50, 80, 110, 150, 180, 230, 295, 335)
Plane = NDArray[Any]
PRICES = {"noise": ("mtf50", "texture"), "texture": ("snr", "visual_noise")}


@dataclass(frozen=True)
class SideEffect:
    """One visible change to one picture that the job did not aim at."""

    kind: str
    size: float
    place: str
    words: str
    """A whole clause, with the size and the place."""
    cost_of: str | None
    """The job's metric that this is a fair price of. None is harm, which stops the result from shipping."""


def _means(plane: Plane) -> Plane:
    rows, columns = (side // BLOCK for side in plane.shape[:2])
    inside = plane[: rows * BLOCK, : columns * BLOCK]
    return cv2.resize(inside, (columns, rows), interpolation=cv2.INTER_AREA).reshape(rows * columns, -1)


class _Blocks:
    """A picture's statistics in each block. Energies are mean squares, of L* and of a* and b* together."""

    def __init__(self, image: Image) -> None:
        rgb = np.clip(np.dstack([image] * 3) if image.ndim == 2 else image, 0, 1, dtype=np.float32)
        brightest = np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
        self.clipped = np.mean(brightest > 254 / 255)
        lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
        smooth = cv2.GaussianBlur(lab, (0, 0), 1.5)
        means, fine = _means(lab), _means(np.square(lab - smooth))
        self.lightness, self.colour = means[:, 0], means[:, 1:]
        self.fine, self.fine_colour = fine[:, 0], fine[:, 1:].sum(axis=1)
        light = np.ascontiguousarray(smooth[..., 0])
        self.coarse = _means(np.square(light - cv2.GaussianBlur(light, (0, 0), 5)))[:, 0]

    @property
    def chroma(self) -> Plane:
        return np.hypot(*self.colour.T)


def _enough(blocks: Plane) -> bool:
    return bool(blocks.sum() >= max(LEAST_BLOCKS, len(blocks) / 500))


def _casts(before: _Blocks, after: _Blocks) -> Iterator[tuple[str, float, str]]:
    """Shadows and highlights should be near grey. Greys between them may move with the whole picture."""
    rebalanced = np.hypot(*after.colour.mean(axis=0)) < np.hypot(*before.colour.mean(axis=0)) + CAST / 2
    tones = {
        "the shadows": np.maximum(before.lightness, after.lightness) < 15,
        "the highlights": np.minimum(before.lightness, after.lightness) > 90,
        "the greys": (abs(before.lightness - 52) < 37) & (before.chroma < 5) & (not rebalanced),
    }
    for name, blocks in tones.items():
        if _enough(blocks):
            old, new = (np.median(side.colour[blocks], axis=0) for side in (before, after))
            if np.hypot(*new) > 1.2 * np.hypot(*old) + CAST:
                hue = HUES[np.searchsorted(HUE_STARTS, np.degrees(np.arctan2(new[1], new[0])) % 360) - 1]
                words = f"{name} turn {hue} (chroma {np.hypot(*old):.0f} to {np.hypot(*new):.0f})"
                yield "hue", np.hypot(*new) - np.hypot(*old), words


def _detail(before: _Blocks, after: _Blocks) -> Iterator[tuple[str, float, str]]:
    """Noise is the fine energy of the flattest blocks. Texture is the fine energy above it in busier ones."""
    sides = before, after
    usable = np.all([abs(side.lightness - 50) < 47 for side in sides], axis=0)
    if usable.sum() < 4 * LEAST_BLOCKS:
        return
    structure = np.sqrt(before.coarse * after.coarse)
    flat = usable & (structure <= np.quantile(structure[usable], 0.2))
    for name, key in (("noise", "fine"), ("colour noise", "fine_colour")):
        old, new = (np.sqrt(np.median(getattr(side, key)[flat])) for side in sides)
        if new > max(NOISE_RATIO * old, old + LEAST_NOISE):
            yield "noise", new - old, f"{name} rises from {old:.1f} to {new:.1f} (deviation in CIELAB)"
    floors = [np.median(side.fine[flat]) for side in sides]
    # Noise, however strong, has little coarse energy beside its fine.
    busy = usable & (before.fine > 2 * floors[0] + 0.25) & (before.coarse > 0.2 * before.fine)
    if _enough(busy):
        # Less the tone curve's slope, so that lower contrast is no loss of texture.
        curve = np.polynomial.Polynomial.fit(before.lightness[usable], after.lightness[usable], 3)
        slope = np.clip(curve.deriv()(before.lightness[busy]), 0.1, 1)
        old, new = (np.maximum(side.fine[busy] - floor, 0) for side, floor in zip(sides, floors, strict=True))
        # A low quantile, since many of these blocks hold edges, which denoising spares.
        if (kept := np.quantile(np.sqrt(new / old) / slope, 0.15)) < TEXTURE_RATIO:
            yield "texture", 1 - kept, f"fine texture loses {1 - kept:.0%} of its contrast in places"


def side_effects(default: Image, tuned: Image, sample: Sample, asked: Collection[str]) -> list[SideEffect]:
    """What `tuned` does to one whole frame beyond what a job with the metrics `asked` aims at."""
    if min(default.shape[:2]) < BLOCK:
        return []
    target = sample.target if sample.target is not None and sample.target.shape == tuned.shape else default
    if np.square(tuned - target).mean() < np.square(default - target).mean():
        return []
    before, after = _Blocks(default), _Blocks(tuned)
    found = [*_casts(before, after), *_detail(before, after)]
    if (clipped := after.clipped - before.clipped) > CLIPPED:
        found.append(("clipping", clipped, f"clipped pixels rise by {clipped:.0%}"))
    if (crushed := np.mean((before.lightness > 3) & (after.lightness < 1))) > CRUSHED:
        found.append(("clipping", crushed, f"{crushed:.0%} of the picture is crushed to black"))
    return [
        SideEffect(kind, float(size), "", words, next((m for m in PRICES.get(kind, ()) if m in asked), None))
        for kind, size, words in found
    ]
