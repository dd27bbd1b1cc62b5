import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile

from isptune.errors import IsptuneError
from isptune.io.images import image_size, read_image, read_image_and_opacity, read_mask, unorient, write_image

DEEP = np.random.default_rng(0).integers(0, 65536, (7, 11, 3), dtype=np.uint16)
BYTES = (DEEP >> 8).astype(np.uint8)


@pytest.mark.parametrize("name", ["a.png", "A.PNG", "a.tif", "a.ppm", "größe 写真.TIFF"])
@pytest.mark.parametrize("values", [DEEP, BYTES], ids=["16", "8"])
def test_opencv_and_we_agree_on_depth_and_channel_order(tmp_path, name, values):
    path, white = tmp_path / name, np.iinfo(values.dtype).max
    path.write_bytes(cv2.imencode(path.suffix.lower(), values[..., ::-1])[1])
    image = read_image(path)
    assert image.dtype == np.float32 and image_size(path) == (7, 11)
    np.testing.assert_allclose(image, values / white, atol=1e-7)
    write_image(path, image, bits=8 * values.itemsize)
    written = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(written[..., ::-1], values)


@pytest.mark.parametrize("name", ["a.npy", "a.exr", "a.tif"])
@pytest.mark.parametrize("shape", [(5, 9, 3), (5, 9)])
def test_floats_keep_their_range(tmp_path, name, shape):
    image = np.random.default_rng(1).random(shape, np.float32) * 40
    write_image(tmp_path / name, image, bits=32)
    np.testing.assert_array_equal(read_image(tmp_path / name), image)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".gif"])
@pytest.mark.parametrize("mode", ["P", "L", "1"])
def test_palette_grey_and_bilevel(tmp_path, suffix, mode):
    picture = PIL.Image.fromarray(BYTES).convert(mode)
    picture.save(tmp_path / f"a{suffix}")
    image = np.broadcast_to(np.atleast_3d(read_image(tmp_path / f"a{suffix}")), BYTES.shape)
    np.testing.assert_allclose(image, np.asarray(picture.convert("RGB")) / 255, atol=1 / 255)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("colours", [1, 3])
