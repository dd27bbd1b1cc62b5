"""The chart as the sensor should see it: the per-pixel target, its mask and its regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import find_objects

from isptune.alignment.check import misalignment
from isptune.alignment.correlation import correlation
from isptune.alignment.geometry import Array, blur, grow, resize, sample
from isptune.capture import Capture, Mask, Sample
from isptune.chart.decode import ScreenMap
from isptune.chart.display import Display
from isptune.chart.faults import Frame, check_clipping, frame_of
from isptune.chart.rainbow import Chart
from isptune.chart.regions import Outline, inscribed, outline, pixels
from isptune.chart.view import View
from isptune.color import linear_to_srgb
from isptune.errors import IsptuneError


@dataclass(frozen=True)
class Screen:
    map: ScreenMap
    display: Display


def _resample(light: Array, positions: Array, valid: Mask) -> Array:
    """The mean of the display's light over each sensor pixel."""
    across, down = (cv2.Sobel(positions, -1, 1 - axis, axis, ksize=1, scale=0.5) for axis in (0, 1))
    reach = np.percentile(np.maximum(np.abs(across[::4, ::4]), np.abs(down[::4, ::4]))[valid[::4, ::4]], 95)
    count = int(np.clip(np.ceil(1.3 * reach), 1, 6))
    offsets = ((np.arange(count) + 0.5) / count - 0.5).tolist()
    total = np.zeros((*valid.shape, 3), np.float32)
    for dx, dy in product(offsets, offsets):
        total += sample(light, positions + dx * across + dy * down)
    return total / count**2


def _region_numbers(chart: Chart, screen: ScreenMap) -> Array:
    """HxW: 1 for the ellipses, then the wedges, then the middles of the patches; otherwise 0."""
    numbers = np.zeros(chart.picture.shape[:2], np.uint8)
    regions = chart.regions
    boxes = [regions.ellipses, *regions.wedges, *regions.patches]
    for number, (left, top, right, bottom) in enumerate(boxes, 1):
        inset = 0.25 if number > 1 + len(regions.wedges) else 0.02
        dx, dy = round(inset * (right - left)), round(inset * (bottom - top))
        numbers[top + dy : bottom - dy, left + dx : right - dx] = number
    return sample(numbers, screen.positions, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT) * screen.valid


def _black_region(screens: Sequence[Screen], frame: Frame) -> Mask | None:
    """Part of the dark surround, if the frame shows one and the room was dark."""
    lit = np.any([screen.map.lit for screen in screens], axis=0)
    light = cv2.resize(blur(frame.light, 4), lit.shape[::-1])
    dark = ~grow(lit, max(min(lit.shape) // 40, 6)) & (light < 0.02 * light[lit].mean())
    box = inscribed(dark)
    if box is None or min(box[2:]) < 8:
        return None
    left, top, width, height = box
    side = max(min(lit.shape) // 6, 8)
    top, left = top + max(height - side, 0) // 2, left + max(width - side, 0) // 2
    region = np.zeros_like(lit)
    region[top : top + min(height, side), left : left + min(width, side)] = True
    return region


def _exposure(capture: Capture, expected: Array, greys: list[Outline]) -> float:
    """How much brighter the grey patches came out in a mosaic than `expected`. 1 for a developed picture."""
    if not capture.raw or not greys:
        return 1.0
    seen = sum(View(capture).color(grey)[1] for grey in greys)
    return float(seen / sum(pixels(expected, grey).mean() for grey in greys))


def _check_chart(frame: Frame, result: Sample, screens: Sequence[Screen], expected: Array) -> None:
    """Raise if the capture is of another chart, from another position, or much softer than the patterns'."""
    cause = misalignment(Sample(result.capture, result.target, result.mask))
    # Any two charts share their layout, so only the ellipses tell them apart.
    ellipses = np.zeros(frame.size, np.uint8)
    for left, top, across, down in result.labels["detail"]:
        ellipses[top : top + down, left : left + across] = 1
    core = cv2.resize(ellipses, expected.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0
    if not core.any():
        raise IsptuneError(f"{frame.label}: the chart's ellipses are out of view; aim the camera at them")
    width = screens[0].map.edge_width
    sigmas = [0.5 * width, 0.8 * width, 1.3 * width, 2.5 * width]
    seen = blur(frame.light, 1)
    fits = []
    for sigma in sigmas:
        first, second = [(plane - blur(plane, 3 * width))[core] for plane in (seen, blur(expected, sigma))]
        fits.append(correlation(first, second))
    if cause or max(fits) < 0.5:
        reason = cause or "it shows something else"
        raise IsptuneError(
            f"{frame.label}: does not fit the patterns ({reason}); the wrong chart, or the camera moved"
        )
    if np.argmax(fits) > 1:
        raise IsptuneError(f"{frame.label}: blurred: much softer than the captures of the patterns")


def chart_sample(
    capture: Capture, label: str, charts: Sequence[Chart], screens: Sequence[Screen], keep_shading: bool
) -> Sample:
    """The target, mask and labels for a capture of `charts`, one on each screen.

    The target of a mosaic is as bright as the capture was exposed, which is not an ISP's business.
    """
    size = screens[0].map.valid.shape
    if capture.image.shape[:2] != size:
        raise IsptuneError(
            f"{label}: its size differs from that of the patterns' captures, {size[1]}x{size[0]}"
        )
    frame = frame_of(capture, label)
    light, mask = np.zeros((*size, 3), np.float32), np.zeros(size, bool)
    expected = np.zeros(size, np.float32)
    labels: dict[str, Any] = {"detail": [], "wedges": [], "patches": []}
    for chart, screen in zip(charts, screens, strict=True):
        area = find_objects(screen.map.valid.view(np.uint8))[0]
        valid, shading = screen.map.valid[area], screen.map.shading[area]
        check_clipping(frame, cv2.resize(screen.map.valid.view(np.uint8), frame.light.shape[::-1]) > 0)
        emitted = screen.display.light(chart.picture)
        for (left, top, right, bottom), codes in zip(
            chart.regions.patches, chart.regions.colors, strict=True
        ):
            emitted[top:bottom, left:right] = screen.display.patch(codes)
        seen = _resample(emitted, screen.map.positions[area], valid)
        np.copyto(expected[area], seen[..., 1] * shading, where=valid)

        numbers = _region_numbers(chart, screen.map)
        first_patch = 2 + len(chart.regions.wedges)
        if box := inscribed(numbers == 1):
            labels["detail"].append(box)
        labels["wedges"] += filter(None, (outline(numbers == number) for number in range(2, first_patch)))
        patches = [
            (shape, codes)
            for number, codes in enumerate(chart.regions.colors, first_patch)
            if (shape := outline(numbers == number))
        ]
        exposure = _exposure(capture, expected, [shape for shape, codes in patches if np.ptp(codes) == 0])
        seen *= exposure * shading[..., None] if keep_shading else exposure
        np.copyto(light[area], seen, where=valid[..., None])
        mask[area] |= valid
        for shape, _ in patches:
            labels["patches"].append(
                {"outline": shape, "color": pixels(light, shape).mean(0, float).round(6).tolist()}
            )

    if (black := _black_region(screens, frame)) is not None:
        mask |= black
        labels["patches"].append({"outline": outline(black), "color": [0.0, 0.0, 0.0]})
    result = Sample(capture, linear_to_srgb(np.clip(light, 0, 1, out=light)), mask, labels=labels)
    _check_chart(frame, result, screens, resize(expected, frame.light.shape))
    return result
