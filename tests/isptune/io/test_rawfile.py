import subprocess
from dataclasses import replace

import numpy as np
import pytest
import rawpy
import tifffile

from isptune.bayer import mosaic, pack
from isptune.capture import Capture, RawInfo
from isptune.color import linear_to_srgb
from isptune.errors import IsptuneError
from isptune.io.images import read_image
from isptune.io.rawfile import RawLayout, read_capture, write_capture

PATTERNS = ["RGGB", "GRBG", "GBRG", "BGGR"]
COUNTS = np.random.default_rng(0).integers(0, 4096, (32, 48), dtype=np.uint16)
MATRIX = (1.6, -0.4, -0.2, -0.3, 1.5, -0.2, 0.0, -0.6, 1.6)
INFO = RawInfo("GRBG", 256.5, 4095.0, (2.0, 1.0, 1.5), MATRIX, 6, 800.0, 0.02, (1e-3, 1e-6))
GEOMETRY = {"width": 48, "height": 32, "pattern": "GRBG"}


def counts_of(capture):
    return np.rint(capture.image * capture.raw.white)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_dng_keeps_counts_and_metadata(tmp_path, orientation):
    info = replace(INFO, pattern=PATTERNS[orientation % 4], orientation=orientation)
    write_capture(tmp_path / "é.DNG", Capture(np.float32(COUNTS / 4095), info))
    capture = read_capture(tmp_path / "é.DNG")
    np.testing.assert_array_equal(counts_of(capture), COUNTS)
    for name, value in vars(info).items():
        assert getattr(capture.raw, name) == pytest.approx(value, abs=1e-3), name


def _flat_dng(path, pattern, colour):
    camera = np.linalg.solve(np.reshape(MATRIX, (3, 3)), colour) / INFO.gains
    plane = mosaic(np.tile(camera, (64, 64, 1)), pattern)
    write_capture(path, Capture(np.float32(plane * 15 + 1) / 16, replace(INFO, pattern=pattern, black=256)))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_libraw_develops_a_planted_colour(tmp_path, pattern):
    _flat_dng(tmp_path / "a.dng", pattern, [0.4, 0.2, 0.05])
    with rawpy.imread(str(tmp_path / "a.dng")) as raw:
        rgb = raw.postprocess(use_camera_wb=True, no_auto_bright=True, gamma=(1, 1), output_bps=16)
    np.testing.assert_allclose(rgb[28, 28] / 65535, [0.4, 0.2, 0.05], atol=0.004)


def test_rawtherapee_develops_a_planted_colour(tmp_path, program):
    _flat_dng(tmp_path / "a.dng", "GBRG", [0.4, 0.2, 0.05])
    words = [program("rawtherapee-cli"), "-q", "-Y", "-o", "a.tif", "-t", "-b16", "-c", "a.dng"]
    subprocess.run(words, cwd=tmp_path, env={"HOME": str(tmp_path)}, check=True, capture_output=True)
    expected = linear_to_srgb(np.float32([0.4, 0.2, 0.05]))
    np.testing.assert_allclose(read_image(tmp_path / "a.tif")[28, 28], expected, atol=0.04)


def _foreign_dng(path, data, photometric, *tags):
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (271, "s", 0, "Make"), (272, "s", 0, "Model"), *tags]
    tifffile.imwrite(path, data, metadata=None, extratags=tags)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[262].overwrite(int(tifffile.PHOTOMETRIC[photometric.upper()]))


@pytest.mark.parametrize(("top", "left", "blacks"), [(1, 3, (64, 64, 64, 64)), (2, 4, (60, 64, 68, 72))])
def test_active_area_and_black_levels(tmp_path, top, left, blacks):
    scene = mosaic(np.tile(np.uint16([900, 500, 200]), (40, 48, 1)), "RGGB")
    stored = np.pad(scene + np.tile(np.uint16(blacks).reshape(2, 2), (20, 24)), ((top, 2), (left, 2)))
    bayer = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "I", 1, 1023)]
    area = [
        (50829, "I", 4, (top, left, top + 40, left + 48)),
        (50713, "H", 2, (2, 2)),
        (50714, "H", 4, blacks),
    ]
    _foreign_dng(tmp_path / "a.dng", stored, "cfa", *bayer, *area)
    capture = read_capture(tmp_path / "a.dng")
    planes = pack(counts_of(capture), capture.raw.pattern) - capture.raw.black
    np.testing.assert_allclose(planes[5, 5], [900, 500, 500, 200])


