"""Luminance shading on a flat field, after ISO 17957, from its centre and its four corners."""

import numpy as np

from isptune.color import LINEAR_TO_XYZ
from isptune.objectives.regions import Reading, RegionMetric, Seen


class Shading(RegionMetric):
    """Percent of luminance lost from the centre to the worst corner. A brighter corner counts alike."""

    key = "field"
    lack = "is no flat field; capture an evenly lit, blank surface that fills the frame"
    bounds = (0, 100)

    def read(self, seen: list[Seen]) -> Reading:
        levels = np.array([each.color @ LINEAR_TO_XYZ[1] for each in seen]).clip(1e-6)
        corner = np.array([each.region["corner"] for each in seen])
        centre = levels[~corner].mean()
        lost = 100 * (centre - levels[corner]) / np.maximum(centre, levels[corner])
        # A field that is black or clipped is even, but not because its shading was corrected.
        return Reading(np.abs(lost).max() if 0.005 < centre < 0.995 else 100, [lost])
