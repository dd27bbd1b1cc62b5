import numpy as np
from skimage import color as reference

from isptune import color

SRGB = np.random.default_rng(0).random((20, 20, 3), np.float32) ** 3


def test_ciede2000_reproduces_sharmas_table(shared):
    table = np.loadtxt(next((shared / "ciede2000").glob("*.txt")))
    assert len(table) == 34
    first, second = table[:, 2:5], table[:, 17:20]
    np.testing.assert_allclose(color.delta_e2000(first, second), table[:, 15], atol=1e-4, rtol=0)
    np.testing.assert_allclose(color.delta_e2000(second, first), table[:, 15], atol=1e-4, rtol=0)


def test_conversions_agree_with_scikit_image_and_keep_their_precision():
    lab = color.srgb_to_lab(SRGB)
    np.testing.assert_allclose(lab, reference.rgb2lab(SRGB), atol=0.02)
    np.testing.assert_allclose(color.luma(SRGB), reference.rgb2yuv(SRGB)[..., 0], atol=1e-6)
    np.testing.assert_allclose(color.delta_e76(lab, lab[::-1]), reference.deltaE_cie76(lab, lab[::-1]), 1e-5)
    assert lab.dtype == color.luma(SRGB).dtype == np.float32


def test_the_srgb_curve_inverts_also_outside_its_range():
    values = np.linspace(-0.1, 1.5, 1000)
    np.testing.assert_allclose(color.linear_to_srgb(color.srgb_to_linear(values)), values, atol=1e-7)
