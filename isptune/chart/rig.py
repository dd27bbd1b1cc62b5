"""A simulated camera in a dark room, facing one monitor or two."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from isptune.alignment.geometry import Array, blur, grid, inside, length, resize, sample
from isptune.capture import Capture
from isptune.chart.rainbow import Codes
from isptune.color import srgb_to_linear
from isptune.sensor import expose

Lens = Literal[50, 150, 180]
"""The horizontal field of view, in degrees."""
POSES: dict[tuple[int, int], list[tuple[float, float]]] = {
    (50, 1): [(0, 44)],
    (50, 2): [(-12, 22), (12, 22)],
    (150, 1): [(0, 124)],
    (150, 2): [(-26, 76), (43, 56)],
    (180, 1): [(0, 132)],
    (180, 2): [(-22, 88), (56, 64)],
}
"""For a lens and a number of screens: each screen's bearing and angular width, in degrees."""
FLARE = 0.002


@dataclass(frozen=True)
class Rig:
    lens: Lens = 50
    screens: int = 1
    sensor: tuple[int, int] = (480, 320)
    display: tuple[int, int] = (768, 432)
    """Like `sensor`, a width and a height."""
    blur: float = 0.5
    """The lens's Gaussian blur, in sensor pixels."""
    vignetting: float = 0.3
    """The share of light that the corners lose."""

    def positions(self, screen: int, samples: int = 1) -> Array:
        """The display's (x, y) at each of `samples` x `samples` points of every sensor pixel; -9 for none."""
        width, height = self.sensor
        plane = (grid((height * samples, width * samples)) + 0.5) / samples
        plane = (plane - np.array([0.503 * width, 0.496 * height], np.float32)) / (width / 2)
        radius, half = length(plane) + 1e-9, float(np.radians(self.lens / 2))
        if self.lens == 50:  # Rectilinear, with barrel distortion.
            angle = np.arctan(radius * (1 + 0.08 * radius**2) * float(np.tan(half) / 1.08))
        elif self.lens == 150:  # Stereographic.
            angle = 2 * np.arctan(radius * float(np.tan(half / 2)))
        else:  # An equidistant fisheye.
            angle = radius * half
        rays = np.dstack([plane * (np.sin(angle) / radius)[..., None], np.cos(angle)])
        bearing, extent = np.radians(POSES[self.lens, self.screens][screen])
        turn = cv2.Rodrigues(np.array([0.004, -bearing, 0.015]))[0]
        x, y, z = cv2.split(cv2.transform(rays, turn))
        # The screen leans back a little.
        depth = (z + 0.06 * y) * float(np.tan(extent / 2)) * 2 / self.display[0]
        centre = (np.array(self.display, np.float32) - 1) / 2
        seen = np.dstack([x, y]) / np.maximum(depth, 1e-9)[..., None] + centre
        return np.where(inside(seen, self.display[::-1], 2)[..., None], seen, np.float32(-9))

    @cached_property
    def _fine_positions(self) -> list[Array]:
        samples = int(np.clip(np.ceil(2 * self.display[0] / self.sensor[0]), 1, 4))
        return [self.positions(screen, samples) for screen in range(self.screens)]

    @cached_property
    def _falloff(self) -> Array:
        radius = length(grid(self.sensor[::-1]) - np.array(self.sensor, np.float32) / 2)
        return (1 - self.vignetting * (radius / radius.max()) ** 2)[..., None]

    def capture(self, pictures: Sequence[Codes | None], iso: float, rng: np.random.Generator) -> Capture:
        """A mosaic of the screens, which show HxW or HxWx3 `pictures`. None is a screen that is off."""
        light = np.zeros((*self.sensor[::-1], 3), np.float32)
        curve = srgb_to_linear(np.arange(256, dtype=np.float32) / 255)
        for picture, positions in zip(pictures, self._fine_positions, strict=True):
            if picture is not None:
                fine = sample(curve[picture], positions, border=cv2.BORDER_CONSTANT)
                light += np.atleast_3d(resize(blur(fine, self.blur * len(fine) / len(light)), light.shape))
        return expose((light + FLARE * light.mean()) * self._falloff, iso, rng)
