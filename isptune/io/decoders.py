"""One decoder for each family of image files. None of them changes a stored value or its bit depth."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.io.color_profiles import ADOBE_RGB, SRGB, coded_profile, make_profile
from isptune.registry import resolve

ORIENTATION, EXIF, COLOR_SPACE, INTEROP = 274, 34665, 40961, 40965
"""The numbers of EXIF and TIFF tags."""
Stored = NDArray[Any]

# libpng remarks on interlacing and on the age of profiles, neither of which changes what is read.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Header:
    """What a file says before its pixels are decoded. Sizes are as stored, before `orientation`."""

    height: int
    width: int
    decode: Callable[[], Stored]
    """Gives HxW or HxWxC in the stored type: grey or RGB, then alpha if there is any."""
    orientation: int = 1
    white: float | None = None
    """Full scale, where it is not the largest value of the stored type."""
    profile: bytes | None = None
    """An ICC profile: the file's own, or one made from its other colour tags."""


def _png_profile(info: dict[Any, Any], path: Path) -> bytes | None:
    """By the first of cICP, iCCP, sRGB, and cHRM with gAMA that the file has."""
    with path.open("rb") as file:
        file.seek(8)
        while (chunk := file.read(8))[4:] not in (b"IDAT", b""):  # Pillow skips cICP.
            if chunk[4:] == b"cICP":
                return coded_profile(*file.read(2))
            file.seek(int.from_bytes(chunk[:4]) + 4, 1)
    if "icc_profile" in info or not info.keys() & {"srgb", "gamma", "chromaticity"}:
        return info.get("icc_profile")
    if "srgb" in info:
        return make_profile(SRGB, None)
    gamma = 1 / (info.get("gamma") or 1 / 2.2)  # Programs write 2.2 where they mean sRGB's curve.
    return make_profile(info.get("chromaticity", SRGB), None if abs(gamma - 2.2) < 0.03 else gamma)


def _exif_profile(exif: Any) -> bytes | None:
    """Cameras set to Adobe RGB embed no profile, and say so in EXIF as the DCF standard has it."""
    shot = exif.get_ifd(EXIF)
    adobe = shot.get(COLOR_SPACE) == 2 or (INTEROP in shot and exif.get_ifd(INTEROP).get(1) == "R03")
    return make_profile(ADOBE_RGB, 563 / 256) if adobe else None


def _pillow(plugin: str, path: Path) -> Header:
    import PIL.Image

    # Not PIL.Image.open, which has a pixel limit of its own.
    opened = partial(resolve(f"PIL.{plugin}ImagePlugin:{plugin}ImageFile"), path)

    def decode() -> Stored:
        if image.format == "PNG":  # Pillow would cut 16-bit colour to 8 bits.
            import imagecodecs

            return imagecodecs.png_decode(path.read_bytes())
        with opened() as pixels:
            return np.asarray(pixels if pixels.mode in ("L", "RGB") else pixels.convert("RGBA"))

    with opened() as image:
        if image.mode == "CMYK":
            raise ValueError("it is CMYK; save it as RGB")
        # The base method reads the header alone, where the PNG class would decode the whole image.
        exif = PIL.Image.Image.getexif(image)
        if image.format == "PNG":
            profile = _png_profile(image.info, path)
        else:
            profile = image.info.get("icc_profile") or _exif_profile(exif)
        return Header(image.height, image.width, decode, exif.get(ORIENTATION, 1), profile=profile)


def _heif(path: Path) -> Header:
    import pi_heif

    image = pi_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    profile = image.info.get("icc_profile")
    if not profile and (codes := image.info.get("nclx_profile")):
        profile = coded_profile(codes["color_primaries"], codes["transfer_characteristics"])
    width, height = image.size  # The decoder turns the picture upright.
    white = 2 ** image.info["bit_depth"] - 1
    return Header(height, width, lambda: np.array(image), white=white, profile=profile)


