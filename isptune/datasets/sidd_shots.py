"""What SIDD's names and metadata files say about a shot."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from isptune.capture import Pattern, RawInfo
from isptune.errors import IsptuneError
from isptune.io.dng import CFA_PATTERN, NOISE_PROFILE, green_noise
from isptune.io.matfile import read_tags
from isptune.io.white_point import camera_matrix

PATTERNS: dict[str, Pattern] = {"GP": "BGGR", "IP": "RGGB", "S6": "GRBG", "N6": "BGGR", "G4": "BGGR"}
D65 = 21
INSTANCE = re.compile(r"\d{4}_(\d{3})_([A-Z]\w)_(\d{5})_(\d{5})_\d{4}_([LNH])")
HELD_BACK = (
    "S6:800:L GP:10000:N N6:3200:N G4:400:L IP:1600:N",
    "GP:6400:L IP:1600:L G4:400:L N6:800:L S6:3200:N",
    "N6:3200:N G4:400:L S6:800:L GP:1600:L IP:2000:L",
    "N6:400:L G4:800:N S6:3200:L GP:6400:N IP:1250:L",
    "N6:400:L G4:800:N S6:1600:L GP:10000:N IP:1000:L",
    "N6:400:L G4:800:N S6:3200:L GP:1600:N IP:1600:L",
    "N6:800:N G4:400:L S6:3200:L GP:3200:N IP:1600:L",
    "N6:3200:L G4:800:N S6:400:L GP:6400:N IP:1600:L",
)
"""The 40 instances behind the validation and benchmark blocks, in order, with one scene a line."""


class Shot(NamedTuple):
    scene: str
    camera: str | None = None
    iso: float | None = None
    lighting: str | None = None
    exposure: float | None = None

    @property
    def raw(self) -> RawInfo:
        """As much as is known without a metadata file. SIDD has removed the black level."""
        return RawInfo(PATTERNS.get(self.camera or "", "RGGB"), iso=self.iso, exposure=self.exposure)


def shot_of(folder: str) -> Shot | None:
    """Read a name such as 0052_002_S6_01600_01000_5500_N."""
    if not (match := INSTANCE.fullmatch(folder.upper())):
        return None
    scene, camera, iso, shutter, lighting = match.groups()
    return Shot(scene, camera, float(iso), lighting, 1 / (int(shutter) or 1))


def block_shots(images: int) -> list[Shot]:
    """The shot of each image in a file of blocks. Of a file that was cut down, nothing is known."""
    shots = [
        Shot(f"{scene:03}", camera, float(iso), lighting)
        for scene, line in enumerate(HELD_BACK, 1)
        for camera, iso, lighting in (word.split(":") for word in line.split())
    ]
    return shots if images == len(shots) else [Shot(f"image-{index:02}") for index in range(images)]


def _numbers(value: Any) -> list[float]:
    return np.asarray(value, float).ravel().tolist()


def read_metadata(path: Path, shot: Shot) -> RawInfo:
    tags, info = read_tags(path), shot.raw
    if CFA_PATTERN in tags:
        pattern: Any = "".join("RGBCMYW"[int(index)] for index in _numbers(tags[CFA_PATTERN]))
        if pattern not in get_args(Pattern):
            raise IsptuneError(f"{path}: the sensor is not Bayer: its colours are {pattern}")
        info = replace(info, pattern=pattern)
    if neutral := _numbers(tags.get("AsShotNeutral", ())):
        info = replace(info, gains=tuple(neutral[1] / level for level in neutral[:3]))
    # Cameras differ in which of the two matrices is the one for daylight.
    first = tags.get("CalibrationIlluminant1") == D65 or "ColorMatrix2" not in tags
    if matrix := _numbers(tags.get("ColorMatrix1" if first else "ColorMatrix2", ())):
        info = replace(info, matrix=camera_matrix(np.array(matrix)))
    return replace(
        info,
        orientation=int(tags.get("Orientation", 1)),
        exposure=float(tags.get("ExposureTime", 0)) or info.exposure,
        noise=green_noise(_numbers(tags.get(NOISE_PROFILE, ()))),
    )