def test_alpha_is_dropped_and_reported(tmp_path, suffix, colours):
    alpha = np.full((7, 11), 255, np.uint8)
    alpha[:2] = 0
    PIL.Image.fromarray(np.dstack([BYTES[..., :colours], alpha])).save(tmp_path / f"a{suffix}")
    image, opaque = read_image_and_opacity(tmp_path / f"a{suffix}")
    np.testing.assert_allclose(image, BYTES[..., :colours].squeeze() / 255, atol=1e-7)
    np.testing.assert_array_equal(opaque, alpha > 0)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_matches_pillow(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"a{suffix}", PIL.Image.Exif()
    exif[274] = orientation
    PIL.Image.fromarray(BYTES).save(path, exif=exif, lossless=True)
    with PIL.Image.open(path) as picture:
        upright = np.asarray(PIL.ImageOps.exif_transpose(picture)) / 255
    assert image_size(path) == upright.shape[:2]
    np.testing.assert_allclose(read_image(path), upright, atol=1e-7)
    if suffix != ".jpg":
        np.testing.assert_allclose(unorient(upright, orientation), BYTES / 255)


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (np.moveaxis(DEEP, 2, 0), {"planarconfig": "separate", "photometric": "rgb"}, DEEP / 65535),
        (DEEP, {"byteorder": ">", "compression": "lzw", "bigtiff": True}, DEEP / 65535),
        (DEEP, {"tile": (16, 16), "compression": "zlib", "predictor": True}, DEEP / 65535),
        (
            np.full((16, 16, 3), (255, 0, 0), np.uint8),
            {"compression": "jpeg"},
            np.full((16, 16, 3), (254 / 255, 0, 0)),
        ),
        (BYTES[..., 0], {"photometric": "miniswhite"}, 1 - BYTES[..., 0] / 255),
        ((BYTES / 255).astype(np.float16), {"photometric": "rgb"}, BYTES / 255),
    ],
)
def test_tiff_forms(tmp_path, stored, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    np.testing.assert_allclose(read_image(tmp_path / "a.tif"), expected, atol=5e-4)


@pytest.mark.parametrize(
    "content",
    [
        b"P5\n# a comment\n2 1\n1023\n\x00\x00\x03\xff",
        b"P2 2 1 1023 0 1023\n",
        b"P2 2 1 15 0 15\n",
        b"P5 2 1 15 \0\x0f",
    ],
)
def test_netpbm_is_scaled_by_its_own_maximum(tmp_path, content):
    (tmp_path / "a.pgm").write_bytes(content)
    assert read_image(tmp_path / "a.pgm").tolist() == [[0, 1]]


def test_the_content_counts_and_not_the_name(tmp_path):
    PIL.Image.fromarray(BYTES).save(tmp_path / "a.jpg", "png")
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg"), BYTES / 255, atol=1e-7)


def test_masks_as_people_draw_them(tmp_path):
    mask = BYTES[..., 0] > 128
    white, zero = (mask * 255).astype(np.uint8), np.zeros(mask.shape, np.uint8)
    forms = [mask, mask.astype(np.uint8), white, np.dstack([white, zero, zero]), np.dstack([zero, white])]
    for form in forms:
        PIL.Image.fromarray(form).save(tmp_path / "mask.png")
        np.testing.assert_array_equal(read_mask(tmp_path / "mask.png"), mask)


def test_real_hdr_files(shared):
    for name in ("Desk.exr", "venice_sunset_1k.hdr"):
        image = read_image(shared / "hdr" / name)
        assert (
            image.shape == (*image_size(shared / "hdr" / name), 3) and image.min() >= 0 and image.max() > 10
        )
    sunset = image.reshape(-1, 3)
    assert sunset[sunset.sum(axis=1).argmax()].argmax() == 0  # The sun is red.


def _png(width, height, rows=b"", interlaced=False):
    """A 16-bit RGB file, as neither Pillow nor OpenCV writes it."""
    header = struct.pack(">IIBBBBB", width, height, 16, 2, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"gAMA" + struct.pack(">I", 45_455), b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (
        struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data)) for data in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_an_interlaced_png_with_the_usual_gamma_chunk_keeps_its_values(tmp_path):
    adam7 = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    rows = (row for y, dy, x, dx in adam7 for row in DEEP[y::dy, x::dx])
    (tmp_path / "a.png").write_bytes(
        _png(11, 7, b"".join(b"\0" + row.astype(">u2").tobytes() for row in rows), True)
    )
    np.testing.assert_allclose(read_image(tmp_path / "a.png"), DEEP / 65535, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.png", lambda path: None, "no such file"),
        ("a.png", lambda path: path.touch(), "empty"),
        ("a.png", lambda path: path.write_text("hello"), "not PNG"),
        ("a.png", lambda path: path.write_bytes(cv2.imencode(".png", DEEP)[1][:200]), "cannot be read"),
        ("a.jpg", lambda path: path.write_bytes(cv2.imencode(".jpg", BYTES)[1][:-40]), "truncated"),
        ("a.png", lambda path: path.write_bytes(_png(12_000, 12_000)), "limit of 128,000,000"),
        ("a.png", lambda path: path.write_bytes(_png(90_000, 90_000)), "limit of 128,000,000"),
        ("a.jpg", lambda path: PIL.Image.new("CMYK", (4, 4)).save(path), "CMYK"),
        ("a.tif", lambda path: PIL.Image.new("CMYK", (4, 4)).save(path), "CMYK"),
        ("a.tif", lambda path: tifffile.imwrite(path, np.zeros((5, 6, 7), np.uint8)), "stack of 5"),
        ("a.npy", lambda path: np.save(path, np.full((4, 4), np.nan)), "NaN"),
        ("a.tif", lambda path: tifffile.imwrite(path, np.float32(BYTES[..., 0])), "scale white to 1"),
        ("a.npy", lambda path: np.save(path, np.zeros((4, 4), np.int64)), "no known white"),
        ("a.npy", lambda path: np.save(path, np.zeros((3, 8, 8))), "not HxW or HxWx3"),
    ],
)
def test_bad_files_get_one_line(tmp_path, name, make, cause):
    make(tmp_path / name)
    with pytest.raises(IsptuneError, match=cause) as error:
        read_image(tmp_path / name)
    assert name in str(error.value) and "\n" not in str(error.value)
