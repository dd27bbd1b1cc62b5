"""Metrics of a chart's regions. The regions of one capture may lie in several samples."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from isptune.capture import Image, Sample
from isptune.chart.regions import Region, pixels, slices, truest, upright
from isptune.chart.tone import Tone, scale_of, tone_of
from isptune.color import LINEAR_TO_XYZ, Colors, srgb_to_linear
from isptune.errors import IsptuneError
from isptune.objectives.base import Band, Metric, NoRegions, Scores

DRAWN = {"edges": "edge", "patches": "patch", "greys": "grey", "leaves": "texture", "field": "flat"}
"""What the report calls each kind of region."""


def output_scale(sample: Sample) -> float:
    """The ISP's pixels for each of the capture's, along a line."""
    size = sample.labels.get("output_size")
    return size[0] / sample.labels["place"]["size"][0] if size else 1


@dataclass(frozen=True)
class Seen:
    """One region in one render."""

    region: Any
    image: Image
    """HxWx3: the render of the sample that it lies in."""
    sample: Sample
    tone: Tone
    """The curve that the greys of its capture show in this render."""

    @property
    def target(self) -> Image:
        assert self.sample.target is not None
        return self.sample.target

    @property
    def box(self) -> Image:
        """The pixels of the ISP's output in its outline. A smaller output's are repeated in `image`."""
        area, labels = slices(self.region["outline"]), self.sample.labels
        if "output_size" not in labels:
            return self.image[area]
        lines = []
        for axis, part in zip((1, 0), area, strict=True):
            count, place = labels["output_size"][axis], labels["place"]
            centres = ((np.arange(count) + 0.5) * place["size"][axis] / count).astype(int) - place["origin"][
                axis
            ]
            lines.append(centres[(centres >= part.start) & (centres < part.stop)])
        return self.image[np.ix_(*lines)]

    @property
    def light(self) -> Colors:
        """Its box as the light of the scene, with the tone curve undone."""
        return self.tone.linear(self.box)

    @property
    def luminance(self) -> Colors:
        return self.light @ LINEAR_TO_XYZ[1]

    @property
    def color(self) -> Colors:
        """Its mean in linear light, as an sRGB display shows it."""
        return srgb_to_linear(pixels(self.image, self.region["outline"])).mean(0, float)


@dataclass(frozen=True)
class Reading:
    score: Any
    bands: list[Band]
    figure: dict[str, Any] = field(default_factory=dict)
    """JSON data for the report."""


def curve(x: Any, y: Any) -> dict[str, Any]:
    return {"curve": {"x": np.round(x, 4).tolist(), "y": np.round(y, 4).tolist()}}


class RegionMetric(Metric):
    """The mean, over the captures, of a reading of the regions that their labels list under `key`.

    `isptune.chart.regions` describes the labels.
    """

    needs_target = False
    power = 0.5
    bounds: ClassVar[tuple[float, float]] = (0, math.inf)
    key: ClassVar[str]
    lack: ClassVar[str]
    """Follows a capture's name, to say that it has none of the regions."""
    linearised: ClassVar[bool] = False
    """Whether it undoes the tone curve."""

    def __init__(self, samples: Sequence[Sample], options: Any) -> None:
        self.shots: dict[Any, list[tuple[int, Any]]] = {}
        """For each capture, its regions and the number of the sample that each lies in."""
        self.scales: dict[Any, list[tuple[int, Region]]] = {}
        """The same for the greys that show its tone curve."""
        for number, sample in enumerate(samples):
            if fault := sample.labels.get("faults", {}).get(self.key):
                raise IsptuneError(f"{sample.name}: {fault}")
            shot = sample.labels.get("shot", number)
            self.shots.setdefault(shot, []).extend((number, region) for region in self.listed(sample))
            self.scales.setdefault(shot, []).extend((number, grey) for grey in scale_of(sample.labels))
        for shot, greys in self.scales.items():
            true = truest([grey for _, grey in greys]) if self.linearised else []
            self.scales[shot] = [pair for pair in greys if pair[1] in true]
        self.shots = {
            shot: chosen for shot, regions in self.shots.items() if (chosen := self.choose(regions))
        }
        if not self.shots:
            hints = (
                f"{s.name}: {hint}" for s in samples if (hint := s.labels.get("hints", {}).get(self.key))
            )
            name = f"the capture {samples[0].name}" if samples and samples[0].name else "the data"
            raise NoRegions(next(hints, f"{name} {self.lack.format(key=self.key)}"))
        super().__init__(samples, options)

    def listed(self, sample: Sample) -> list[Region]:
        return list(sample.labels.get(self.key, []))

    def choose(self, regions: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
        """Which of one capture's regions are read."""
        return regions

    @abstractmethod
    def read(self, seen: list[Seen]) -> Reading:
        """The score of one capture, and its residual."""

    def seen(self, images: Sequence[Image]) -> list[list[Seen]]:
        colored = [image if image.ndim == 3 else np.dstack([image] * 3) for image in images]
        tones = [
            tone_of([(grey, colored[n]) for n, grey in self.scales.get(shot, [])]) for shot in self.shots
        ]
        return [
            [Seen(region, colored[n], self.samples[n], tone) for n, region in regions]
            for regions, tone in zip(self.shots.values(), tones, strict=True)
        ]

    def readings(self, images: Sequence[Image]) -> list[Reading]:
        return [self.read(seen) for seen in self.seen(images)]

    def scores(self, images: Sequence[Image]) -> Scores:
        """A capture's score stands at each sample that holds one of its regions."""
        scores = np.full(len(self.samples), np.nan)
        for regions, reading in zip(self.shots.values(), self.readings(images), strict=True):
            scores[[number for number, _ in regions]] = reading.score
        return scores

    def score(self, images: Sequence[Image]) -> float:
        return self.measure(images)[0]

    def measure(self, images: Sequence[Image]) -> tuple[float, list[Band]]:
        readings = self.readings(images)
        bands = [
            np.concatenate(parts) for parts in zip(*(reading.bands for reading in readings), strict=True)
        ]
        return float(np.mean([reading.score for reading in readings])), bands

    def figures(self, images: Sequence[Image]) -> Any:
        if self.key not in DRAWN:
            return None
        figures = []
        for seen, reading in zip(self.seen(images), self.readings(images), strict=True):
            regions = [
                {"kind": DRAWN[self.key], "corners": upright(each.region["outline"], place).round(4).tolist()}
                for each in seen
                if (place := each.sample.labels.get("place"))
            ]
            figures.append(
                {"shot": seen[0].sample.name, "score": float(reading.score), "regions": regions}
                | reading.figure
            )
        return figures
