"""Colour accuracy: CIEDE2000 (CIE 142) between each patch's mean in linear light and its reference."""

from typing import Any

import numpy as np
from pydantic import Field

from isptune.chart.cards import is_grey
from isptune.chart.regions import Region
from isptune.color import LINEAR_TO_XYZ, Colors, delta_e76, delta_e2000, linear_to_lab
from isptune.config.base import Section
from isptune.objectives.regions import Reading, RegionMetric, Seen

CHECKER_MEASUREMENTS = 24 * 3
"""More shots show the same colours."""
MOST_EXPOSURE = 8.0
"""A picture that is off by a greater factor has lost its colours."""


def exposure(greys: Colors, levels: Colors) -> float:
    """By what factor Nx3 linear greys are brighter than their levels."""
    return float(np.clip((greys @ LINEAR_TO_XYZ[1]).sum() / levels.sum(), 1 / MOST_EXPOSURE, MOST_EXPOSURE))


def _is_middle_grey(patch: Region) -> bool:
    """On a printed card. A monitor's chart has no names, and is tuned for its exposure too."""
    return "name" in patch and is_grey(patch["color"]) and 0.06 < patch["color"][1] < 0.45


def differences(lab: Colors, wanted: Colors) -> Colors:
    """Nx3 differences in L*a*b*, each scaled to the length of its CIEDE2000."""
    return (lab - wanted) * (delta_e2000(lab, wanted) / np.maximum(delta_e76(lab, wanted), 1e-9))[:, None]


def patch_figure(seen: list[Seen], lab: Colors, wanted: Colors, errors: Colors) -> dict[str, Any]:
    rows = zip(seen, *(each.round(2).tolist() for each in (lab, wanted, errors)), strict=True)
    return {
        "patches": [
            {
                "name": each.region.get("name", f"patch {number}"),
                "lab": found,
                "reference": true,
                "error": error,
            }
            for number, (each, found, true, error) in enumerate(rows, 1)
        ]
    }


class ColorAccuracyOptions(Section):
    shorthand = "norm"

    norm: float = Field(4, ge=1, le=32)
    """The Minkowski exponent over the patches. 1 gives their mean."""


class ColorAccuracy(RegionMetric):
    key = "patches"
    lack = "has no ColorChecker; put one beside the printed page, which is all grey"
    Options = ColorAccuracyOptions
    measurements = CHECKER_MEASUREMENTS

    def read(self, seen: list[Seen]) -> Reading:
        colors, true = np.array([(each.color, each.region["color"]) for each in seen]).swapaxes(0, 1)
        # A camera chooses its own exposure, and a matrix must not be bent to make up for that.
        if greys := [n for n, each in enumerate(seen) if _is_middle_grey(each.region)]:
            gain = exposure(colors[greys], true[greys] @ LINEAR_TO_XYZ[1])
            colors, true = colors / gain, np.minimum(true, 1 / gain)  # Nor for what it clips.
        lab, wanted = linear_to_lab(colors), linear_to_lab(true)
        residual, norm = differences(lab, wanted), self.options.norm
        errors = np.linalg.norm(residual, axis=1)
        return Reading(
            np.mean(errors**norm) ** (1 / norm), [residual.ravel()], patch_figure(seen, lab, wanted, errors)
        )
