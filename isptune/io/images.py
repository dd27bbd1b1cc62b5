"""Reading and writing images at their full bit depth, in sRGB and the right way up."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from isptune.bayer import orient
from isptune.capture import Image, Mask
from isptune.errors import IsptuneError, unknown
from isptune.io.color_profiles import is_linear, is_srgb, to_srgb
from isptune.io.decoders import Header, Stored, read_header
from isptune.io.files import write_bytes

MAX_PIXELS = 128_000_000
FAR_ABOVE_WHITE = 16
STRIP = 1 << 17
WRITTEN_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".webp", ".bmp", ".pgm", ".ppm", ".npy", ".exr")
IMAGE_SUFFIXES = (*WRITTEN_SUFFIXES, ".heic", ".heif", ".hif")
LINEAR_SUFFIXES = (".exr", ".hdr", ".pfm")


class Pixels(NamedTuple):
    """A file's values as stored: not scaled, and not turned by `orientation`."""

    values: Stored
    """HxW or HxWx3."""
    white: float | None
    """Full scale. None for integer types that have no customary one."""
    alpha: Stored | None
    orientation: int


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises for a bad file into one line that names the file."""
    if not path.is_file():
        raise IsptuneError(f"{path}: no such file")
    try:
        yield
    except (IsptuneError, ImportError, MemoryError):
        raise
    except Exception as error:  # Each library has its own exception types.
        cause = error.args[0].decode() if error.args and isinstance(error.args[0], bytes) else str(error)
        raise IsptuneError(f"{path}: cannot be read: {' '.join(cause.split())}") from None


def check_size(path: Path, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise IsptuneError(f"{path}: {width}x{height} is more than the limit of {MAX_PIXELS:,} pixels")
    if height * width == 0:
        raise IsptuneError(f"{path}: the image has no pixels")


def _header(path: Path) -> Header:
    with reading(path):
        header = read_header(path)
    check_size(path, header.height, header.width)
    return header


def image_size(path: Path) -> tuple[int, int]:
    """The height and width that `read_image` would give, from the header alone."""
    header = _header(path)
    return (header.width, header.height) if 5 <= header.orientation <= 8 else (header.height, header.width)


def read_pixels(path: Path) -> Pixels:
    header = _header(path)
    with reading(path):
        values = np.atleast_3d(header.decode())
    kind, channels = values.dtype.kind, values.shape[2]
    if values.ndim != 3 or channels > 4 or kind not in "buif":
        raise IsptuneError(
            f"{path}: holds {values.dtype} in the shape {values.shape}, not HxW or HxWx3 numbers"
        )
    if kind == "f" and not np.isfinite(values).all():
        raise IsptuneError(f"{path}: holds NaN or infinite values")
    white = header.white or (1 if kind in "bf" else {"u1": 255, "u2": 65535}.get(values.dtype.str[1:]))
    colour = values[..., :3] if channels >= 3 else values[..., 0]
    alpha = values[..., -1] if channels in (2, 4) else None
    return Pixels(colour, white, alpha, header.orientation if 1 <= header.orientation <= 8 else 1)


def unorient(values: Stored, orientation: int) -> Stored:
    """Turn an upright image to lie as one stored with this orientation does."""
    return orient(values, {6: 8, 8: 6}.get(orientation, orientation))


def wrong_scale(values: Stored, hdr: bool = True) -> str | None:
    """Why floats seem to be codes such as 0 to 255, if they do. Being bright counts only without `hdr`."""
    if values.dtype.kind != "f" or (peak := values.max()) <= FAR_ABOVE_WHITE:
        return None
    if (values == np.rint(values)).all() or (not hdr and np.mean(values > FAR_ABOVE_WHITE) > 0.1):
        return f"holds floats up to {peak:g}; scale white to 1"
    return None


def _usable(profile: bytes | None) -> bytes | None:
    """Viewers ignore a profile for another kind of data, such as a printer's."""
    return profile if profile and profile[16:20] in (b"RGB ", b"GRAY") else None


def conversion(path: Path, source: Path | None = None, rendered: bool = False) -> bytes | None:
    """The profile that `read_image` converts a file from, if any.

    `source` is the ISP's input, where that is an image file. If it holds linear light then the ISP is meant
    to work on that, and files in linear light stay so. An untagged image `rendered` from it has its profile.
    """
    own = _usable(_header(path).profile)
    theirs = _usable(_header(source).profile) if source and (own or rendered) else None
    with reading(path):
        if not (profile := own or theirs) or is_srgb(profile):
            return None
        linear = source and (is_linear(theirs) if theirs else source.suffix.lower() in LINEAR_SUFFIXES)
        return None if linear and is_linear(profile) else profile


def _converted(values: Stored, white: float, profile: bytes) -> Stored:
    """In sRGB, at the same depth. Integers cannot hold the colours outside it, which are clipped."""
    if values.dtype == np.uint8 and white == 255:
        return to_srgb(values, profile)
    srgb = np.maximum(to_srgb(np.divide(values, white, dtype=np.float32), profile), 0)
    return srgb if values.dtype.kind == "f" else np.rint(np.minimum(srgb, 1) * white)


