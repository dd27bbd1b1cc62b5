"""Sharpness and halos, from the profiles of slanted edges (ISO 12233:2023) in the scene's light."""

from typing import ClassVar

import numpy as np

from isptune.alignment.geometry import Array
from isptune.capture import Sample
from isptune.chart.regions import Region
from isptune.chart.sfr import FREQUENCIES, Profile, edge_profile
from isptune.objectives.regions import Reading, RegionMetric, Seen, curve, output_scale

LEAST = 0.005
"""The score of a render in which the edge is gone."""
DRAWN = np.linspace(-8, 8, 65)


class EdgeMetric(RegionMetric):
    key = "edges"
    linearised = True
    lack = "has no slanted edge to read; capture the page that `isptune chart` writes, or any chart with one"
    place: ClassVar[str] = ""
    """The part of the frame whose edges are read, if not all."""

    def listed(self, sample: Sample) -> list[Region]:
        return [edge for edge in super().listed(sample) if self.place in ("", edge.get("place"))]

    def profiles(self, seen: list[Seen]) -> list[Profile]:
        scale = output_scale(seen[0].sample)
        return [
            edge_profile(
                each.luminance, np.multiply(each.region["line"], scale), round(each.region["reach"] * scale)
            )
            for each in seen
        ]


def half_frequency(mtf: Array) -> float:
    """Where a curve over `FREQUENCIES` first falls to 0.5."""
    return max(float(np.interp(-0.5, -np.minimum.accumulate(mtf), FREQUENCIES)), LEAST)


class Mtf50(EdgeMetric):
    """Cycles per pixel at which an edge's response falls to a half, as the mean over the edges."""

    higher_is_better = True
    bounds = (0, float(FREQUENCIES[-1]))

    def read(self, seen: list[Seen]) -> Reading:
        curves = [profile.mtf() for profile in self.profiles(seen)]
        each = np.array([half_frequency(mtf) for mtf in curves])
        return Reading(each.mean(), [1 / each], curve(FREQUENCIES[:151:3], np.mean(curves, 0)[:151:3]))

    def loss(self, score: float) -> float:
        return 1 / max(score, 1e-6)


class Overshoot(EdgeMetric):
    """The mean over the edges of the larger halo, bright or dark, in percent of the step in linear light."""

    def read(self, seen: list[Seen]) -> Reading:
        profiles = self.profiles(seen)
        halos = [100 * (profile.values - profile.values.clip(0, 1)) for profile in profiles]
        mean = np.mean([np.interp(DRAWN, profile.positions, profile.values) for profile in profiles], 0)
        return Reading(
            np.mean([np.abs(halo).max() for halo in halos]), [np.concatenate(halos)], curve(DRAWN, mean)
        )


class Mtf50Centre(Mtf50):
    place = "centre"


class Mtf50Corners(Mtf50):
    place = "corners"


class OvershootCentre(Overshoot):
    place = "centre"


class OvershootCorners(Overshoot):
    place = "corners"
