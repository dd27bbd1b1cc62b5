"""Jobs that give a RAW developer the look of a camera's own JPEGs."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from isptune.capture import Capture, Image, shrunk
from isptune.color import srgb_to_linear
from isptune.config.base import parse
from isptune.config.parameter import Params
from isptune.datasets.camera_jpeg import survey
from isptune.errors import IsptuneError, about
from isptune.io.rawfile import read_capture
from isptune.isps.command import CommandIsp
from isptune.isps.options import IspOptions
from isptune.placeholders import fill
from isptune.tuning_files.draft import PRESETS, quoted

THUMBNAIL = (96, 96)
FEW = 6
"""Of so few files, none with much colour can be spared for the verdict."""


@dataclass(frozen=True)
class Developer:
    """Its job is presets/NAME.yaml, which tunes `file`."""

    file: str
    linear: Params
    """The setting at which its picture is in proportion to the light."""
    install: str
    small: tuple[str, ...] = ()
    """The words that ask it for a small picture."""


DEVELOPERS = {
    "rawtherapee": Developer(
        "rawtherapee.pp3",
        {"Exposure.Curve[0]": 0},
        "Copy {file} into RawTherapee's profiles folder, such as ~/.config/RawTherapee/profiles or "
        "%LOCALAPPDATA%\\RawTherapee\\profiles, and choose it under Processing Profiles.",
    ),
    "darktable": Developer(
        "darktable.xmp",
        {"sigmoid.enabled": 0, "exposure.exposure": 0},
        "In darktable's lighttable, choose styles > import, and open {style}.\n"
        "Or develop a photo with:  darktable-cli PHOTO {file} out.jpg",
        ("--width", "768", "--height", "768"),
    ),
}


def _develop(developer: Developer, isp: dict[str, Any], capture: Capture, given_as: str) -> Image:
    """A thumbnail in linear light."""
    program, *words = isp["command"]
    isp = isp | {"command": [program, *developer.small, *words], "input_format": given_as, "constraints": []}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, about(str(capture.path)):
        isp |= {"parameters": developer.linear, "directory": folder}
        picture = CommandIsp(parse(IspOptions, isp, "isp", PRESETS)).render(capture, developer.linear)
    return srgb_to_linear(shrunk(picture, THUMBNAIL))


def own_matrix(developer: Developer, isp: dict[str, Any], raw: Path) -> list[float]:
    """The colour matrix with which a DNG of a camera's file develops as that file itself does.

    Trials render DNGs of crops, which carry LibRaw's matrix. Each program has its own for a camera.
    """
    capture = read_capture(raw)
    assert capture.raw
    own, copied = (_develop(developer, isp, capture, given_as) for given_as in ("original", "dng"))
    # The two may be cropped a little differently, so only flat and unclipped places are compared.
    slope = np.hypot(*np.gradient(np.sqrt(copied), axis=(0, 1))).max(axis=2)
    both = np.dstack([own, copied])
    usable = (slope <= np.median(slope)) & (both.min(axis=2) > 0.003) & (both.max(axis=2) < 0.9)
    x, y = copied[usable].astype(float), own[usable]
    gain, damping = y.sum() / (x.sum() or 1), 1e-3 * np.eye(3)  # Colours that the picture lacks stay.
    change = np.linalg.solve(x.T @ x + damping, x.T @ y / (gain or 1) + damping).T
    matrix = change @ np.reshape(capture.raw.matrix, (3, 3))
    return (matrix / matrix.sum(axis=1, keepdims=True)).round(4).ravel().tolist()


def _with(text: str, tags: set[str]) -> str:
    lines = (line.partition("    #? ") for line in text.splitlines())
    return "".join(f"{line}\n" for line, _, tag in lines if not tag or tag in tags)


def developer_job(name: str, photos: Path | None, named: str) -> str:
    """The job's text, for the RAW files in `photos`, which it calls `named`.

    A preset's line that ends in a tag, such as `#? colour`, is kept only for such JPEGs.
    """
    text = (PRESETS / f"{name}.yaml").read_text(encoding="utf-8")
    if not (photos and (found := survey(photos))):
        return fill(_with(text, {"colour", "reduced"}), {"photos": named})
    isp = yaml.safe_load(_with(text, set()))["isp"]
    if not shutil.which(program := isp["command"][0]):
        raise IsptuneError(f"{program} is not on the PATH; install {name}, or add its folder to the PATH")
    dullest, *_, richest = sorted(2 * found, key=lambda photo: photo.chroma)
    tags = {
        "measured",
        "black and white" if richest.grey else "colour",
        "full size" if all(photo.full_size for photo in found) else "reduced",
        "few" if 1 < len(found) <= FEW else "many",
    }
    matrix = own_matrix(DEVELOPERS[name], isp, richest.path)
    return fill(_with(text, tags), {"photos": named, "matrix": matrix, "dullest": quoted(dullest.path.name)})
