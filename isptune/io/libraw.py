"""Camera files and DNGs, decoded by LibRaw."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from isptune.capture import Pattern, RawInfo
from isptune.errors import IsptuneError
from isptune.io.decoders import Stored
from isptune.io.dng import Dng
from isptune.io.images import check_size, reading
from isptune.io.white_point import camera_matrix

ORIENTATION_OF_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)
"""LibRaw's `flip` as an EXIF orientation."""


class Mosaic(NamedTuple):
    counts: Stored
    info: RawInfo
    notes: tuple[str, ...] = ()


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import rawpy

    with reading(path), path.open("rb") as file, rawpy.imread(file) as raw:
        check_size(path, raw.sizes.raw_height, raw.sizes.raw_width)
        yield raw


def _cell(raw: Any, path: Path) -> list[int]:
    """LibRaw's colour indices of the top-left 2x2 visible pixels."""
    if raw.raw_type.name != "Flat":
        raise IsptuneError(
            f"{path}: already demosaiced (a linear DNG, such as ProRAW); a Bayer mosaic is needed"
        )
    if raw.num_colors == 1:
        raise IsptuneError(f"{path}: the sensor is monochrome, not Bayer")
    if raw.raw_pattern is None or raw.raw_pattern.shape != (2, 2):
        raise IsptuneError(f"{path}: the sensor is not Bayer: its colours do not repeat every 2x2 pixels")
    top, left = raw.sizes.top_margin, raw.sizes.left_margin
    return [raw.raw_color(top + y, left + x) for y in (0, 1) for x in (0, 1)]


def _measured_matrix(raw: Any) -> tuple[float, ...]:
    """The matrix that LibRaw develops with, but for some cameras does not show. Overwrites the mosaic."""
    import rawpy

    black = max(raw.black_level_per_channel)
    greyish = np.random.default_rng(0).uniform(0.3, 0.36, raw.raw_image.shape)
    raw.raw_image[:] = black + (raw.white_level - black) * greyish
    options = {"gamma": (1, 1), "no_auto_bright": True, "half_size": True, "user_wb": [1] * 4}
    camera, srgb = (
        raw.postprocess(output_color=space, output_bps=16, **options).reshape(-1, 3)[::16].astype(float)
        for space in (rawpy.ColorSpace.raw, rawpy.ColorSpace.sRGB)
    )
    return tuple((np.linalg.lstsq(camera, srgb)[0].T.round(3) + 0.0).ravel().tolist())


def _shot(raw: Any, path: Path) -> RawInfo:
    """All but the levels. The white balance is as shot or, failing that, for daylight."""
    pattern: Any = "".join(chr(raw.color_desc[index]) for index in _cell(raw, path))
    if pattern not in get_args(Pattern):
        raise IsptuneError(f"{path}: the sensor is not Bayer: its colours are {pattern}")
    info = RawInfo(
        pattern,
        orientation=ORIENTATION_OF_FLIP[raw.sizes.flip & 7],
        iso=float(raw.other.iso_speed) or None,
        exposure=float(f"{raw.other.shutter_speed:.6g}") or None,
    )
    for balance in (raw.daylight_whitebalance, raw.camera_whitebalance):
        if min(balance[:3]) > 0:
            info = replace(info, gains=tuple(float(gain / balance[1]) for gain in balance[:3]))
    if raw.color_matrix.any():
        return replace(info, matrix=tuple(raw.color_matrix[:, :3].ravel().tolist()))
    if raw.rgb_xyz_matrix.any():
        return replace(info, matrix=camera_matrix(raw.rgb_xyz_matrix[:3]))
    return replace(info, matrix=_measured_matrix(raw))


def _read_dng(path: Path, default_crop: bool) -> Mosaic:
    """LibRaw moves a DNG's areas and rescales its floats, so those come from the file's own tags."""
    dng = Dng(path)
    with _opened(path) as raw:
        _cell(raw, path)
        stored = dng.floats() if dng.holds_floats else raw.raw_image.astype(np.float32)
        info = _shot(raw, path)
    with reading(path):
        return Mosaic(*dng.mosaic(stored, info, default_crop), dng.notes())


def read_camera_file(path: Path, default_crop: bool = True) -> Mosaic:
    """The visible mosaic in counts, with one black level for all its pixels."""
    if path.suffix.lower() == ".dng":
        return _read_dng(path, default_crop)
    with _opened(path) as raw:
        blacks = np.array(raw.black_level_per_channel)[_cell(raw, path)]
        counts = raw.raw_image_visible.astype(np.float32)
        for index, excess in enumerate(blacks - blacks.mean()):
            counts[index // 2 :: 2, index % 2 :: 2] -= excess
        # Where a camera says that it saturates earlier than LibRaw's table does, believing it avoids pink.
        stated = [level for level in raw.camera_white_level_per_channel or () if level > raw.white_level / 2]
        white = float(min([raw.white_level, *stated]))
        return Mosaic(counts, replace(_shot(raw, path), black=float(blacks.mean()), white=white))


def camera_size(path: Path) -> tuple[int, int]:
    """The height and width of the visible mosaic, from the header alone."""
    with _opened(path) as raw:
        return raw.sizes.height, raw.sizes.width


def embedded_jpeg(path: Path) -> bytes | None:
    """The largest JPEG that the camera put into its RAW file."""
    import rawpy

    with _opened(path) as raw:
        try:
            preview = raw.extract_thumb()
        except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
            return None
        return bytes(preview.data) if preview.format == rawpy.ThumbFormat.JPEG else None
