"""Reading and writing an ISP's input: an image, a camera file, or a mosaic that the user describes."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from isptune.capture import Capture, Image, Pattern, RawInfo
from isptune.config.base import Section
from isptune.errors import IsptuneError
from isptune.io.decoders import Stored
from isptune.io.dng import Dng, encode_dng, within_default_crop
from isptune.io.files import write_bytes
from isptune.io.images import (
    IMAGE_SUFFIXES,
    check_size,
    conversion,
    encode_image,
    encode_values,
    image_size,
    quantise,
    read_image,
    read_pixels,
    reading,
    unorient,
)
from isptune.io.libraw import Mosaic, read_camera_file

CAMERA_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc", ".mef", ".mos"),
    *(".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)
HEADERLESS_SUFFIXES = (".raw", ".bin", ".dat", ".bayer", ".raw8", ".raw10", ".raw12", ".raw14", ".raw16")

STORAGE = ("packing", "byte_order", "offset", "stride")
"""The keys that say how samples lie in a file's bytes."""
CONVERTED = "Inputs with a colour profile other than sRGB are converted to sRGB, as targets are."


class RawLayout(Section):
    """What a RAW file does not say about itself. For a camera file, stated values replace its own."""

    pattern: Pattern | None = None
    """Read row by row from the top-left pixel. A bare mosaic needs it."""
    width: PositiveInt | None = None
    height: PositiveInt | None = None
    """A headerless file needs this and `width`, and they must account for its size exactly."""
    bits: Annotated[int, Field(ge=8, le=16)] | None = None
    """In the low bits of each word. Headerless 16-bit words need this or `white`."""
    black: NonNegativeFloat | None = None
    white: PositiveFloat | None = None
    """In counts, as `black` is. They default to 2^bits - 1 and 0."""
    gains: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """White balance, for red, green and blue."""
    matrix: Annotated[tuple[float, ...], Field(min_length=9, max_length=9)] | None = None
    """White-balanced camera RGB to linear sRGB, row by row."""
    orientation: Annotated[int, Field(ge=1, le=8)] | None = None
    iso: PositiveFloat | None = None
    exposure: PositiveFloat | None = None
    """In seconds."""
    noise: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    """[shot, read]: a signal x from 0 to 1 has the variance shot x + read."""
    byte_order: Literal["little", "big"] = "little"
    packing: Literal["none", "mipi"] = "none"
    """`mipi` is CSI-2 RAW10, RAW12 or RAW14."""
    offset: NonNegativeInt = 0
    """Bytes before the first row."""
    stride: PositiveInt | None = None
    """Bytes from one row to the next, where rows are padded."""

    @classmethod
    def expand(cls, data: dict[Any, Any]) -> dict[Any, Any]:
        rows = data.get("matrix")
        if isinstance(rows, list) and all(isinstance(row, list) for row in rows):
            return data | {"matrix": [value for row in rows for value in row]}
        return data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.width is None) != (self.height is None):
            raise ValueError("state both `width` and `height`")
        if self.packing == "mipi" and self.bits not in (10, 12, 14):
            raise ValueError("`packing: mipi` needs `bits` of 10, 12 or 14")
        if self.packing == "mipi" and self.byte_order == "big":
            raise ValueError("`packing: mipi` has its own order of bytes; remove `byte_order`")
        return self

    def over(self, info: RawInfo) -> RawInfo:
        """`info` with the stated values in place of its own."""
        stated = {field.name: getattr(self, field.name, None) for field in fields(RawInfo)}
        if self.bits and not self.white:
            stated["white"] = float(2**self.bits - 1)
        if self.gains:
            stated["gains"] = tuple(gain / self.gains[1] for gain in self.gains)
        return replace(info, **{key: value for key, value in stated.items() if value is not None})


