"""Grey error: the mean chroma C*ab of a chart's greys, in CIELAB (ISO/CIE 11664-4)."""

from typing import Any

import numpy as np

from isptune.chart.regions import truest
from isptune.color import linear_to_lab
from isptune.objectives.color_accuracy import patch_figure
from isptune.objectives.regions import Reading, RegionMetric, Seen


class GreyError(RegionMetric):
    key = "greys"
    lack = "has no grey patches; capture a ColorChecker, a grey scale or the page that `isptune chart` writes"

    def choose(self, regions: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
        greys = truest([grey for _, grey in regions])
        return [pair for pair in regions if pair[1] in greys]

    def read(self, seen: list[Seen]) -> Reading:
        lab = linear_to_lab(np.array([each.color for each in seen]))
        chroma = np.hypot(*lab[:, 1:].T)
        return Reading(chroma.mean(), [lab[:, 1:].ravel()], patch_figure(seen, lab, lab * (1, 0, 0), chroma))
