"""Jobs that give a RAW developer the look of a camera's own JPEGs."""

import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from isptune.capture import Image, shrunk
from isptune.color import srgb_to_linear
from isptune.config.parameter import Params
from isptune.datasets.camera_jpeg import survey
from isptune.errors import IsptuneError
from isptune.io.images import read_image
from isptune.io.rawfile import read_capture, write_capture
from isptune.isps.process import run_command
from isptune.placeholders import fill
from isptune.tuning_files.document import Edit, read_document
from isptune.tuning_files.draft import PRESETS

TAG = re.compile(r"(.*?) +#\? (.+)")
"""A preset's line that ends in `#? colour` is kept only for such JPEGs."""
THUMBNAIL = (96, 96)


@dataclass(frozen=True)
class Developer:
    """Its job is presets/NAME.yaml, which tunes `file`."""

    file: str
    linear: Params
    """The setting at which its picture is in proportion to the light."""
    install: str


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
        "In darktable's lighttable, choose styles > import, and open {style}.",
    ),
}


def _develop(developer: Developer, command: list[str], raw: Path, folder: Path) -> Image:
    """A thumbnail in linear light."""
    document, config, output = (
        read_document(PRESETS / developer.file),
        folder / developer.file,
        folder / "o.tif",
    )
    config.write_bytes(
        document.written(Edit(at, document.place(at), own) for at, own in developer.linear.items())[0]
    )
    words = [fill(word, {"config": config, "input": raw.absolute(), "output": output}) for word in command]
    output.unlink(missing_ok=True)
    log = run_command(words, folder, folder / "log", None, lambda _: None)
    if not output.exists():
        raise IsptuneError(f"{raw}: {command[0]} cannot develop it{log}")
    return srgb_to_linear(shrunk(read_image(output), THUMBNAIL))


def own_matrix(developer: Developer, command: list[str], raw: Path) -> list[float]:
    """The colour matrix with which a DNG of a camera's file develops as that file itself does.

    Trials render DNGs of crops, which carry LibRaw's matrix. Each program has its own for a camera.
    """
    capture = read_capture(raw)
    assert capture.raw
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        write_capture(copy := Path(name, "copy.dng"), capture)
        own, copied = (_develop(developer, command, path, Path(name)) for path in (raw, copy))
    # The two may be cropped a little differently, so only flat and unclipped places are compared.
    slope = np.hypot(*np.gradient(np.sqrt(copied), axis=(0, 1))).max(axis=2)
    both = np.dstack([own, copied])
    usable = (slope <= np.median(slope)) & (both.min(axis=2) > 0.003) & (both.max(axis=2) < 0.9)
    x, y = copied[usable].astype(float), own[usable]
    gain, damping = y.sum() / (x.sum() or 1), 1e-3 * np.eye(3)  # Colours that the picture lacks stay.
    change = np.linalg.solve(x.T @ x + damping, x.T @ y / (gain or 1) + damping).T
    matrix = change @ np.reshape(capture.raw.matrix, (3, 3))
    return (matrix / matrix.sum(axis=1, keepdims=True)).round(4).ravel().tolist()


def developer_job(name: str, photos: Path | None, named: str) -> str:
    """The job's text, for the RAW files in `photos`, which it calls `named`."""
    lines = (PRESETS / f"{name}.yaml").read_text(encoding="utf-8").splitlines()
    tags, values = {"colour"}, dict[str, object](photos=named)
    if photos and (found := survey(photos)):
        command = yaml.safe_load(next(line for line in lines if line.startswith("  command:")))["command"]
        if not shutil.which(command[0]):
            raise IsptuneError(
                f"{command[0]} is not on the PATH; install {name}, or add its folder to the PATH"
            )
        values["matrix"] = own_matrix(DEVELOPERS[name], command, max(found, key=lambda own: own.chroma).path)
        tags = {"measured", "black and white" if found[0].grey else "colour"}
        tags |= {"full size"} if all(own.full_size for own in found) else set()
    kept = [tag[1] if tag else line for line in lines if not (tag := TAG.fullmatch(line)) or tag[2] in tags]
    return fill("\n".join(kept) + "\n", values)
