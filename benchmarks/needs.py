"""Three simulated looks. Each is a fixed mapping but for one thing, which needs one part of MetaISP."""

from dataclasses import replace
from typing import Literal

import numpy as np

from isptune.capture import Capture
from isptune.color import luma
from isptune.datasets.phones import PHONES, finish, lit_scene, random_light
from isptune.datasets.views import Views
from isptune.metaisp.sources.simulated import Simulated
from isptune.sensor import PHONE, expose

FIXED = replace(PHONES["neutral"], adaptation=0, local=0)


class Needing(Simulated):
    """The picture is the RAW camera's own, so there is nothing to align."""

    need: Literal["place", "scene", "illuminant"]

    def devices(self):
        return [self.need]

    def shoot(self, photo, seed, monitor, repaint):
        rng, size = np.random.default_rng(seed), self.size
        light, sensor, tint = lit_scene(photo, size, rng, monitor, repaint), PHONE, np.ones(3)
        if self.need == "place":  # The lens leaves the centre pink and the corners green.
            outward = np.square(np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]).sum(0)
            tint = np.exp((outward[..., None] - 2 / 3) * [-0.8, 0.25, -0.45])
        elif self.need == "scene":  # The whole scene is taken to be grey, and a painted wall fills a third.
            np.rot90(light, rng.integers(4))[: size // 3] = rng.uniform(0.02, 0.6, 3)
            tint = luma(light).mean() / light.mean((0, 1))
        else:  # The RAW file's white balance is always daylight's. A white card shows the light's colour.
            top, left = rng.integers(size - size // 8, size=2)
            light *= 0.6
            light[top : top + size // 8, left : left + size // 8] = 0.7
            sensor = random_light(rng, 1)[1]
        capture = expose(light, 100, rng, sensor=sensor)
        stated = Capture(capture.image, replace(capture.raw, gains=PHONE.gains))
        picture = finish((light * tint).astype(np.float32), FIXED)
        return Views(stated, {self.need: picture}, {self.need: sensor.gains}, own=self.need)
