"""A simulated phone's pictures as the targets for a simulated camera's RAW captures. They are not aligned."""

from functools import partial
from typing import Literal
from zlib import crc32

from pydantic import Field

from isptune.capture import Sample
from isptune.datasets.base import Dataset, Item
from isptune.datasets.samples import photos

PhoneName = Literal["neutral", "warm", "vivid"]


class Looks(Dataset):
    """Simulated RAW captures, with a simulated phone's pictures from another viewpoint as targets."""

    shorthand = "phone"

    phone: PhoneName = "warm"
    size: int = Field(256, ge=128, le=2048, multiple_of=2)
    shots: int = Field(1, ge=1, le=1000)
    """Of each photo."""
    iso: float = Field(400, ge=25, le=409600)
    seed: int = Field(0, ge=0)

    @property
    def simulated(self) -> bool:
        return True

    def items(self) -> list[Item]:
        return [
            Item(f"{photo}-{index}", photo, partial(self._load, photo, index), columns={"iso": self.iso})
            for photo in photos()
            for index in range(self.shots)
        ]

    def _load(self, photo: str, index: int) -> Sample:
        from isptune.datasets.phones import shoot

        seed = (self.seed, crc32(photo.encode()), index)
        views = shoot(photos()[photo](), self.size, seed, [self.phone], (self.iso, self.iso))
        return Sample(views.capture, views.pictures[self.phone])
