"""DNG files: their tags as the specification defines them, and files that LibRaw and RawTherapee read."""

import io
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from isptune.bayer import shifted
from isptune.capture import RawInfo, Window
from isptune.color import LINEAR_TO_XYZ
from isptune.errors import IsptuneError
from isptune.io.decoders import Stored
from isptune.io.images import check_size, reading
from isptune.io.white_point import balance_for

CFA_PATTERN, NOISE_PROFILE = 33422, 51041
SMALLEST_FILE = 100_000
"""RawTherapee takes a RAW file of fewer bytes for a damaged one."""
MOSAIC, LINEAR_RAW = 32803, 34892
UNCOMPRESSED, JPEG, DEFLATE, LOSSY_JPEG = 1, 7, 8, 34892
CORRECTIONS = {"lens-shading map": (3, 9), "distortion model": (1, 2, 14), "list of bad pixels": (4, 5)}
"""The numbers of the opcodes that hold each."""


def green_noise(profile: Iterable[float]) -> tuple[float, ...] | None:
    """(shot, read) from a DNG NoiseProfile, which holds one pair or a pair for each colour."""
    values = tuple(float(value) for value in profile)
    return (values[2:4] if len(values) >= 6 else values[:2]) or None


def _opcodes(listed: bytes) -> Iterator[int]:
    place = 4
    while place + 16 <= len(listed):
        number, _, _, size = struct.unpack_from(">4I", listed, place)
        place += 16 + size
        yield number


class Dng:
    """The tags of a DNG's main image, over those of its first one, which describe the shot."""

    def __init__(self, path: Path) -> None:
        import tifffile

        self.path = path
        with reading(path), tifffile.TiffFile(path) as file:
            page = self._main(file)
            check_size(path, page.imagelength, page.imagewidth)
            self.holds_floats = page.sampleformat == tifffile.SAMPLEFORMAT.IEEEFP
            compression = page.compression
            if compression not in (UNCOMPRESSED, *([DEFLATE] if self.holds_floats else [JPEG, LOSSY_JPEG])):
                name = f" ({compression.name})" if hasattr(compression, "name") else ""
                raise ValueError(
                    f"its compression, number {int(compression)}{name}, is not supported;"
                    " save it as a DNG that is uncompressed or in lossless JPEG"
                )
            self._tags = {
                tag.name: (tag.value, tag.dtype.name) for tag in (*file.pages.first.tags, *page.tags)
            }
            top, left, bottom, right = self._whole("ActiveArea", 0, 0, page.imagelength, page.imagewidth)
            if not (0 <= top < bottom <= page.imagelength and 0 <= left < right <= page.imagewidth):
                raise ValueError("its active area is not inside its image")
            self.area = Window(top, left, bottom - top, right - left)
            x, y = self._whole("DefaultCropOrigin", 0, 0)
            width, height = self._whole("DefaultCropSize", right - left, bottom - top)
            self.crop = Window(y, x, min(height, self.area.height - y), min(width, self.area.width - x))
            """The finished picture's part of the active area."""
            if min(self.crop[2:]) <= 0:
                raise ValueError("its default crop is not inside its active area")

    def _main(self, file: Any) -> Any:
        pages = [each.aspage() for page in file.pages for each in (page, *(page.aspage().pages or ()))]
        raws = [page for page in pages if page.photometric in (MOSAIC, LINEAR_RAW)]
        if not raws:
            raise IsptuneError(f"{self.path}: holds no RAW image")
        return min(raws, key=lambda page: (page.subfiletype, -page.size))

    def _numbers(self, name: str, *default: float) -> Stored:
        value, kind = self._tags.get(name, (default, ""))
        values = np.array(list(value) if isinstance(value, bytes) else value, float).ravel()
        return values[::2] / np.where(values[1::2], values[1::2], np.inf) if "RATIONAL" in kind else values

    def _whole(self, name: str, *default: int) -> list[int]:
        return [round(value) for value in self._numbers(name, *default)]

    def floats(self) -> Stored:
        import tifffile

        with tifffile.TiffFile(self.path) as file:
            return np.nan_to_num(self._main(file).asarray().astype(np.float32))

    def _take_black(self, counts: Stored) -> float:
        """Give every pixel of the active area the highest black level, by which the specification scales."""
        rows, columns = self._whole("BlackLevelRepeatDim", 1, 1)
        cell = np.resize(self._numbers("BlackLevel", 0), (rows, columns))
        down, across = self._numbers("BlackLevelDeltaV", 0), self._numbers("BlackLevelDeltaH", 0)
        if not (np.ptp(cell) or down.any() or across.any()):
            return float(cell[0, 0])
        height, width = counts.shape
        blacks = cell[np.ix_(np.arange(height) % rows, np.arange(width) % columns)] + down[:, None] + across
        counts += blacks.max() - blacks
        return float(blacks.max())

    def _white(self) -> float:
        table = self._numbers("LinearizationTable")
        highest = table.max() if table.size else 2 ** self._whole("BitsPerSample")[0] - 1
        return float(self._numbers("WhiteLevel", 1 if self.holds_floats else highest)[0])

    def _balanced(self, info: RawInfo) -> RawInfo:
        """LibRaw reads a white point that is stated as a camera's neutral, but not one stated as x and y."""
        if "AsShotWhiteXY" not in self._tags or "AsShotNeutral" in self._tags:
            return info
        analog, calibrations = np.diag(self._numbers("AnalogBalance", 1, 1, 1)), []
        for n in (1, 2, 3):
            if (matrix := self._numbers(f"ColorMatrix{n}")).size:
                own = self._numbers(f"CameraCalibration{n}", *np.eye(3).ravel()).reshape(3, 3)
                light = self._whole(f"CalibrationIlluminant{n}", 0)[0]
                calibrations.append((light, analog @ own @ matrix.reshape(3, 3)))
        x, y = self._numbers("AsShotWhiteXY")
        gains, daylight = balance_for(x, y, calibrations)
        return replace(info, gains=gains, matrix=daylight)

    def mosaic(self, stored: Stored, info: RawInfo, default_crop: bool) -> tuple[Stored, RawInfo]:
        """The picture's part of the whole linearised image, and `info` with what the tags say in it."""
        counts = stored[self.area.slices]
        black = self._take_black(counts)
        window = self.crop if default_crop else Window(0, 0, *self.area[2:])
        colours = self._whole("CFAPlaneColor", 0, 1, 2)
        planes = np.reshape(self._whole("CFAPattern"), self._whole("CFARepeatPatternDim", 2, 2))
        pattern: Any = "".join("RGB"[colours[plane]] for plane in planes[:2, :2].flat)
        return counts[window.slices], replace(
            self._balanced(info),
            pattern=shifted(pattern, window.top, window.left),
            black=black,
            white=self._white(),
            iso=info.iso or float(self._numbers("ISOSpeedRatings", 0).max()) or None,
            noise=green_noise(self._numbers("NoiseProfile")),
        )

    def notes(self) -> tuple[str, ...]:
        listed = (self._tags.get(f"OpcodeList{n}", (b"",))[0] for n in (1, 2, 3))
        found = {number for each in listed for number in _opcodes(bytes(each))}
        return tuple(
            f"A DNG's {name} is left out: the mosaic is used as the sensor gave it, and only an ISP with"
            " `input_format: original` can read that correction."
            for name, numbers in CORRECTIONS.items()
            if found & set(numbers)
        )