def _tiff(path: Path) -> Header:
    import tifffile

    def decode() -> Stored:
        with tifffile.TiffFile(path) as file:
            pixels = file.pages.first.asarray()
        if page.axes == "SYX":
            pixels = np.moveaxis(pixels, 0, -1)
        if palette is not None:
            return (palette.T if palette.max() > 255 else palette.T.astype(np.uint8))[pixels]
        if kind == "MINISWHITE":
            return ~pixels if pixels.dtype == bool else (white or 1) - pixels
        return pixels

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        kind, palette = tifffile.PHOTOMETRIC(page.photometric).name, page.colormap
        if file.is_dng:
            raise ValueError("it is a DNG file; name it *.dng")
        if any(other.shape == page.shape for other in file.pages[1:2] if other):
            raise ValueError(f"it is a stack of {len(file.pages)} images; save one image a file")
        orientation, profile = int(page.tags.valueof(ORIENTATION, 1)), page.iccprofile
    jpeg = kind == "YCBCR" and page.compression == tifffile.COMPRESSION.JPEG  # Decodes to RGB.
    if kind not in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE", "CFA") and not jpeg:
        raise ValueError(f"its colours are {'CMYK' if kind == 'SEPARATED' else kind}; save it as RGB")
    counted = page.dtype is not None and page.dtype.kind == "u" and palette is None
    white = 2**page.bitspersample - 1 if counted and page.bitspersample <= 16 else None
    return Header(page.imagelength, page.imagewidth, decode, orientation, white, profile)


def _opencv(path: Path) -> Stored:
    import cv2

    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("it is damaged or cut short")
    return pixels[..., ::-1] if pixels.ndim == 3 else pixels


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _netpbm(path: Path) -> Header:
    kind, width, height, scale = re.sub(rb"#.*", b"", _start(path)).split(maxsplit=4)[:4]
    # OpenCV stretches 8-bit text files to 255 itself, and leaves all others as they are.
    own_scale = kind in (b"P5", b"P6") or (kind in (b"P2", b"P3") and int(scale) > 255)
    return Header(int(height), int(width), lambda: _opencv(path), white=int(scale) if own_scale else None)


def _radiance(path: Path) -> Header:
    size = re.search(rb"\n-Y (\d+) \+X (\d+)", _start(path))
    if not size:
        raise ValueError("its rows are not stored from top to bottom")
    return Header(int(size[1]), int(size[2]), lambda: _opencv(path))


def _exr(path: Path) -> Header:
    import OpenEXR

    def decode() -> Stored:
        planes = OpenEXR.File(str(path), separate_channels=True).channels()
        names = "RGB" if planes.keys() >= set("RGB") else "Y"
        if "RY" in planes or names[0] not in planes:
            raise ValueError(f"its channels are {', '.join(planes)}; save it with R, G and B")
        # Colours just outside the file's primaries are stored below zero.
        return np.maximum(np.dstack([planes[name].pixels for name in names]), 0)

    low, high = OpenEXR.File(str(path), header_only=True).header()["dataWindow"]
    return Header(int(high[1] - low[1]) + 1, int(high[0] - low[0]) + 1, decode)


def _npy(path: Path) -> Header:
    array = np.load(path, mmap_mode="r")
    if array.ndim < 2:
        raise ValueError(f"its shape is {array.shape}, not HxW or HxWx3")
    return Header(array.shape[0], array.shape[1], lambda: np.array(array))


DECODERS: dict[bytes, Callable[[Path], Header]] = {
    rb"\x89PNG": partial(_pillow, "Png"),
    rb"\xff\xd8": partial(_pillow, "Jpeg"),
    rb"BM": partial(_pillow, "Bmp"),
    rb"(?s)RIFF....WEBP": partial(_pillow, "WebP"),
    rb"(?s)....ftyp(hei[cxms]|hev[cx]|mif1)": _heif,
    rb"GIF8": partial(_pillow, "Gif"),
    rb"II[*+]\0|MM\0[*+]": _tiff,
    rb"P[2356fF]\s": _netpbm,
    rb"#\?": _radiance,
    rb"v/1\x01": _exr,
    rb"\x93NUMPY": _npy,
}
"""By a file's first bytes, because its name may be wrong."""


def read_header(path: Path) -> Header:
    start = _start(path)
    for signature, decoder in DECODERS.items():
        if re.match(signature, start):
            return decoder(path)
    if not start:
        raise ValueError("the file is empty")
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer; run `git lfs pull`")
    if start[4:8] == b"ftyp":
        raise ValueError("it is AVIF or a video; export it as PNG or TIFF")
    raise ValueError("it is not PNG, TIFF, JPEG, HEIC, BMP, WebP, GIF, PGM, PPM, PFM, EXR, Radiance or NPY")