def read_image_and_opacity(
    path: Path, source: Path | None = None, rendered: bool = False
) -> tuple[Image, Mask | None]:
    """An image and its fully opaque pixels; None where all are."""
    values, white, alpha, orientation = read_pixels(path)
    if white is None:
        raise IsptuneError(f"{path}: {values.dtype} values have no known white; save uint8, uint16 or float")
    if cause := wrong_scale(values):
        raise IsptuneError(f"{path}: {cause}")
    if profile := conversion(path, source, rendered):
        values = _converted(values, white, profile)
    image = np.divide(orient(values, orientation), np.float32(white), dtype=np.float32, order="C")
    if alpha is None or alpha.min() >= white:
        return image, None
    return image, orient(alpha, orientation) >= white


def read_image(path: Path, source: Path | None = None, rendered: bool = False) -> Image:
    """HxW or HxWx3 in sRGB (see `conversion`). Integers are scaled to [0, 1], and alpha is dropped."""
    return read_image_and_opacity(path, source, rendered)[0]


def read_mask(path: Path) -> Mask:
    """True where the file is over half as bright as its brightest pixel, and not transparent."""
    values, _, alpha, orientation = read_pixels(path)
    level = values.max(axis=2) if values.ndim == 3 else values
    mask = level > level.max() / 2
    if alpha is not None and alpha.min() < alpha.max():
        opaque = alpha > alpha.max() / 2
        mask = mask & opaque if (mask & opaque).any() else opaque  # The latter: painted in black.
    return orient(mask, orientation)


def strips(image: Stored) -> Iterator[slice]:
    """Bands of rows that fit the processor's cache, for work that would otherwise copy a whole frame."""
    rows = max(STRIP * len(image) // max(image.size, 1), 1)
    return (slice(top, top + rows) for top in range(0, len(image), rows))


def quantise(image: Image, white: float, bits: int) -> Stored:
    """The nearest counts from 0 to `white`, in a type of 8 or 16 bits."""
    counts = np.empty(image.shape, np.uint8 if bits == 8 else np.uint16)
    for rows in strips(image):
        counts[rows] = np.rint(np.clip(image[rows], 0, 1, dtype=np.float32) * np.float32(white))
    return counts


def encode_values(values: Stored, suffix: str, quality: int = 95) -> bytes:
    """A file that stores HxW or HxWx3 `values` in their own type."""
    stream = io.BytesIO()
    if suffix == ".png":
        import imagecodecs

        # Searching for matches takes most of zlib's time and finds almost none in a noisy photo.
        png = imagecodecs.PNG
        return bytes(
            imagecodecs.png_encode(values, level=1, strategy=png.STRATEGY.RLE, filter=png.FILTER.PAETH)
        )
    if suffix in (".tif", ".tiff"):
        import tifffile

        tifffile.imwrite(
            stream, values, photometric="rgb" if values.ndim == 3 else "minisblack", metadata=None
        )
    elif suffix in (".pgm", ".ppm"):
        size = f"{values.shape[1]} {values.shape[0]}\n{np.iinfo(values.dtype).max}"
        stream.write(f"P{6 if values.ndim == 3 else 5}\n{size}\n".encode())
        stream.write(values.astype(values.dtype.newbyteorder(">")).tobytes())
    elif suffix == ".npy":
        np.save(stream, values)
    elif suffix == ".exr":
        import OpenEXR

        header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
        OpenEXR.File(header, {"RGB" if values.ndim == 3 else "Y": values}).write(stream)
    else:
        import PIL.Image

        kind = {".jpg": "jpeg"}.get(suffix, suffix[1:])
        PIL.Image.fromarray(values).save(stream, kind, quality=quality, subsampling=0)
    return stream.getvalue()


def encode_image(image: Image | Mask, suffix: str, bits: int = 16) -> bytes:
    """A file's bytes. `bits` is 8, 16 or, for TIFF, 32. Other formats have one depth."""
    suffix = suffix.lower()
    if suffix not in WRITTEN_SUFFIXES:
        raise IsptuneError(unknown("image format", suffix, WRITTEN_SUFFIXES))
    values = np.asarray(image, np.float32)
    if suffix in (".npy", ".exr") or (bits == 32 and suffix in (".tif", ".tiff")):
        return encode_values(np.ascontiguousarray(values), suffix)
    if bits not in (8, 16):
        raise IsptuneError(f"{suffix} files hold 8 or 16 bits, not {bits}")
    if suffix in (".jpg", ".jpeg", ".webp", ".bmp"):
        bits = 8
    return encode_values(quantise(values, 2**bits - 1, bits), suffix)


def write_image(path: Path, image: Image | Mask, bits: int = 16) -> None:
    """Write an image or a mask in the format that the suffix names."""
    write_bytes(path, encode_image(image, path.suffix, bits))
