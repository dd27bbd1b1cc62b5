"""Structured light. A Gray code numbers the display's stripes, and a shifted wave places a pixel within one.

The code's finest stripes are twice as wide as the wave's, so a wide lens or a little blur loses no bit.
"""

import math
from dataclasses import dataclass

import numpy as np

from isptune.chart.rainbow import WHITE, Codes
from isptune.color import linear_to_srgb, srgb_to_linear

AXES = "xy"
SHIFTS = 6
"""Six shifts cancel a wave's harmonics up to the fourth, which the tone curves of screen and camera add."""


@dataclass(frozen=True)
class Patterns:
    size: tuple[int, int]
    """The display's width and height."""

    @property
    def period(self) -> int:
        """Display pixels in one wave. The Gray code counts half waves."""
        return 2 * math.ceil(max(self.size) / 64)

    def gray(self, axis: int) -> list[str]:
        """The names of an axis's bits, the most significant first."""
        bits = (math.ceil(2 * self.size[axis] / self.period) - 1).bit_length()
        return [f"gray-{AXES[axis]}{bit}" for bit in range(bits)]

    def waves(self, axis: int) -> list[str]:
        return [f"wave-{AXES[axis]}{shift}" for shift in range(SHIFTS)]

    @property
    def names(self) -> list[str]:
        """Every pattern, in alphabetical order, which is a slide show's."""
        return sorted(["black", "white", *self.gray(0), *self.gray(1), *self.waves(0), *self.waves(1)])

    def first_cell(self, axis: int) -> int:
        """The code of the first half wave. It centres the code, so that every bit changes on the display."""
        return (2 ** len(self.gray(axis)) - math.ceil(2 * self.size[axis] / self.period)) // 2

    def draw(self, name: str) -> Codes:
        """HxW display codes."""
        if name in ("black", "white"):
            return np.full(self.size[::-1], WHITE * (name == "white"), np.uint8)
        axis, index = AXES.index(name[5]), int(name[6:])
        position = np.arange(self.size[axis])
        if name.startswith("gray"):
            cell = position // (self.period // 2) + self.first_cell(axis)
            light = ((cell ^ cell >> 1) >> (len(self.gray(axis)) - 1 - index) & 1).astype(float)
        else:
            light = 0.5 + 0.5 * np.cos(2 * np.pi * (position / self.period - index / SHIFTS))
        line = np.rint(255 * linear_to_srgb(light * srgb_to_linear(np.array(WHITE / 255)))).astype(np.uint8)
        return np.ascontiguousarray(np.broadcast_to(line[:, None] if axis else line, self.size[::-1]))
