"""Overshoot: the halo that sharpening leaves beside an edge, on the edge profile of ISO 12233:2023."""

import numpy as np

from isptune.objectives.mtf50 import AtCentre, EdgeMetric, InCorners
from isptune.objectives.regions import Reading, Seen, curve

DRAWN = np.linspace(-8, 8, 65)


class Overshoot(EdgeMetric):
    """The mean over the edges of the larger halo, bright or dark, in percent of the step in linear light."""

    def read(self, seen: list[Seen]) -> Reading:
        profiles = self.profiles(seen)
        halos = [100 * (profile.values - profile.values.clip(0, 1)) for profile in profiles]
        mean = np.mean([np.interp(DRAWN, profile.positions, profile.values) for profile in profiles], 0)
        return Reading(
            np.mean([np.abs(halo).max() for halo in halos]), [np.concatenate(halos)], curve(DRAWN, mean)
        )


class OvershootCentre(AtCentre, Overshoot): ...


class OvershootCorners(InCorners, Overshoot): ...
