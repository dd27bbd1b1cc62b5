"""Writing a measured black level into a tuning file."""

from collections.abc import Sequence

import numpy as np

from isptune.config.parameter import Value
from isptune.errors import IsptuneError
from isptune.tuning_files.document import Document, Edit
from isptune.tuning_files.libcamera import is_libcamera

ALL = [0, 1, 2, 3]
LIBCAMERA = {
    "rpi.black_level.black_level": ALL,
    "rpi.black_level.black_level_r": [0],
    "rpi.black_level.black_level_g": [1, 2],
    "rpi.black_level.black_level_b": [3],
    "BlackLevel.blackLevel": ALL,
    **{f"BlackLevelCorrection.{key}": [plane] for plane, key in enumerate(("R", "Gr", "Gb", "B"))},
}
"""Its keys, each with those of R, Gr, Gb and B that it stands for. They count in 16 bits."""


def with_black_level(
    document: Document, counts: Sequence[float], white: float, paths: Sequence[str], bits: int | None
) -> tuple[bytes, list[str]]:
    """The file with the `counts` of R, Gr, Gb and B in it, and a line for each value.

    `paths` are one place for all four, or one for each. The file counts in so many `bits`.
    """
    own_bits = int(np.ceil(np.log2(white)))
    levels = np.multiply(counts, 2.0 ** ((bits or (16 if is_libcamera(document) else own_bits)) - own_bits))
    planes = {path: [plane] if paths[1:] else ALL for plane, path in enumerate(paths)}
    planes = planes or {path: own for path, own in LIBCAMERA.items() if document.finder.places(path)}
    if not planes or len(paths) not in (0, 1, 4):
        raise IsptuneError(
            f"{document.path}: name its black level with --at: one path, or four for R, Gr, Gb and B"
        )
    edits, lines = [], []
    for path, own in planes.items():
        try:
            old = document.value(place := document.place(path))
        except ValueError as error:
            raise IsptuneError(f"{document.path}: {error}") from None
        new = np.round(levels if isinstance(old, list) else levels[own].mean(), 2)
        value: Value = (new if np.asarray(old).dtype.kind == "f" else np.rint(new).astype(int)).tolist()
        edits.append(Edit(path, place, value))
        lines.append(f"line {document.line(place)}: {path}: {old} -> {value}")
    return document.written(edits)[0], lines
