"""Every metric that the charts in one picture allow."""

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

OF_DETAIL = ("mtf50", "overshoot", "texture")
MEASURED = (*OF_DETAIL, "snr", "visual_noise", "color_accuracy", "grey_error", "shading")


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


def chart_scores(capture: Capture, regions: dict[str, list[Region]]) -> dict[str, float]:
    samples = list(chart_windows(Sample(capture, None, labels={"shot": "", **regions}))) if regions else []
    scores = {}
    for name in MEASURED:
        kind = resolve(METRICS[name])
        own = [sample for sample in samples if kind.key in sample.labels]
        try:
            scorer = kind(own, kind.Options())
        except NoRegions:
            continue
        scores[name] = round(scorer.score([_shown(sample, name in OF_DETAIL) for sample in own]), 4)
    return scores