@pytest.mark.parametrize(
    ("shape", "photometric", "size", "colours", "cause"),
    [
        ((48, 48, 3), "linear_raw", None, None, "already demosaiced"),
        ((48, 48), "linear_raw", None, None, "monochrome"),
        ((48, 48), "cfa", 6, "GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG", "not Bayer"),
        ((48, 48), "cfa", 4, "RRGGRRGGGGBBGGBB", "not Bayer"),
        ((48, 48), "cfa", 2, "RGBG", "not Bayer"),
    ],
)
def test_other_sensors_are_refused_by_name(tmp_path, shape, photometric, size, colours, cause):
    tags = (
        [(33421, "H", 2, (size, size)), (33422, "B", size**2, [*map("RGB".index, colours)])] if size else []
    )
    _foreign_dng(tmp_path / "a.dng", np.full(shape, 1000, np.uint16), photometric, *tags)
    with pytest.raises(IsptuneError, match=cause):
        read_capture(tmp_path / "a.dng")


def test_a_real_dng(shared):
    capture = read_capture(shared / "raw" / "colorchart.dng")
    assert capture.image.shape == (1156, 1734)
    assert (capture.raw.pattern, capture.raw.black, capture.raw.white) == ("RGGB", 2056, 15000)
    assert capture.raw.gains == pytest.approx((1 / 0.404, 1, 0.684 / 0.404), rel=0.005)


def test_the_four_rose_files_hold_the_same_colours(shared):
    means = []
    for pattern in PATTERNS:
        layout = RawLayout(width=768, height=512, pattern=pattern.lower(), black=600, white=15520)
        capture = read_capture(shared / "raw" / "rose" / f"DSC_1339_768x512_{pattern.lower()}.raw", layout)
        means.append(pack(capture.image, capture.raw.pattern).mean(axis=(0, 1)))
    np.testing.assert_allclose(means, [means[0]] * 4, rtol=0.01)


@pytest.mark.parametrize(
    ("content", "stated"),
    [
        (COUNTS.astype("<u2").tobytes(), {}),
        (COUNTS.astype(">u2").tobytes(), {"byte_order": "big"}),
        (b"header" + np.pad(COUNTS, ((0, 0), (0, 16))).tobytes(), {"offset": 6, "stride": 128}),
    ],
    ids=["little", "big", "padded"],
)
def test_headerless(tmp_path, content, stated):
    (tmp_path / "a.RAW").write_bytes(content)
    capture = read_capture(tmp_path / "a.RAW", RawLayout(bits=12, gains=[4, 2, 3], **GEOMETRY, **stated))
    np.testing.assert_array_equal(counts_of(capture), COUNTS)
    assert capture.raw == RawInfo("GRBG", 0, 4095, (2, 1, 1.5))