def within_default_crop(picture: Stored, source: Path, border: int = 0) -> Stored:
    """Cut a program's picture of a DNG's active area, which may lack an even rim, down to the default crop.

    `picture` lies as the sensor does. The result lacks `border` on each side. Any other picture is kept.
    """
    dng = Dng(source)
    rim, across = np.subtract(dng.area[2:], picture.shape[:2]) / 2
    top, left = (int(start + border - rim) for start in dng.crop[:2])
    height, width = (side - 2 * border for side in dng.crop[2:])
    cut = picture[top : top + height, left : left + width]
    fits = rim == across >= 0 and min(top, left) >= 0 and cut.shape[:2] == (height, width)
    return cut if fits else picture


def _rationals(name: str, values: Iterable[float], kind: str = "2I") -> tuple[Any, ...]:
    fractions = [Fraction(value).limit_denominator(int(2e9 / max(abs(value), 2e3))) for value in values]
    return name, kind, len(fractions), [part for value in fractions for part in value.as_integer_ratio()]


def encode_dng(counts: Stored, info: RawInfo) -> bytes:
    """An uncompressed DNG of an HxW uint16 mosaic."""
    import tifffile

    neutral = 1 / np.array(info.gains)
    xyz_to_camera = neutral[:, None] * np.linalg.inv(LINEAR_TO_XYZ @ np.reshape(info.matrix, (3, 3)))
    tags: list[Any] = [
        ("Make", "s", 0, "isptune"),
        ("Model", "s", 0, "Bayer"),
        ("Orientation", "H", 1, info.orientation),
        ("CFARepeatPatternDim", "H", 2, (2, 2)),
        ("CFAPattern", "B", 4, tuple("RGB".index(colour) for colour in info.pattern)),
        ("DNGVersion", "B", 4, (1, 4, 0, 0)),
        ("DNGBackwardVersion", "B", 4, (1, 1, 0, 0)),
        ("UniqueCameraModel", "s", 0, "isptune Bayer"),
        _rationals("BlackLevel", [info.black]),
        ("WhiteLevel", "I", 1, round(info.white)),
        _rationals("ColorMatrix1", xyz_to_camera.ravel(), "2i"),
        _rationals("AsShotNeutral", neutral),
        ("CalibrationIlluminant1", "H", 1, 21),  # D65
    ]
    if info.exposure:
        tags.append(_rationals("ExposureTime", [info.exposure]))
    if info.iso:
        tags.append(("ISOSpeedRatings", "H", 1, min(round(info.iso), 65535)))
    if info.noise:
        tags.append(("NoiseProfile", "d", 2, info.noise))
    stream = io.BytesIO()
    tifffile.imwrite(stream, counts, photometric="cfa", subfiletype=0, metadata=None, extratags=tags)
    return stream.getvalue().ljust(SMALLEST_FILE, b"\0")
