"""Camera files and DNGs: read through LibRaw, and written so that LibRaw and RawTherapee read them."""

import io
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, get_args

import numpy as np

from isptune.capture import Pattern, RawInfo
from isptune.color import LINEAR_TO_XYZ
from isptune.errors import IsptuneError
from isptune.io.decoders import ORIENTATION, Stored
from isptune.io.images import check_size, reading

CFA_PATTERN, ISO, BLACK_LEVEL, NOISE_PROFILE = 33422, 34855, 50714, 51041
SMALLEST_FILE = 100_000
"""RawTherapee takes a RAW file of fewer bytes for a damaged one."""
ORIENTATION_OF_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)
"""LibRaw's `flip` as an EXIF orientation."""


def camera_matrix(xyz_to_camera: Stored) -> tuple[float, ...]:
    """`RawInfo.matrix` from a DNG ColorMatrix."""
    srgb_to_camera = xyz_to_camera.reshape(3, 3) @ LINEAR_TO_XYZ
    return tuple(np.linalg.inv(srgb_to_camera / srgb_to_camera.sum(axis=1, keepdims=True)).ravel().tolist())


def green_noise(profile: Iterable[float]) -> tuple[float, ...] | None:
    """(shot, read) from a DNG NoiseProfile, which holds one pair or a pair for each colour."""
    values = tuple(float(value) for value in profile)
    return (values[2:4] if len(values) >= 6 else values[:2]) or None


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


def _colour(raw: Any) -> RawInfo:
    """The white balance as shot (failing that, for daylight) and the colour matrix."""
    info = RawInfo()
    for balance in (raw.daylight_whitebalance, raw.camera_whitebalance):
        if min(balance[:3]) > 0:
            info = replace(info, gains=tuple(float(gain / balance[1]) for gain in balance[:3]))
    if raw.color_matrix.any():
        return replace(info, matrix=tuple(raw.color_matrix[:, :3].ravel().tolist()))
    if raw.rgb_xyz_matrix.any():
        return replace(info, matrix=camera_matrix(raw.rgb_xyz_matrix[:3]))
    return info


def _with_dng_tags(info: RawInfo, path: Path) -> RawInfo:
    """Add what LibRaw drops: the noise profile, an ISO outside EXIF, and the black level's fraction."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        for page in (file.pages.first, *(file.pages.first.pages or ())):
            tags = page.aspage().tags
            info = replace(info, noise=green_noise(tags.valueof(NOISE_PROFILE, ())) or info.noise)
            info = replace(info, iso=info.iso or float(np.max(tags.valueof(ISO, 0))) or None)
            black = tags.get(BLACK_LEVEL)
            if black and black.dtype == tifffile.DATATYPE.RATIONAL:
                level = float(np.mean(np.divide(black.value[::2], black.value[1::2])))
                info = replace(info, black=level if abs(level - info.black) < 1 else info.black)
    return info


def read_camera_file(path: Path) -> tuple[Stored, RawInfo]:
    """The visible mosaic in counts, and its metadata."""
    import rawpy

    with reading(path), path.open("rb") as file, rawpy.imread(file) as raw:
        check_size(path, raw.sizes.raw_height, raw.sizes.raw_width)
        cell = _cell(raw, path)
        pattern: Any = "".join(chr(raw.color_desc[index]) for index in cell)
        if pattern not in get_args(Pattern):
            raise IsptuneError(f"{path}: the sensor is not Bayer: its colours are {pattern}")
        counts = raw.raw_image_visible.astype(np.float32)
        blacks = np.array(raw.black_level_per_channel)[cell]
        for index, excess in enumerate(blacks - blacks.mean()):
            if excess:  # RawInfo has one black level.
                counts[index // 2 :: 2, index % 2 :: 2] -= excess
        # Where a camera says that it saturates earlier than LibRaw's table does, believing it avoids pink.
        stated = [level for level in raw.camera_white_level_per_channel or () if level > raw.white_level / 2]
        info = replace(
            _colour(raw),
            pattern=pattern,
            black=float(blacks.mean()),
            white=float(min([raw.white_level, *stated])),
            orientation=ORIENTATION_OF_FLIP[raw.sizes.flip & 7],
            iso=float(raw.other.iso_speed) or None,
            exposure=float(f"{raw.other.shutter_speed:.6g}") or None,
        )
        return counts, _with_dng_tags(info, path) if path.suffix.lower() == ".dng" else info


def _rationals(code: int, values: Iterable[float], kind: str = "2I") -> tuple[Any, ...]:
    fractions = [Fraction(value).limit_denominator(int(2e9 / max(abs(value), 2e3))) for value in values]
    return code, kind, len(fractions), [part for value in fractions for part in value.as_integer_ratio()]


def encode_dng(counts: Stored, info: RawInfo) -> bytes:
    """An uncompressed DNG of an HxW uint16 mosaic."""
    import tifffile

    neutral = 1 / np.array(info.gains)
    xyz_to_camera = neutral[:, None] * np.linalg.inv(LINEAR_TO_XYZ @ np.reshape(info.matrix, (3, 3)))
    tags: list[Any] = [
        (271, "s", 0, "isptune"),  # Make
        (272, "s", 0, "Bayer"),  # Model
        (ORIENTATION, "H", 1, info.orientation),
        (33421, "H", 2, (2, 2)),  # CFARepeatPatternDim
        (CFA_PATTERN, "B", 4, tuple("RGB".index(colour) for colour in info.pattern)),
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50707, "B", 4, (1, 1, 0, 0)),  # DNGBackwardVersion
        (50708, "s", 0, "isptune Bayer"),  # UniqueCameraModel
        _rationals(BLACK_LEVEL, [info.black]),
        (50717, "I", 1, round(info.white)),  # WhiteLevel
        _rationals(50721, xyz_to_camera.ravel(), "2i"),  # ColorMatrix1
        _rationals(50728, neutral),  # AsShotNeutral
        (50778, "H", 1, 21),  # CalibrationIlluminant1: D65
    ]
    if info.exposure:
        tags.append(_rationals(33434, [info.exposure]))
    if info.iso:
        tags.append((ISO, "H", 1, min(round(info.iso), 65535)))
    if info.noise:
        tags.append((NOISE_PROFILE, "d", 2, info.noise))
    stream = io.BytesIO()
    tifffile.imwrite(stream, counts, photometric="cfa", subfiletype=0, metadata=None, extratags=tags)
    return stream.getvalue().ljust(SMALLEST_FILE, b"\0")
