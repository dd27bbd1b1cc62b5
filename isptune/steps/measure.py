"""The charts in one picture, and every metric that they allow."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from isptune.bayer import linear
from isptune.capture import Capture, Image, Sample
from isptune.chart.colorchecker import Edition
from isptune.chart.control import controlled
from isptune.chart.regions import Region, upright
from isptune.chart.survey import checker_regions, survey, why_empty
from isptune.chart.view import View
from isptune.chart.windows import chart_windows, place
from isptune.color import linear_to_srgb, transform
from isptune.datasets.printed import named
from isptune.errors import IsptuneError
from isptune.io.rawfile import RawLayout, read_capture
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


def _scores(capture: Capture, regions: dict[str, list[Region]], names: tuple[str, ...]) -> dict[str, float]:
    samples = list(chart_windows(Sample(capture, None, labels={"shot": "", **regions}))) if regions else []
    scores = {}
    for name in names:
        kind = resolve(METRICS[name])
        own = [sample for sample in samples if kind.key in sample.labels]
        try:
            scorer = kind(own, kind.Options())
        except NoRegions:
            continue
        scores[name] = round(scorer.score([_shown(sample, name in OF_DETAIL) for sample in own]), 4)
    return scores


def measure_file(path: Path, layout: RawLayout | None, edition: Edition) -> dict[str, Any]:
    """One object of `isptune measure --json`."""
    capture = read_capture(path, layout)
    with named(path):
        if not capture.raw and 0 < (peak := round(float(capture.image.max()) * 65535)) < 2**12:
            raise IsptuneError(
                f"its brightest value is {peak} of 65535, which looks like 10 or 12 bits in 16-bit words;"
                " scale it to 16 bits, or give the --layout of a mosaic"
            )
        found = survey(View(capture), edition)
    regions, checker = found.regions, found.checker
    if checker and not capture.raw:  # In a finished picture, a clipped patch is one of its colour errors.
        regions = regions | {"patches": checker_regions(replace(checker, clipped=[]), edition)["patches"]}
    capture = controlled(capture, found, balance=not (layout and layout.gains))
    frame = place(capture, (0, 0))
    size = frame["size"][:: -1 if frame["orientation"] >= 5 else 1]

    def centre(outline: Any) -> list[float]:
        return (upright(outline, frame).mean(0) * size - 0.5).round(1).tolist()

    edges = [
        dict(zip("xy", centre(edge["outline"]), strict=True)) | _scores(capture, {"edges": [edge]}, OF_DETAIL)
        for edge in regions.get("edges", [])
    ]
    notes = list(found.faults.values()) or ([] if regions else [why_empty(found)])
    return {
        "file": str(path),
        "patches": checker and [centre(outline) for outline in checker.outlines],
        "edges": sorted(edges, key=lambda edge: (edge["y"], edge["x"])),
        **_scores(capture, regions, MEASURED),
        "notes": notes or list(found.hints.values()),
    }
