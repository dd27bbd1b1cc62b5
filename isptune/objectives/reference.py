"""How far renders of charts are from another camera's pictures of them, in colour, tone and detail."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from isptune.alignment.geometry import Array
from isptune.capture import Image, Sample
from isptune.chart.regions import KINDS, Region
from isptune.color import linear_to_lab
from isptune.config.base import Section
from isptune.errors import IsptuneError
from isptune.objectives.base import Band, NoRegions
from isptune.objectives.color_accuracy import differences
from isptune.objectives.regions import Reading, RegionMetric, Seen
from isptune.objectives.traits import Points, TraitReader, Traits

BANDS = (("colors", "greys"), ("edges", "texture"), ("noise",))
"""The traits, grouped by the parameters that move them."""
FREQUENCIES = np.linspace(0.05, 0.45, 9)
"""Cycles per pixel of the smaller picture."""
RESPONSE, NOISE, FAINT = 0.08, 0.3, 0.3
"""What counts as much as 1 CIEDE2000: in an MTF, and in the logarithm of visual noise plus FAINT."""
CLEANER = 0.3
"""What less noise than the reference's counts for, against more."""


class ReferenceOptions(Section):
    pictures: list[Traits] = []
    """A job's `reference` fills these in."""


def _nearest(pictures: list[Traits], trait: str, sample: Sample) -> Traits | None:
    """Of the pictures that show a trait, the one of the same name, or else in the nearest light and gain."""

    def distance(picture: Traits) -> tuple[bool, float]:
        shared = picture.columns.keys() & sample.columns.keys()
        apart = sum(abs(np.log(picture.columns[key] / sample.columns[key])) for key in shared)
        return Path(picture.file).stem != Path(sample.labels.get("shot", "")).stem, apart

    return min((each for each in pictures if each.shows(trait)), key=distance, default=None)


def _response(curve: Points, share: float) -> Array:
    """At FREQUENCIES, once the picture is shrunk to this share of its size."""
    seen = np.interp(FREQUENCIES * share, *np.transpose(curve))
    return seen * np.sinc(FREQUENCIES) / np.sinc(FREQUENCIES * share)


@dataclass(frozen=True)
class Pair:
    """One trait of both cameras, where both show it. Colours are in CIELAB."""

    trait: str
    at: list[Any]
    own: Array
    other: Array

    @property
    def residual(self) -> Band:
        if self.own.ndim == 2:
            return differences(self.own, self.other).ravel() / len(self.at) ** 0.5
        if self.trait == "noise":
            steps = np.log((self.own + FAINT) / (self.other + FAINT)) / NOISE
            steps *= np.where(steps < 0, CLEANER, 1)
        else:
            steps = (self.own - self.other) / RESPONSE / len(self.at) ** 0.5
        # A lens or a sensor may put detail out of reach, and colour must not be given up to chase it.
        return steps / (1 + steps @ steps) ** 0.35


def _paired(trait: str, ours: Traits, theirs: Traits) -> Pair:
    if trait == "colors":
        names = [name for name in ours.colors if name in theirs.colors]
        own, other = (np.reshape([each.colors[name] for name in names], (-1, 3)) for each in (ours, theirs))
        return Pair(trait, names, linear_to_lab(own), linear_to_lab(other))
    if trait == "greys":
        known, colors = (np.log(np.array(each).clip(1e-5)) for each in zip(*theirs.greys, strict=True))
        greys = [grey for grey in ours.greys if known[0] - 0.1 < np.log(grey[0]) < known[-1] + 0.1]
        levels, own = [level for level, _ in greys], np.reshape([color for _, color in greys], (-1, 3))
        gains = [np.interp(np.log(levels), known, channel - known) for channel in colors.T]
        return Pair(trait, levels, linear_to_lab(own), linear_to_lab((np.exp(gains) * levels).T))
    if trait == "noise":
        return Pair(trait, [0], np.array([ours.noise]), np.array([theirs.noise]))
    smaller = min(ours.diagonal, theirs.diagonal)
    own, other = (_response(getattr(each, trait), smaller / each.diagonal) for each in (ours, theirs))
    return Pair(trait, FREQUENCIES.round(2).tolist(), own, other)


class Reference(RegionMetric):
    """The root of the sum of the traits' squared differences."""

    Options = ReferenceOptions
    key = "greys"
    lack = "shows no printed chart"

    def __init__(self, samples: Sequence[Sample], options: Any) -> None:
        super().__init__(samples, options)
        if not options.pictures:
            raise IsptuneError("name another camera's pictures under the job's own key `reference`")
        self._readers = [TraitReader([samples[n] for n, _ in each]) for each in self.shots.values()]

    def listed(self, sample: Sample) -> list[Region]:
        """One region stands for a sample, all of which is read."""
        return [region for kind in KINDS for region in sample.labels.get(kind, [])][:1]

    def readings(self, images: Sequence[Image]) -> list[Reading]:
        readings = super().readings(images)
        if not any(reading.figure["traits"] for reading in readings):
            raise NoRegions("reference: its pictures show none of the kinds of chart that the captures do")
        return readings

    def read(self, seen: list[Seen]) -> Reading:
        reader = next(each for each in self._readers if each.samples[0] is seen[0].sample)
        ours, pairs, files = reader([each.image for each in seen]), list[Pair](), []
        for trait in filter(ours.shows, chain(*BANDS)):
            theirs = _nearest(self.options.pictures, trait, seen[0].sample)
            # With no detail to match as well, blur would match any noise.
            alone = trait == "noise" and not any(pair.trait in BANDS[1] for pair in pairs)
            if theirs and not alone and (pair := _paired(trait, ours, theirs)).at:
                pairs.append(pair)
                files.append(theirs.file)
        bands = [np.concatenate([[0], *(p.residual for p in pairs if p.trait in each)]) for each in BANDS]
        traits = {p.trait: [p.at, p.own.round(3).tolist(), p.other.round(3).tolist()] for p in pairs}
        figure = {"regions": [], "reference": next(iter(files), ""), "traits": traits}
        return Reading(np.linalg.norm(np.concatenate(bands)), bands, figure)
