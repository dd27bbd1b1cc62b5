"""Naming the capture that spoils a calibration."""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from isptune.alignment.geometry import Array, blur, grow
from isptune.bayer import linear
from isptune.capture import Capture, Mask
from isptune.chart.patterns import SHIFTS, Patterns
from isptune.chart.view import block_means
from isptune.color import luma, srgb_to_linear
from isptune.errors import IsptuneError

MOST_CLIPPED = 0.02
"""The share of the screen that may be saturated."""


@dataclass(frozen=True)
class Frame:
    """What is kept of one capture."""

    label: str
    """Its file, for messages."""
    size: tuple[int, ...]
    """The capture's own height and width."""
    light: Array
    """Linear brightness, shrunk by a whole factor."""
    clipped: Mask


def shrink_factor(size: tuple[int, ...]) -> int:
    """A lens's map is smooth, so about 4 megapixels of it are plenty."""
    return int(np.ceil((size[0] * size[1] / 4e6) ** 0.5))


def frame_of(capture: Capture, label: str) -> Frame:
    image, factor = capture.image, shrink_factor(capture.image.shape)
    # A large image is sampled for clipping, with an odd step so as to meet every colour of a mosaic.
    saturated = image[:: 2 * factor - 1, :: 2 * factor - 1] >= 0.995
    if capture.raw:
        light = block_means(cv2.GaussianBlur(linear(capture), (3, 3), 0), factor)
    else:
        light = luma(srgb_to_linear(block_means(image, factor)))
    clipped: Array = np.atleast_3d(saturated).max(2).astype(np.uint8)
    spread = cv2.resize(clipped, light.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0
    return Frame(label, image.shape[:2], light.astype(np.float32), spread)


def check_clipping(frame: Frame, screen: Mask) -> None:
    if (share := frame.clipped[screen].mean()) > MOST_CLIPPED:
        raise IsptuneError(f"{frame.label}: clipped over {share:.0%} of the screen; shorten the exposure")


def find_screen(frames: dict[str, Frame], patterns: Patterns) -> Mask:
    """The largest area that lights up. Smaller ones are reflections."""
    white, black = frames["white"], frames["black"]
    for frame in frames.values():
        if frame.size != white.size:
            sizes = [f"{size[1]}x{size[0]}" for size in (frame.size, white.size)]
            raise IsptuneError(f"{frame.label}: is {sizes[0]}, but {white.label} is {sizes[1]}")
    span = blur(white.light - black.light, 1)
    waves = np.mean([frames[name].light[::4, ::4] for name in patterns.waves(0)], axis=0)
    lowest, middle = np.percentile(waves - black.light[::4, ::4], [0.5, 99.5])
    bright = np.percentile(span[::4, ::4], 99.5)
    if middle < -2 * lowest:
        raise IsptuneError(f"{black.label}: no darker than the other captures; is it the black pattern?")
    if bright < 1.2 * middle and not white.clipped.any():
        raise IsptuneError(f"{white.label}: no brighter than the other captures; is it the white pattern?")
    _, parts, stats, _ = cv2.connectedComponentsWithStats((span > 0.1 * bright).view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    if not len(areas) or areas.max() < 2500:
        raise IsptuneError(f"{white.label}: shows no screen, or one of under 50x50 pixels; move closer")
    return parts == 1 + areas.argmax()


def _edge_width(level: Array, screen: Mask) -> float:
    """The pixels that a stripe's edge takes from a quarter to three quarters bright."""
    smooth = blur(level, 1)
    bright = smooth > 0.5
    rim = grow(bright, 1) & grow(~bright, 1) & screen
    slope = np.hypot(*(cv2.Sobel(smooth, -1, axis, 1 - axis, scale=1 / 8)[rim] for axis in (0, 1)))
    return float(0.5 / max(np.median(slope), 1e-6)) if rim.any() else np.inf


def _outline_sharpness(light: Array, screen: Mask) -> float:
    rim = grow(screen, 3) & grow(~screen, 3)
    steps = cv2.morphologyEx(blur(light, 0.7), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return float(np.percentile(steps[rim], 90)) if rim.any() else 0.0


def check_patterns(frames: dict[str, Frame], patterns: Patterns, screen: Mask) -> float:
    """Raise for a capture that is clipped, blurred, repeated or otherwise exposed. Give the edge width."""
    for name in sorted(frames, key=lambda name: name != "white"):
        check_clipping(frames[name], screen)
    black = frames["black"].light
    span = np.maximum(blur(frames["white"].light - black, 1), 1e-6)
    core = ~grow(~screen, 4)
    picked = np.flatnonzero(core)[:: max(core.sum() // 50_000, 1)]
    stripes = [name for name in patterns.names if name not in ("black", "white")]
    levels, widths = {}, {}
    for name in stripes:
        level = (frames[name].light - black) / span
        levels[name] = level.ravel()[picked]
        if name.startswith("gray"):
            widths[name] = _edge_width(level, core)

    def refuse(name: str, cause: str) -> IsptuneError:
        return IsptuneError(f"{frames[name].label}: {cause}")

    usual = float(np.median(list(widths.values())))
    for name in stripes:
        # A camera that sees only part of the screen may rightly see none of the widest stripes' edges.
        wide = name.startswith("gray") and int(name[6:]) < 2 and abs(levels[name].mean() - 0.5) > 0.3
        if levels[name].std() < 0.03 and not wide:
            raise refuse(name, "shows no stripes: it is blurred, or of another pattern")
    for name, width in widths.items():
        # Steep perspective makes one axis's edges softer than the other's, so each has its own norm.
        norm = np.median([other for key, other in widths.items() if key[5] == name[5]])
        if np.isfinite(width) and width > 1.6 * norm:
            raise refuse(name, f"blurred: its edges are {width:.1f} pixels wide, and the others' {norm:.1f}")
    outline = _outline_sharpness(frames["white"].light, screen)
    summed = sum((frames[name].light for name in patterns.waves(0)), np.zeros_like(black)) * (2 / SHIFTS)
    if outline < 0.65 * _outline_sharpness(summed - black, screen):
        raise refuse("white", "blurred: the screen's outline is softer than in the other captures")
    for first, second in combinations(stripes, 2):
        if np.corrcoef(levels[first], levels[second])[0, 1] > 0.95:
            raise refuse(second, f"shows the same pattern as {frames[first].label}")
    for axis in 0, 1:
        means, contrasts = (
            np.array([f(levels[name]) for name in patterns.waves(axis)]) for f in (np.mean, np.std)
        )
        if (drift := np.abs(means / np.median(means) - 1)).max() > 0.12:
            raise refuse(patterns.waves(axis)[drift.argmax()], "exposed unlike the others; fix the exposure")
        if contrasts.min() < 0.85 * np.median(contrasts) or contrasts.max() < 0.07:
            raise refuse(
                patterns.waves(axis)[contrasts.argmin()], "blurred: its waves have lost their contrast"
            )
        # Opposite shifts add up to white. A pair that does not has moved against the rest.
        waves, half = np.array([levels[name] for name in patterns.waves(axis)]), SHIFTS // 2
        ripples = np.abs((waves[:half] + waves[half:]) @ (waves - means[:, None]).T).max(1) / len(picked)
        if ripples.max() > 0.25 * np.median(contrasts) ** 2 and ripples.max() > 3 * np.median(ripples):
            pair = patterns.waves(axis)[int(ripples.argmax()) :: half]
            raise refuse(pair[1], f"does not fit {frames[pair[0]].label}: the camera moved for one of them")
    return usual
