"""The sample photos, shot by a simulated RAW camera and three simulated phones."""

from functools import partial
from itertools import cycle, islice
from typing import get_args

from pydantic import Field

from isptune.capture import Image
from isptune.datasets.looks import PhoneName
from isptune.datasets.samples import photos
from isptune.datasets.views import Views
from isptune.metaisp.sources.base import Part, Shot, Source

HELD_OUT = ("coffee", "hopper", "rocket")
"""No monitor or training shot shows these photos."""


class Simulated(Source):
    size: int = Field(192, ge=128, le=2048, multiple_of=2)
    monitor: int = Field(40, ge=0, le=100_000)
    train: int = Field(80, ge=1, le=100_000)
    test: int = Field(12, ge=1, le=100_000)
    seed: int = Field(0, ge=0)

    @property
    def simulated(self) -> bool:
        return True

    def devices(self) -> list[str]:
        return list(get_args(PhoneName))

    def shots(self) -> list[Shot]:
        seen = [name for name in photos() if name not in HELD_OUT]
        parts: dict[Part, int] = {"monitor": self.monitor, "train": self.train, "test": self.test}
        return [
            Shot(f"{part}-{index}-{photo}", photo, part, partial(self._load, photo, part, (number, index)))
            for number, (part, count) in enumerate(parts.items())
            for index, photo in enumerate(islice(cycle(HELD_OUT if part == "test" else seen), count))
        ]

    def _load(self, photo: str, part: Part, key: tuple[int, int]) -> Views:
        # Held-out shots keep their photo's colours, and so do the first training shots of each photo.
        repaint = part != "test" and key[1] >= len(photos()) - len(HELD_OUT)
        return self.shoot(photos()[photo](), (self.seed, *key), part == "monitor", repaint)

    def shoot(self, photo: Image, seed: tuple[int, ...], monitor: bool, repaint: bool) -> Views:
        from isptune.datasets.phones import shoot

        return shoot(photo, self.size, seed, self.devices(), (100, 800), monitor, repaint)
