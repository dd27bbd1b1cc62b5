"""The charts in one picture, and all that they show of its camera."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from isptune.capture import Capture
from isptune.chart.cards import Card
from isptune.chart.regions import Outline, Region, truest, upright
from isptune.chart.sensor import noise_profile
from isptune.chart.survey import Found, survey, why_empty
from isptune.chart.tone import scale_of
from isptune.chart.view import View
from isptune.chart.windows import place
from isptune.color import LINEAR_TO_XYZ, linear_to_srgb
from isptune.errors import IsptuneError, about
from isptune.io.rawfile import RawLayout, read_capture

Scorer = Callable[..., dict[str, float]]
"""`isptune.objectives.chart_scores.chart_scores`."""


def read_charts(path: Path, layout: RawLayout | None, card: Card) -> tuple[Capture, Found]:
    capture = read_capture(path, layout)
    if not capture.raw and 0 < (peak := round(float(capture.image.max()) * 65535)) < 2**12:
        raise IsptuneError(
            f"{path}: its brightest value is {peak} of 65535, which looks like 10 or 12 bits in 16-bit words;"
            " scale it to 16 bits, or give the --layout of a mosaic"
        )
    with about(path):
        found = survey(View(capture), card)
    if found.checker and not capture.raw:  # In a finished picture, a clipped patch is a colour error.
        patches = replace(found.checker, clipped=[]).regions(card)["patches"]
        found = replace(found, regions=found.regions | {"patches": patches})
    return capture, found


def _calibration(capture: Capture, found: Found) -> dict[str, Any]:
    view, figures = View(found.with_black(capture)), dict[str, Any]()
    if found.black:
        figures["black_level"] = found.black
    if capture.raw and found.black and not found.checker:
        figures["white_level"] = capture.raw.white
    if capture.raw and (white := found.white(view)) is not None and white.min() > 0:
        figures["gains"] = (white[1] / white[::2]).round(4).tolist()
        if noise := noise_profile(view, [*found.regions["greys"], *found.regions.get("patches", [])]):
            figures["noise_profile"] = noise
    scale = truest(scale_of(found.regions))
    if tone := [
        (grey["level"], view.color(grey["outline"])) for grey in scale if grey.keys() & {"name", "printed"}
    ]:
        shown = [color[1] if capture.raw else linear_to_srgb(color @ LINEAR_TO_XYZ[1]) for _, color in tone]
        figures["tone"] = sorted(np.transpose([[level for level, _ in tone], shown]).round(4).tolist())
    return figures


def measure_file(path: Path, layout: RawLayout | None, card: Card, scores: Scorer) -> dict[str, Any]:
    """One object of `isptune measure --json`."""
    stated, found = read_charts(path, layout, card)
    capture, regions = found.controlled(stated, balance=not (layout and layout.gains)), found.regions
    frame = place(capture, (0, 0))
    size = frame["size"][:: -1 if frame["orientation"] >= 5 else 1]

    def centre(outline: Outline) -> list[float]:
        return list((upright(outline, frame).mean(0) * size - 0.5).round(1).tolist())

    def described(edge: Region) -> dict[str, Any]:
        x, y = centre(edge["outline"])
        alone = {"edges": [edge], "greys": scale_of(regions)}
        return {"x": x, "y": y, "place": edge["place"]} | scores(capture, alone, ("mtf50", "overshoot"))

    notes = [*found.faults.values(), *found.hints.values()]
    return {
        "file": str(path),
        "patches": found.checker and [*map(centre, found.checker.outlines)],
        "edges": sorted(map(described, regions.get("edges", [])), key=lambda edge: (edge["y"], edge["x"])),
        **scores(capture, regions),
        **_calibration(stated, found),
        "notes": notes if regions or found.black or found.faults else [why_empty(found)],
    }
