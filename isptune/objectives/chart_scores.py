"""Every metric that the charts in one picture allow."""

from functools import cache

import cv2
import numpy as np

from isptune.bayer import linear
from isptune.capture import Capture, Image, Sample
from isptune.chart.regions import Region
from isptune.chart.view import View
from isptune.chart.windows import chart_windows
from isptune.color import linear_to_srgb, transform
from isptune.objectives import METRICS
from isptune.objectives.base import NoRegions
from isptune.registry import resolve

OF_DETAIL = (
    *(f"{name}{place}" for name in ("mtf50", "overshoot") for place in ("", "_centre", "_corners")),
    "texture",
)
MEASURED = (*OF_DETAIL, "snr", "visual_noise", "color_accuracy", "grey_error", "shading", "color_shading")


def _shown(sample: Sample, detail: bool) -> Image:
    """A window as sRGB. A mosaic's detail is that of its green pixels, and its colours are interpolated."""
    capture, window = sample.capture, sample.window
    assert window
    if not (raw := capture.raw):
        return sample.cut(capture.image)
    if detail:
        return linear_to_srgb(View(capture).plane(window.slices))
    codes = np.rint(sample.cut(capture.image) * 65535).astype(np.uint16)
    rgb = cv2.demosaicing(codes, getattr(cv2, f"COLOR_Bayer{raw.pattern}2RGB")) / np.float32(65535)
    return linear_to_srgb(transform(linear(Capture(rgb, raw)), np.reshape(raw.matrix, (3, 3)) * raw.gains))


def chart_scores(
    capture: Capture, regions: dict[str, list[Region]], names: tuple[str, ...] = MEASURED
) -> dict[str, float]:
    samples = list(chart_windows(Sample(capture, None, labels={"shot": "", **regions}))) if regions else []
    shown = cache(lambda detail: [_shown(sample, detail) for sample in samples])
    scores = {}
    for name in names:
        kind = resolve(METRICS[name])
        try:
            scorer = kind(samples, kind.Options())
        except NoRegions:
            continue
        if capture.raw:  # It is linear already.
            scorer.scales.clear()
        scores[name] = round(scorer.score(shown(name in OF_DETAIL)), 4)
    return scores
