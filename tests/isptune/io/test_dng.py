"""DNGs as other programs write them, against planted values."""

import struct

import numpy as np
import pytest
import tifffile

from isptune.bayer import linear, mosaic
from isptune.capture import Capture, RawInfo
from isptune.digest import digest_capture
from isptune.errors import IsptuneError
from isptune.io.images import write_image
from isptune.io.rawfile import read_capture, read_rendered, write_capture
from isptune.sensor import PHONE

DAYLIGHT = np.array([[0.7, -0.1, -0.08], [-0.45, 1.2, 0.25], [-0.1, 0.2, 0.6]])
TUNGSTEN = np.array([[0.85, -0.25, 0], [-0.35, 1.1, 0.3], [-0.03, 0.1, 0.7]])
FLAT = np.full((64, 80), 500, np.uint16)


def rational(code, values, kind="2i"):
    return code, kind, np.size(values), [n for v in np.ravel(values) for n in (round(v * 1e5), 100_000)]


def whole(code, *values):
    return code, "I", len(values), values


@pytest.fixture
def dng(tmp_path):
    def written(data, *tags, **options):
        usual = [(271, "s", 0, "A"), (272, "s", 0, "B"), (50706, "B", 4, (1, 4, 0, 0)), (50778, "H", 1, 21)]
        usual += [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), rational(50721, DAYLIGHT)]
        tifffile.imwrite(
            tmp_path / "a.dng",
            data,
            photometric="cfa",
            metadata=None,
            subfiletype=0,
            extratags=[*usual, *tags],
            **options,
        )
        return tmp_path / "a.dng"

    return written


@pytest.mark.parametrize("seed", range(12))
def test_any_areas_and_black_levels_give_back_the_scene(dng, seed):
    rng = np.random.default_rng(seed)
    top, left, y, x = rng.integers(0, 6, 4).tolist()
    rgb = rng.integers(0, 800, (61, 75, 3))
    cell = rng.integers(50, 70, rng.integers(1, 5, 2))
    down, across = rng.integers(0, 5, 61) * (seed % 2), rng.integers(0, 5, 75) * (seed % 3)
    blacks = np.tile(cell, (61, 75))[:61, :75] + down[:, None] + across
    path = dng(
        np.pad(mosaic(rgb, "RGGB") + blacks, ((top, 3), (left, 2))).astype(np.uint16),
        whole(50829, top, left, top + 61, left + 75),
        whole(50719, x, y),
        rational(50720, [66, 52], "2I"),
        (50713, "H", 2, cell.shape),
        whole(50714, *cell.flat),
        rational(50715, across),
        rational(50716, down),
        whole(50717, 1023),
        rational(50734, [0.8], "2I"),  # LinearResponseLimit, which is not the white level.
    )
    capture = read_capture(path)
    expected = mosaic(rgb[y : y + 52, x : x + 66], capture.raw.pattern) / (1023 - blacks.max())
    np.testing.assert_allclose(linear(capture), expected, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"compression": 8, "predictor": True, "tile": (64, 64)}])
@pytest.mark.parametrize(("white", "dtype"), [(1, "f4"), (4096, "f4"), (1, "f2")])
def test_floats_keep_their_levels_beside_a_pixel_above_white(dng, white, dtype, options):
    data = (white * np.random.default_rng(0).random((256, 256))).astype(dtype)
    data[[0, 3], [0, 3]] = 0.5 * white, 5 * white
    capture = read_capture(dng(data, rational(50714, [white / 8], "2I"), whole(50717, white), **options))
    assert linear(capture)[[0, 3], [0, 3]] == pytest.approx([3 / 7, 1])


def test_the_linearisation_table_comes_before_the_levels(dng):
    table = (np.arange(256) ** 2 // 16).tolist()
    tags = (50712, "H", 256, table), whole(50714, 25), whole(50717, 4025)
    capture = read_capture(dng(np.full(FLAT.shape, 100, np.uint8), *tags))
    assert linear(capture)[0, 0] == pytest.approx(600 / 4000)


@pytest.mark.parametrize(
    ("xy", "matrix"),
    [
        ((0.3127, 0.329), DAYLIGHT),
        ((0.4476, 0.4074), TUNGSTEN),
        ((0.3805, 0.3768), 0.51 * DAYLIGHT + 0.49 * TUNGSTEN),
    ],
    ids=["D65", "A", "4000 K"],
)
def test_a_white_point_stated_as_a_chromaticity(dng, xy, matrix):
    tags = rational(50722, TUNGSTEN), (50779, "H", 1, 17), rational(50727, [1.2, 1, 0.9], "2I")
    info = read_capture(dng(FLAT, *tags, rational(50729, xy, "2I"))).raw
    neutral = matrix @ [*xy, 1 - sum(xy)] * [1.2, 1, 0.9]
    assert info.gains == pytest.approx(neutral[1] / neutral, rel=0.003)
    assert info.matrix == pytest.approx(read_capture(dng(FLAT, *tags)).raw.matrix, abs=1e-3)


def test_a_shading_map_that_is_left_out_is_noted(dng):
    opcodes = struct.pack(">5I", 2, 6, 0, 0, 16) + bytes(16) + struct.pack(">4I", 9, 0, 0, 80) + bytes(80)
    [note] = read_capture(dng(FLAT, (51009, 7, len(opcodes), opcodes))).notes
    assert "lens-shading map is left out" in note and not read_capture(dng(FLAT)).notes


@pytest.mark.parametrize(("code", "named"), [(9, "number 9"), (52546, "JPEGXL"), (777, "number 777")])
def test_an_unknown_compression_is_named(dng, code, named):
    with tifffile.TiffFile(path := dng(FLAT), mode="r+") as file:
        file.pages.first.tags["Compression"].overwrite(code)
    with pytest.raises(IsptuneError, match=f"compression, .*{named}"):
        read_capture(path)


@pytest.mark.parametrize(("rim", "border"), [(0, 0), (4, 0), (4, 4), (8, 0)])
def test_programs_that_ignore_the_default_crop_are_cut_to_it(dng, tmp_path, rim, border):
    path = dng(FLAT, whole(50719, 8, 8), whole(50720, 64, 48))
    picture = np.random.default_rng(0).random((64, 80), np.float32)
    write_image(tmp_path / "out.npy", picture[rim : 64 - rim, rim : 80 - rim])
    image = read_rendered(tmp_path / "out.npy", read_capture(path), border)
    np.testing.assert_array_equal(image, picture[8 + border : 56 - border, 8 + border : 72 - border])


def test_a_target_of_the_whole_active_area_keeps_all_of_it(dng):
    path = dng(FLAT, whole(50719, 8, 8), whole(50720, 64, 48))
    sizes = [read_capture(path, None, size).image.shape for size in [(80, 64, 3), (48, 64), (24, 32)]]
    assert sizes == [(64, 80), (48, 64), (48, 64)]


def test_the_digests_that_name_stored_trials_are_those_of_the_first_release(tmp_path, shared):
    info = RawInfo("GRBG", 256.5, 4095.0, PHONE.gains, PHONE.matrix, 6, 800.0, 0.02, (1e-3, 1e-6))
    write_capture(tmp_path / "a.dng", Capture(np.float32(FLAT / 4095), info))
    files = tmp_path / "a.dng", shared / "raw" / "colorchart.dng", shared / "camera-jpeg" / "CRW_0101.CRW"
    assert [digest_capture(read_capture(file)) for file in files] == [
        "9fdabc47b42e96b5",
        "c44e201297076095",
        "af85803d8baafbb3",
    ]
