import numpy as np
import pytest
from PIL import Image, ImageOps

from isptune.bayer import mosaic, orient, pack, shifted

RGB = np.random.default_rng(0).random((7, 9, 3), np.float32)


@pytest.mark.parametrize("pattern", ["RGGB", "GRBG", "GBRG", "BGGR"])
def test_a_pattern_is_read_from_the_top_left_pixel(pattern):
    flat = mosaic(np.full((5, 4, 3), np.float32([0, 1, 2])), pattern)
    assert "".join("RGB"[int(value)] for value in flat[:2, :2].ravel()) == pattern
    np.testing.assert_array_equal(pack(flat, pattern), np.full((2, 2, 4), [0, 1, 1, 2]))
    for dy, dx in np.ndindex(3, 3):
        expected = mosaic(RGB, pattern)[dy:, dx:]
        np.testing.assert_array_equal(mosaic(RGB[dy:, dx:], shifted(pattern, dy, dx)), expected)


def test_the_first_green_shares_its_row_with_red():
    assert pack(np.float32([[1, 2], [3, 4]]), "GBRG").ravel().tolist() == [3, 4, 1, 2]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orient_agrees_with_pillow(orientation):
    pixels = (RGB * 255).astype(np.uint8)
    image = Image.fromarray(pixels)
    image.getexif()[0x0112] = orientation
    np.testing.assert_array_equal(orient(pixels, orientation), ImageOps.exif_transpose(image))
