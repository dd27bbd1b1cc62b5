import numpy as np
import pytest

from isptune.bayer import linear, pack
from isptune.sensor import expose, simulate_srgb


@pytest.mark.parametrize(("iso", "level"), [(100, 0.5), (1600, 0.01), (6400, 0.2)])
def test_a_grey_card_has_the_stated_balance_and_noise(iso, level):
    capture = expose(np.full((256, 256, 3), level, np.float32), iso, np.random.default_rng(0), "GBRG")
    planes = pack(linear(capture), "GBRG").reshape(-1, 4)
    r, g, b = capture.raw.gains
    np.testing.assert_allclose(planes.mean(axis=0) * [r, g, g, b], level, rtol=0.02)
    shot, read = capture.raw.noise
    np.testing.assert_allclose(planes.var(axis=0), shot * planes.mean(axis=0) + read, rtol=0.05)


def test_srgb_noise_is_centred_and_correlated():
    noise = simulate_srgb(np.full((128, 128, 3), 0.5, np.float32), 400, np.random.default_rng(0)) - 0.5
    assert np.abs(noise.mean(axis=(0, 1))).max() < 0.003
    assert np.corrcoef(noise[1:].ravel(), noise[:-1].ravel())[0, 1] > 0.4
