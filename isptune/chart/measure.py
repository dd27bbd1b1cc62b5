"""The charts in one picture, and every metric that they allow."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from isptune.chart.colorchecker import Edition
from isptune.chart.control import controlled
from isptune.chart.regions import Region, upright
from isptune.chart.survey import checker_regions, survey, why_empty
from isptune.chart.view import View
from isptune.chart.windows import place
from isptune.errors import IsptuneError
from isptune.io.rawfile import RawLayout, read_capture

OF_EDGES = ("mtf50", "overshoot")
Scorer = Callable[..., dict[str, float]]


def measure_file(path: Path, layout: RawLayout | None, edition: Edition, scores: Scorer) -> dict[str, Any]:
    """One object of `isptune measure --json`."""
    capture = read_capture(path, layout)
    try:
        if not capture.raw and 0 < (peak := round(float(capture.image.max()) * 65535)) < 2**12:
            raise IsptuneError(
                f"its brightest value is {peak} of 65535, which looks like 10 or 12 bits in 16-bit words;"
                " scale it to 16 bits, or give the --layout of a mosaic"
            )
        found = survey(View(capture), edition)
    except IsptuneError as error:
        raise IsptuneError(f"{path}: {error}") from None
    regions, checker = found.regions, found.checker
    if checker and not capture.raw:  # In a finished picture, a clipped patch is one of its colour errors.
        regions = regions | {"patches": checker_regions(replace(checker, clipped=[]), edition)["patches"]}
    capture = controlled(capture, found, balance=not (layout and layout.gains))
    frame = place(capture, (0, 0))
    size = frame["size"][:: -1 if frame["orientation"] >= 5 else 1]

    def centre(outline: Any) -> list[float]:
        return (upright(outline, frame).mean(0) * size - 0.5).round(1).tolist()

    def of_edge(edge: Region) -> dict[str, float]:
        return scores(
            capture,
            {kind: regions.get(kind, []) for kind in ("greys", "patches")} | {"edges": [edge]},
            OF_EDGES,
        )

    edges = [
        dict(zip("xy", centre(edge["outline"]), strict=True)) | of_edge(edge)
        for edge in regions.get("edges", [])
    ]
    notes = list(found.faults.values()) or ([] if regions else [why_empty(found)])
    return {
        "file": str(path),
        "patches": checker and [centre(outline) for outline in checker.outlines],
        "edges": sorted(edges, key=lambda edge: (edge["y"], edge["x"])),
        **scores(capture, regions),
        "notes": notes or list(found.hints.values()),
    }
