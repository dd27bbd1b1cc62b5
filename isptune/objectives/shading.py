"""Shading of a flat field in luminance and in colour, on the 11x11 blocks of ISO 17957."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from isptune.alignment.geometry import Array
from isptune.capture import Image
from isptune.chart.field import BESIDE_STEPS, BLOCKS, CELLS, STEPS, cell
from isptune.chart.regions import MID_GREY
from isptune.chart.tone import Tone, tone_of
from isptune.chart.view import CLIPPED
from isptune.color import LINEAR_TO_XYZ, linear_to_lab
from isptune.objectives.regions import Reading, RegionMetric, Seen

DARKEST = 0.02
"""A field that is shown darker than this is even, but not because its shading was corrected."""


@dataclass(frozen=True)
class Field:
    """In linear light, exposed so that its mean is mid grey."""

    cells: Array
    """Nx3, row by row, less those that cannot be measured."""
    blocks: Array
    lost: float
    """The share of it that the ISP has clipped or flattened, in percent."""


def _steps_tone(seen: Seen) -> Tone:
    levels = STEPS | dict.fromkeys(BESIDE_STEPS, 1)
    greys = [{"outline": cell(seen.region, at, 0.5), "level": level} for at, level in levels.items()]
    return tone_of([(grey, seen.image) for grey in greys])


class FieldMetric(RegionMetric):
    key = "field"
    lack = "is no flat field; capture an evenly lit, blank surface that fills the frame"
    _no_steps: tuple[int, ...] | None = None

    def set_baseline(self, images: Sequence[Image]) -> None:
        """An ISP that reads the original file, or is a live camera, never gets the darkened cells."""
        fields = [each for seen in self.seen(images) for each in seen if each.region.get("steps")]
        self._no_steps = tuple(id(each.region) for each in fields if _steps_tone(each).flat_at(0.5))

    def readings(self, images: Sequence[Image]) -> list[Reading]:
        if self._no_steps is None:
            self.set_baseline(images)
        return super().readings(images)

    def field(self, seen: Seen) -> Field:
        codes = cv2.resize(
            seen.box.astype(np.float32, copy=False), (CELLS, CELLS), interpolation=cv2.INTER_AREA
        )
        flaws, tone = np.array(seen.region.get("flaws", np.ones((CELLS, CELLS)))), Tone()
        if seen.region.get("steps"):
            flaws[tuple(np.transpose(list(STEPS)))] = 0
            tone = tone if id(seen.region) in (self._no_steps or ()) else _steps_tone(seen)
        known = flaws > 0
        light = tone.linear(codes).clip(1e-6) / np.where(known, flaws, np.inf)[..., None]
        light *= MID_GREY / (light[known].mean(0) @ LINEAR_TO_XYZ[1])
        side = CELLS // BLOCKS
        sums, counts = (each.reshape(BLOCKS, side, BLOCKS, side, -1).sum((1, 3)) for each in (light, known))
        blank = codes.max() < DARKEST or tone.flat_at(0.5)
        lost = 1 if blank else (codes[known] > CLIPPED).any(1).mean()
        return Field(light[known], (sums / counts.clip(1))[counts[..., 0] > side**2 / 2], 100 * lost)


class Shading(FieldMetric):
    """Percent of luminance lost from the brightest block to the darkest."""

    bounds = (0, 100)

    def read(self, seen: list[Seen]) -> Reading:
        field = self.field(seen[0])
        cells, blocks = np.log(field.cells @ LINEAR_TO_XYZ[1]), field.blocks @ LINEAR_TO_XYZ[1]
        return Reading(max(100 * (1 - blocks.min() / blocks.max()), field.lost), [cells - cells.mean()])


class ColorShading(FieldMetric):
    """The greatest distance of a block from the blocks' mean, in CIELAB's a* and b*."""

    def read(self, seen: list[Seen]) -> Reading:
        field = self.field(seen[0])
        cells, blocks = tints(field.cells), tints(field.blocks)
        worst = np.hypot(*(blocks - blocks.mean(0)).T).max()
        return Reading(max(worst, field.lost), [(cells - cells.mean(0)).ravel()])


def tints(light: Array) -> Array:
    """Nx2: the a* and b* that colours have at mid grey, so that a darker corner hides none of its tint."""
    return linear_to_lab(light * MID_GREY / (light @ LINEAR_TO_XYZ[1])[:, None])[:, 1:]
