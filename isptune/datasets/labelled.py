"""What the datasets with object boxes share: no target, and optionally a simulated low-light capture."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self
from zlib import crc32

import numpy as np
from pydantic import Field, model_validator

from isptune.capture import Capture, Image, Pattern, Sample, Split
from isptune.config.base import SWITCHED, Section
from isptune.config.textfile import read_text
from isptune.datasets.base import Dataset, Item
from isptune.errors import IsptuneError
from isptune.io.folders import pictures_in
from isptune.io.rawfile import RawLayout, check_capture, read_capture

Objects = list[dict[str, Any]]
"""Each has a `class` and a `box`: left, top, width and height on the upright picture. It may have a `track`,
and be `ignored`."""


def pictures(folder: Path) -> list[Path]:
    """The pictures in a folder and in those below it that are not hidden."""
    inner = (path for path in sorted(folder.rglob("*")) if path.is_dir())
    shown = [path for path in inner if not any(p.startswith(".") for p in path.relative_to(folder).parts)]
    return [picture for path in (folder, *shown) for picture in pictures_in(path)]


def text_lines(path: Path) -> Iterator[tuple[str, str]]:
    """The lines that hold something, each after the start of an error message about it."""
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip():
            yield f"{path}: line {number}", line.strip()


def numbers(where: str, words: list[str]) -> list[float]:
    try:
        return np.asarray_chkfinite(words, dtype=float).tolist()
    except ValueError:
        raise IsptuneError(
            f"{where}: expected numbers with decimal points, not {' '.join(words)!r:.60}"
        ) from None


class LowLight(Section):
    """How photos become RAW captures of the simulated sensor."""

    iso: float = Field(6400, ge=25, le=409600)
    light: float = Field(0.25, gt=0, le=16)
    """The share of a full exposure that reaches the sensor at that ISO."""
    pattern: Pattern = "RGGB"
    max_side: int | None = Field(None, ge=32)
    """Larger photos are shrunk first."""
    seed: int = Field(0, ge=0)

    def capture(self, photo: Image, name: str) -> Capture:
        import cv2

        from isptune.sensor import simulate_raw

        scale = min(1, (self.max_side or np.inf) / max(photo.shape[:2]))
        height, width = (max(2, round(side * scale / 2) * 2) for side in photo.shape[:2])
        small = np.atleast_3d(cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA))
        rng = np.random.default_rng([self.seed, crc32(name.encode())])
        return simulate_raw(
            np.broadcast_to(small, (height, width, 3)), self.iso, rng, self.pattern, self.light
        )


class Labelled(Dataset):
    simulate: Annotated[LowLight | None, SWITCHED] = None
    raw: RawLayout | None = None
    """The layout of pictures that are mosaics already."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.simulate and self.raw:
            raise ValueError("give `simulate` for photos or `raw` for mosaics, not both")
        return self

    @property
    def simulated(self) -> bool:
        return self.simulate is not None

    def _item(
        self,
        picture: Path,
        name: str,
        labels: tuple[Path, ...],
        objects: Callable[[int, int], Objects],
        scene: str | None = None,
        split: Split | None = None,
        **extra: Any,
    ) -> Item:
        """`objects` gives the boxes in pixels, from the upright picture's width and height."""
        check_capture(picture, self.raw)
        load = partial(self._load, picture, name, objects, extra)
        return Item(name, scene or name, load, (picture, *labels), split)

    def _load(
        self, picture: Path, name: str, objects: Callable[[int, int], Objects], extra: dict[str, Any]
    ) -> Sample:
        capture = read_capture(picture, self.raw)
        height, width = capture.image.shape[:2]
        sideways = capture.raw is not None and capture.raw.orientation >= 5
        found = objects(height, width) if sideways else objects(width, height)
        if self.simulate:
            if capture.raw:
                raise IsptuneError(f"{picture}: is RAW already; leave out `simulate`")
            capture = self.simulate.capture(capture.image, name)
            scale = np.tile(np.divide(capture.image.shape[::-1], (width, height)), 2)
            found = [item | {"box": (item["box"] * scale).tolist()} for item in found]
        return Sample(capture, None, labels={"objects": found, **extra})