def _packed_bytes(layout: RawLayout) -> int:
    """The bytes that one row's pixels take in MIPI packing."""
    count = 2 if layout.bits == 12 else 4
    return -(-(layout.width or 0) // count) * count * (layout.bits or 0) // 8


def _unpack_mipi(rows: Stored, layout: RawLayout) -> Stored:
    """Each group holds its pixels' high bytes, then their low bits with the first pixel's lowest."""
    assert layout.bits
    count, spare = 2 if layout.bits == 12 else 4, layout.bits - 8
    groups = rows[:, : _packed_bytes(layout)].reshape(len(rows), -1, count * layout.bits // 8)
    low = sum(
        groups[..., index].astype(np.uint32) << 8 * (index - count) for index in range(count, groups.shape[2])
    )
    pixels = groups[..., :count].astype(np.uint16) << spare
    for index in range(count):
        pixels[..., index] |= np.asarray((low >> spare * index) & (2**spare - 1), np.uint16)
    return pixels.reshape(len(rows), -1)[:, : layout.width]


def _geometry(path: Path, layout: RawLayout) -> tuple[int, int, int, int]:
    """Height, width, bytes of pixels in a row, and stride, checked against the file's size."""
    height, width = layout.height, layout.width
    if not (height and width and layout.pattern):
        raise IsptuneError(f"{path}: headerless RAW needs `raw: {{width, height, pattern, bits}}`")
    check_size(path, height, width)
    with reading(path):
        size = path.stat().st_size - layout.offset
    stride = layout.stride or size // height
    deep = max(layout.white or 0, 2 ** (layout.bits or 0) - 1) > 255
    if layout.packing == "mipi":
        used = _packed_bytes(layout)
    else:
        used = 2 * width if deep or stride >= 2 * width else width
    if used > stride or size != height * (layout.stride or used):
        needed = height * max(used, layout.stride or 0)
        raise IsptuneError(
            f"{path}: holds {size:,} bytes, but {width}x{height} takes {needed:,};"
            " check `width`, `height`, `bits`, `packing`, `stride` and `offset`"
        )
    if used > width and not (layout.bits or layout.white):
        raise IsptuneError(f"{path}: state `bits` or `white`, since 16-bit words may hold fewer bits")
    return height, width, used, stride


def _headerless(path: Path, layout: RawLayout) -> Mosaic:
    height, width, used, stride = _geometry(path, layout)
    rows = np.fromfile(path, np.uint8, offset=layout.offset).reshape(height, stride)[:, :used]
    if layout.packing == "mipi":
        rows = _unpack_mipi(rows, layout)
    elif used > width:
        rows = rows.view("<u2" if layout.byte_order == "little" else ">u2")
    return Mosaic(rows, RawInfo(white=255.0))


def _stored_mosaic(path: Path, layout: RawLayout) -> Mosaic:
    values, white, _, orientation = read_pixels(path)
    if values.ndim == 3:
        if (values != values[..., :1]).any():
            raise IsptuneError(f"{path}: already demosaiced (it has three colours); a Bayer mosaic is needed")
        values = values[..., 0]
    if layout.packing == "mipi":  # A camera's buffer, saved as an array of bytes.
        if values.dtype != np.uint8:
            raise IsptuneError(f"{path}: holds {values.dtype}, not packed bytes; remove `packing`")
        row = values.shape[1]
        if not layout.width or row < _packed_bytes(layout) or layout.stride not in (None, row):
            raise IsptuneError(
                f"{path}: a row has {row} bytes; check `width`, `bits`, `packing` and `stride`"
            )
        values = _unpack_mipi(values, layout)
    if not (white or layout.white or layout.bits):
        raise IsptuneError(f"{path}: state `bits` or `white` for {values.dtype} counts")
    return Mosaic(values, RawInfo(white=float(white or 1), orientation=orientation))


def is_raw_file(path: Path) -> bool:
    """Whether the name alone says that a file holds a mosaic."""
    return path.suffix.lower() in CAMERA_SUFFIXES + HEADERLESS_SUFFIXES


def _kind(path: Path, layout: RawLayout | None) -> Literal["image", "camera", "headerless", "mosaic"]:
    """How a file is read. Refuses the stated keys that this way would ignore."""
    suffix = path.suffix.lower()
    if suffix in HEADERLESS_SUFFIXES:
        return "headerless"
    camera = suffix in CAMERA_SUFFIXES
    if layout is None:
        return "camera" if camera else "image"
    if layout.width and not camera and suffix not in IMAGE_SUFFIXES:
        return "headerless"
    honoured = ("packing", "stride") if layout.packing == "mipi" and not camera else ()
    for key in STORAGE:
        if key not in honoured and getattr(layout, key) != RawLayout.model_fields[key].default:
            raise IsptuneError(f"{path}: a {suffix} file says itself how it is stored; remove `{key}`")
    if not (camera or layout.pattern):
        raise IsptuneError(f"{path}: state the Bayer `pattern` of a mosaic that is stored as an image")
    return "camera" if camera else "mosaic"


def check_capture(path: Path, layout: RawLayout | None = None) -> None:
    """Raise what `read_capture` would, as far as the file's header and size show it."""
    kind = _kind(path, layout)
    if kind == "headerless":
        _geometry(path, layout or RawLayout())
    elif kind != "camera":
        image_size(path)
    elif not path.is_file():
        raise IsptuneError(f"{path}: no such file")


def _beyond_default_crop(path: Path, size: tuple[int, ...] | None) -> bool:
    """Whether a picture of this size, turned or not, shows more of a DNG's active area than its crop does."""
    if size is None or path.suffix.lower() != ".dng":
        return False
    dng = Dng(path)
    crop, picture, area = (np.sort(sides) for sides in (dng.crop[2:], size[:2], dng.area[2:]))
    return bool((crop != picture).any() and (crop <= picture).all() and (picture <= area).all())


def read_capture(
    path: Path, layout: RawLayout | None = None, target_size: tuple[int, ...] | None = None
) -> Capture:
    """Read an ISP's input. With a `layout`, a grey image is a mosaic of counts.

    A DNG is cut to its default crop, unless its target, or the stated size, shows the whole active area.
    """
    kind = _kind(path, layout)
    if kind == "image":
        converted = (CONVERTED,) if conversion(path, path) else ()
        return Capture(read_image(path, path), path=path, notes=converted)
    layout = layout or RawLayout()
    size = (layout.height, layout.width) if layout.height and layout.width else None
    if kind == "camera":
        counts, info, notes = read_camera_file(path, not _beyond_default_crop(path, size or target_size))
    else:
        counts, info, notes = (_headerless if kind == "headerless" else _stored_mosaic)(path, layout)
    if size and counts.shape != size:
        raise IsptuneError(f"{path}: is {counts.shape[1]}x{len(counts)}, not the stated {size[1]}x{size[0]}")
    info = layout.over(info)
    if info.black >= info.white:
        raise IsptuneError(
            f"{path}: the black level {info.black:g} is not below the white level {info.white:g}"
        )
    # Sensors do pass their white level a little, but never their number of bits.
    if kind != "camera" and (peak := float(counts.max())) >= 2 ** int(info.white).bit_length():
        raise IsptuneError(
            f"{path}: holds values up to {peak:g}, far above the white level {info.white:g};"
            " check `bits`, `white` and `byte_order`"
        )
    mosaic = np.divide(counts, np.float32(info.white), dtype=np.float32, order="C")
    return Capture(np.clip(mosaic, 0, 1, out=mosaic), info, path, notes=notes)


def read_rendered(path: Path, capture: Capture, border: int) -> Image:
    """What a program made of `capture.path` itself, on the capture's grid less `border`."""
    if not capture.raw:
        return read_image(path, capture.path, rendered=True)
    image = unorient(read_image(path), capture.raw.orientation)
    larger = len(image) + 2 * border > len(capture.image)
    if larger and capture.path and capture.path.suffix.lower() == ".dng":
        return within_default_crop(image, capture.path, border)
    return image


def encode_capture(capture: Capture, suffix: str, bits: int = 16) -> bytes:
    """A file's bytes. A mosaic is stored as the sensor's counts, except in NPY and EXR, which hold floats."""
    suffix, info = suffix.lower(), capture.raw
    if info is None and suffix == ".dng":
        raise IsptuneError("a DNG needs a Bayer mosaic, and this input is an ordinary image")
    if info is None and suffix in HEADERLESS_SUFFIXES:
        return quantise(capture.image, 2**bits - 1, bits).tobytes()
    if info is None or suffix in (".npy", ".exr") or bits == 32:
        return encode_image(capture.image, suffix, bits)
    if not 255 <= info.white <= 65535:  # Normalised data has no counts of its own.
        info = replace(info, black=info.black / info.white * (2**bits - 1), white=2**bits - 1)
    if suffix == ".dng":
        return encode_dng(quantise(capture.image, info.white, 16), info)
    if suffix not in (".png", ".tif", ".tiff", ".pgm", *HEADERLESS_SUFFIXES) or info.white >= 2**bits:
        raise IsptuneError(
            f"a {suffix} file of {bits} bits cannot hold a mosaic with counts up to {info.white:g}"
        )
    counts = quantise(capture.image, info.white, bits)
    return counts.tobytes() if suffix in HEADERLESS_SUFFIXES else encode_values(counts, suffix)


def write_capture(path: Path, capture: Capture, bits: int = 16) -> None:
    """Write an ISP's input in the format that the suffix names."""
    write_bytes(path, encode_capture(capture, path.suffix, bits))
