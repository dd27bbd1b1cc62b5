from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio as psnr

import isptune
from isptune.bayer import linear, shifted
from isptune.capture import Capture, RawInfo
from isptune.color import delta_e2000, linear_to_srgb, srgb_to_lab, transform
from isptune.datasets.samples import Samples, photos
from isptune.errors import IsptuneError
from isptune.isps.raw import RawIsp, develop
from isptune.sensor import PHONE, expose, simulate_raw
from isptune.space import Space

PATTERNS = ["RGGB", "GRBG", "GBRG", "BGGR"]
SPACE = Space(RawIsp.parameters)


@pytest.fixture(scope="module")
def capture():
    return simulate_raw(photos()["astronaut"]()[200:400, 100:300], 800, np.random.default_rng(0))


def test_every_register_changes_the_output_in_both_directions(capture):
    assert len(SPACE.free) >= 32
    default = develop(capture)
    for name, parameter in SPACE.free.items():
        assert parameter.type == "int"
        for value in {*parameter.range} - {parameter.default}:
            changed = RawIsp().render(capture, SPACE.defaults | {name: value})
            assert np.abs(changed - default).max() > 1 / 255, (name, value)


@pytest.mark.parametrize(("dy", "dx"), [(0, 1), (1, 0), (1, 1), (38, 50)])
def test_shifting_mosaic_and_pattern_together_gives_the_same_picture(capture, dy, dx):
    """This also shows that the margin is wide enough, and that tiles leave no seams."""
    params = SPACE.sample(np.random.default_rng(dx + dy)) | {"exposure": 0}
    moved = Capture(capture.image[dy:, dx:], replace(capture.raw, pattern=shifted("RGGB", dy, dx)))
    m = RawIsp.margin
    expected = RawIsp().render(capture, params)[dy + m :, dx + m :]
    np.testing.assert_allclose(RawIsp().render(moved, params)[m:, m:], expected, atol=2e-4)


def test_the_four_rose_files_get_the_same_colours(shared):
    def colors(pattern):
        counts = np.fromfile(shared / f"raw/rose/DSC_1339_768x512_{pattern.lower()}.raw", "<u2")
        info = RawInfo(pattern, 600, 15520, (1.949, 1, 1.344))
        image = develop(Capture(counts.reshape(512, 768) / np.float32(15520), info))
        return srgb_to_lab(image.reshape(16, 32, 24, 32, 3).mean(axis=(1, 3)))

    first, *others = map(colors, PATTERNS)
    assert first[8, 10, 1] > 30, "the rose is red"
    # The files hold each colour up to a pixel apart, so they agree to a just noticeable difference.
    assert max(delta_e2000(first, other).mean() for other in others) < 1


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_defaults_render_a_flat_colour_as_srgb(pattern):
    color = np.float32([0.4, 0.2, 0.05])
    image = develop(expose(np.full((40, 40, 3), color), 100, np.random.default_rng(0), pattern))
    np.testing.assert_allclose(image.mean(axis=(0, 1)), linear_to_srgb(color), atol=0.003)


@pytest.mark.parametrize(("iso", "lead"), [(100, 2), (1600, 3)])
def test_the_defaults_beat_opencvs_edge_aware_demosaic(iso, lead):
    gains = []
    for item in Samples(iso=iso, photos=["astronaut", "cat", "grass"]).items():
        sample = item.load()
        counts = (np.clip(linear(sample.capture), 0, 1) * 65535).astype(np.uint16)
        rgb = cv2.cvtColor(counts, cv2.COLOR_BayerRGGB2RGB_EA) / np.float32(65535)
        plain = linear_to_srgb(np.clip(transform(rgb, PHONE.to_linear_srgb), 0, 1))
        gains.append(psnr(sample.target, develop(sample.capture)) - psnr(sample.target, plain))
    assert np.mean(gains) > lead


@pytest.mark.parametrize("params", [{}, {"exposure": -32}, {"wb_red": -80}, {"headroom": 40, "ccm_rg": -50}])
def test_saturated_pixels_are_neutral(params):
    blown = expose(np.full((8, 8, 3), 20, np.float32), 100, np.random.default_rng(0))
    assert np.ptp(RawIsp().render(blown, SPACE.defaults | params)) < 1e-3


def test_exposure_lifts_a_dark_scene():
    dark = simulate_raw(np.full((32, 32, 3), 0.6, np.float32), 100, np.random.default_rng(0), light=1 / 16)
    assert RawIsp().render(dark, SPACE.defaults | {"exposure": 4 * 32}).mean() == pytest.approx(0.6, abs=0.01)


def test_metadata_about_noise_is_ignored(capture):
    relabelled = Capture(capture.image, replace(capture.raw, iso=50, noise=(0.1, 0.1)))
    np.testing.assert_array_equal(develop(relabelled), develop(capture))


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (1, 9), (5, 3), (129, 131)])
def test_any_size_and_setting_gives_an_image_in_range(capture, shape):
    rng = np.random.default_rng(0)
    mosaic = rng.choice(np.float32([0, 1, 0.3, np.nan]), shape)
    for _ in range(20):
        corner = SPACE.decode(rng.integers(0, 2, len(SPACE.free)).astype(float))
        image = RawIsp().render(Capture(mosaic, capture.raw), corner)
        assert image.shape == (*shape, 3)
        assert image.dtype == np.float32
        assert 0 <= image.min() <= image.max() <= 1


def test_an_rgb_image_is_refused():
    with pytest.raises(IsptuneError, match="needs a Bayer mosaic"):
        develop(Capture(np.zeros((8, 8, 3), np.float32)))


def test_a_hundred_trials_recover_a_planted_setting_on_unseen_photos():
    rng = np.random.default_rng(0)
    planted = SPACE.decode(SPACE.encode(SPACE.defaults) + rng.uniform(-0.2, 0.2, len(SPACE.free)))
    captures = [simulate_raw(read()[::3, ::3][20:84, 40:104], 800, rng) for read in photos().values()]

    def render(mosaic, params):
        return RawIsp().render(Capture(mosaic, captures[0].raw), params)

    def held_out(params):
        return np.mean([psnr(render(mosaic, planted), render(mosaic, params)) for mosaic in mosaics[8:]])

    mosaics = [capture.image for capture in captures]
    targets = [render(mosaic, planted) for mosaic in mosaics[:8]]
    result = isptune.tune(render, RawIsp.parameters, mosaics[:8], targets, budget=100)
    assert held_out(SPACE.defaults) < 25
    assert held_out(result.params) > 40
