"""A picture's features, with and without what is known of its sensor."""

import numpy as np
import pytest
from skimage import data

from isptune.capture import Capture, Sample, Window
from isptune.proxies.transfer.scenes import scenes_of
from isptune.sensor import simulate_raw

PHOTO = np.float32(data.astronaut()[::4, ::4] / 255)


@pytest.mark.parametrize("pattern", ["RGGB", "GRBG", "GBRG", "BGGR"])
def test_a_bare_mosaic_gives_up_its_pattern_and_black_level(pattern):
    capture = simulate_raw(PHOTO, 800, np.random.default_rng(0), pattern)
    (scene,) = scenes_of([Sample(Capture(capture.image), None)], [PHOTO])
    assert scene.pattern == pattern and scene.black == pytest.approx(256 / 4095, abs=0.01)


def test_a_window_has_the_features_of_its_frame_at_any_offset():
    (scene,) = scenes_of([Sample(simulate_raw(PHOTO, 800, np.random.default_rng(0)), None)], [PHOTO])
    window = Window(37, 52, 40, 31)
    np.testing.assert_allclose(
        scene.features(window), scene.features(scene.whole)[:, *window.slices], atol=0.004
    )