@pytest.mark.parametrize(
    ("bits", "packed", "pixels"),
    [
        (10, [0xFF, 0x00, 0x80, 0x01, 0b11_10_01_00], [0x3FC, 0x001, 0x202, 0x007]),
        (12, [0xAB, 0x12, 0x3C, 0xFF, 0x00, 0x1F], [0xABC, 0x123, 0xFFF, 0x001]),
        (14, [0xFF, 0x00, 0x01, 0x80, 0b10_000001, 0b0011_0000, 0b000100_00], [0x3FC1, 2, 0x43, 0x2004]),
    ],
)
def test_mipi_packing(tmp_path, bits, packed, pixels):
    (tmp_path / "a.raw").write_bytes(bytes(packed * 2))
    layout = RawLayout(width=4, height=2, pattern="RGGB", bits=bits, packing="mipi")
    assert counts_of(read_capture(tmp_path / "a.raw", layout)).tolist() == [pixels] * 2


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm", ".raw"])
def test_mosaics_are_written_as_counts(tmp_path, suffix):
    write_capture(tmp_path / f"a{suffix}", Capture(np.float32(COUNTS / 4095), INFO))
    capture = read_capture(tmp_path / f"a{suffix}", RawLayout(white=4095, **GEOMETRY))
    np.testing.assert_array_equal(counts_of(capture), COUNTS)


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        (None, "needs `raw:"),
        (GEOMETRY, "state `bits` or `white`"),
        (GEOMETRY | {"bits": 12, "width": 50}, "holds 3,072 bytes, but 50x32 takes 3,200"),
        (GEOMETRY | {"bits": 12, "width": 96}, "holds 3,072 bytes"),
        (GEOMETRY | {"bits": 10}, "far above the white level"),
        (GEOMETRY | {"bits": 12, "byte_order": "big"}, "far above the white level"),
        (GEOMETRY | {"bits": 12, "black": 4096}, "black level"),
    ],
)
def test_a_wrong_layout_is_never_read_silently(tmp_path, stated, cause):
    COUNTS.tofile(tmp_path / "a.raw")
    with pytest.raises(IsptuneError, match=cause):
        read_capture(tmp_path / "a.raw", stated and RawLayout(**stated))


def test_a_packed_buffer_saved_as_an_array_is_unpacked(tmp_path):
    np.save(tmp_path / "a.npy", np.uint8([[0xFF, 0x00, 0x80, 0x01, 0b11_10_01_00, 0, 0, 0]] * 2))
    layout = RawLayout(width=4, height=2, pattern="RGGB", bits=10, packing="mipi")
    assert counts_of(read_capture(tmp_path / "a.npy", layout)).tolist() == [[0x3FC, 0x001, 0x202, 0x007]] * 2


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm", ".npy", ".dng"])
@pytest.mark.parametrize(
    "stated", [{"packing": "mipi"}, {"byte_order": "big"}, {"offset": 4}, {"stride": 128}, {"width": 46}]
)
def test_a_stated_key_is_never_ignored(tmp_path, suffix, stated):
    write_capture(tmp_path / f"a{suffix}", Capture(np.float32(COUNTS / 4095), INFO))
    with pytest.raises(IsptuneError, match=f"`{next(iter(stated))}`|not the stated 46x32"):
        read_capture(tmp_path / f"a{suffix}", RawLayout(bits=12, **GEOMETRY | stated))


def test_a_matrix_that_libraw_does_not_show(shared):
    with rawpy.imread(str(shared / "raw" / "kodak-dc50.kdc")) as raw:
        options = {"gamma": (1, 1), "no_auto_bright": True, "half_size": True, "output_bps": 16}
        camera, srgb = (raw.postprocess(output_color=rawpy.ColorSpace(n), **options) for n in (0, 1))
    matrix = np.reshape(read_capture(shared / "raw" / "kodak-dc50.kdc").raw.matrix, (3, 3))
    assert (
        np.median(np.abs(np.clip(camera @ matrix.T, 0, 65535) - srgb))
        < 30
        < np.median(abs(camera - 1.0 * srgb))
    )


def test_a_colour_image_is_no_mosaic_and_eight_bits_hold_no_twelve(tmp_path):
    write_capture(tmp_path / "a.png", Capture(np.float32(COUNTS.reshape(32, 16, 3) / 4095)))
    with pytest.raises(IsptuneError, match="already demosaiced"):
        read_capture(tmp_path / "a.png", RawLayout(pattern="RGGB"))
    with pytest.raises(IsptuneError, match="cannot hold"):
        write_capture(tmp_path / "a.png", Capture(np.float32(COUNTS / 4095), INFO), bits=8)
