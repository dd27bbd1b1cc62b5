"""Grey error: the chroma C*ab of what should be neutral, in CIELAB (ISO/CIE 11664-4)."""

from typing import Any

import numpy as np

from isptune.capture import Sample
from isptune.chart.regions import Region, truest
from isptune.color import linear_to_lab
from isptune.objectives.color_accuracy import exposure, patch_figure
from isptune.objectives.regions import Reading, Seen
from isptune.objectives.shading import FieldMetric, tints


class GreyError(FieldMetric):
    """The mean over a chart's greys, at their right exposure. Of a flat field, the worst block's."""

    key = "greys"
    lack = "has no grey patches; capture a ColorChecker, a grey scale or the page that `isptune chart` writes"

    def listed(self, sample: Sample) -> list[Region]:
        return sample.labels.get("field") or super().listed(sample)

    def choose(self, regions: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
        greys = truest([grey for _, grey in regions])
        return [pair for pair in regions if pair[1] in greys]

    def read(self, seen: list[Seen]) -> Reading:
        if "level" not in seen[0].region:
            field = self.field(seen[0])
            return Reading(
                max(np.hypot(*tints(field.blocks).T).max(), field.lost), [tints(field.cells).ravel()]
            )
        colors = np.array([each.color for each in seen])
        lab = linear_to_lab(colors / exposure(colors, np.array([each.region["level"] for each in seen])))
        chroma = np.hypot(*lab[:, 1:].T)
        return Reading(chroma.mean(), [lab[:, 1:].ravel()], patch_figure(seen, lab, lab * (1, 0, 0), chroma))
