"""What the datasets with object boxes share: a simulated low-light capture, and a clean picture."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self
from zlib import crc32

import numpy as np
from pydantic import Field, model_validator

from isptune.bayer import orient
from isptune.capture import Capture, Image, Pattern, Sample
from isptune.config.base import SWITCHED, Folder, Section
from isptune.config.detection import DetectorOptions
from isptune.config.textfile import read_text
from isptune.datasets.base import Dataset, Item
from isptune.datasets.manifest import on_sensor_grid
from isptune.errors import IsptuneError
from isptune.io.folders import pictures_in
from isptune.io.rawfile import RawLayout, check_capture, is_raw_file, read_capture

Objects = list[dict[str, Any]]
"""Each has a `class` and a `box`: left, top, width and height on the upright picture. It may have a `track`,
and be `ignored`."""
FEATURES, LOSS = "detector_features", "detector_loss"


class Labels(NamedTuple):
    objects: Objects
    in_shares: bool = False
    """Whether the boxes are in shares of the picture, and not in pixels."""
    width: int | None = None
    height: int | None = None
    """The size that the labels state."""
    frame: int | None = None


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


def shared(kind: type[Section], stated: Mapping[str, Any]) -> dict[str, Any]:
    """The options of the first stated metric that has this kind of them. Precision is each metric's own."""
    own = kind.model_fields.keys()
    first: dict[str, Any] = next((options for options in stated.values() if own <= options.keys()), {})
    return {key: first[key] for key in own & first.keys() - {"precision"}}


class LowLight(Section):
    """How photos become RAW captures of the simulated sensor."""

    iso: float = Field(6400, ge=25, le=409600)
    light: float = Field(0.25, gt=0, le=16)
    """The share of a full exposure that reaches the sensor at that ISO."""
    pattern: Pattern = "RGGB"
    max_side: int | None = Field(None, ge=32)
    """Larger photos are shrunk first."""
    seed: int = Field(0, ge=0)

    def scene(self, photo: Image) -> Image:
        """A photo in colour, at the size of its capture."""
        import cv2

        scale = min(1, (self.max_side or np.inf) / max(photo.shape[:2]))
        height, width = (max(2, round(side * scale / 2) * 2) for side in photo.shape[:2])
        small = np.atleast_3d(cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA))
        return np.broadcast_to(small, (height, width, 3)).astype(np.float32, order="C")

    def capture(self, scene: Image, name: str) -> Capture:
        from isptune.sensor import simulate_raw

        rng = np.random.default_rng([self.seed, crc32(name.encode())])
        return simulate_raw(scene, self.iso, rng, self.pattern, self.light)


class Labelled(Dataset):
    simulate: Annotated[LowLight | None, SWITCHED] = None
    raw: RawLayout | None = None
    """The layout of pictures that are mosaics already."""
    clean: Folder | bool = False
    """A folder with a well-exposed picture of each capture, as its target. True for `simulate`'s photos."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.simulate and self.raw:
            raise ValueError("give `simulate` for photos or `raw` for mosaics, not both")
        if self.clean and (self.clean is True) != self.simulated:
            raise ValueError("clean: it is `true` for the photos of `simulate`, and otherwise a folder")
        return self

    @property
    def simulated(self) -> bool:
        return self.simulate is not None

    def objective(self, gradient: bool) -> str:
        return LOSS if gradient else FEATURES if self.clean or self.simulate else "soft_map"

    def scorers(self, objective: Collection[str], stated: Mapping[str, Any]) -> dict[str, Any]:
        """mAP is always reported, and one detector's options need be written only once."""
        names = [name for name in objective if name in (FEATURES, LOSS, "soft_map")]
        return dict.fromkeys([*names, "map"] if names else [], shared(DetectorOptions, stated))

    def for_metrics(self, metrics: Collection[str]) -> Self:
        # Only then, since a target would part the jobs that never had one from their stored trials.
        return self.model_copy(update={"clean": True}) if self.simulate and FEATURES in metrics else self

    @cached_property
    def _cleans(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in pictures(self.clean) if isinstance(self.clean, Path) else ():
            found.setdefault(path.stem.casefold(), []).append(path)
        return found

    def _clean_file(self, picture: Path) -> Path | None:
        """The clean picture of this name. Of several, the one whose folders are named most alike."""
        if not isinstance(self.clean, Path):
            return None
        named = [path for path in self._cleans.get(picture.stem.casefold(), []) if path != picture]
        alike = [len({*path.relative_to(self.clean).parent.parts} & {*picture.parts}) for path in named]
        if len(best := [path for path, n in zip(named, alike, strict=True) if n == max(alike)]) != 1:
            raise IsptuneError(
                f"{self.clean}: {picture} needs one clean picture of its name, not {len(best)}"
            )
        return best[0]

    def _target(self, path: Path, capture: Capture) -> Image | None:
        from isptune.isps.raw import develop

        clean = read_capture(path, self.raw if is_raw_file(path) else None)
        return develop(clean) if clean.raw else on_sensor_grid(clean.image, capture)

    def _item(self, picture: Path, name: str, labels: Labels, files: tuple[Path, ...]) -> Item:
        """A picture as a scene of its own. `files` are those that the labels came from."""
        check_capture(picture, self.raw)
        clean = self._clean_file(picture)
        load = partial(self._load, picture, clean, name, labels)
        return Item(name, name, load, (picture, *filter(None, [clean]), *files))

    def _load(self, picture: Path, clean: Path | None, name: str, labels: Labels) -> Sample:
        capture = read_capture(picture, self.raw)
        height, width = orient(capture.image, capture.raw.orientation if capture.raw else 1).shape[:2]
        if (labels.width or width, labels.height or height) != (width, height):
            stated = f"{labels.width}x{labels.height}"
            raise IsptuneError(f"{picture}: is {width}x{height} when upright, and was labelled at {stated}")
        target = self._target(clean, capture) if clean else None
        unit, zoom = (width, height) * 2 if labels.in_shares else 1, np.ones(4)
        if self.simulate:
            if capture.raw:
                raise IsptuneError(f"{picture}: is RAW already; leave out `simulate`")
            scene = self.simulate.scene(capture.image)
            capture, target = self.simulate.capture(scene, name), scene if self.clean else None
            zoom = np.tile(np.divide(capture.image.shape[::-1], (width, height)), 2)
        found = [item | {"box": (np.multiply(item["box"], unit) * zoom).tolist()} for item in labels.objects]
        return Sample(
            capture, target, labels={"objects": found} | ({"frame": labels.frame} if labels.frame else {})
        )
