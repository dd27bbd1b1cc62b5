import numpy as np
import pytest

from isptune.capture import Capture, Sample, Window


def ramps(height, width):
    """Each pixel holds its centre's place in the frame, from 0 to 1."""
    y, x = np.meshgrid((np.arange(height) + 0.5) / height, (np.arange(width) + 0.5) / width, indexing="ij")
    return np.dstack([y, x, y]).astype(np.float32)


@pytest.mark.parametrize("size", [(200, 300), (113, 169), (300, 450)])
def test_a_region_of_a_smaller_target_shows_what_the_frames_region_does(size):
    frame = Sample(Capture(ramps(400, 600)), ramps(*size), np.ones(size, bool))
    rng = np.random.default_rng(0)
    for window in [None, *(Window(*rng.integers(0, 200, 2), *rng.integers(16, 200, 2)) for _ in range(30))]:
        region = frame.region(window)
        assert region.mask.shape == region.reduced
        np.testing.assert_allclose(region.cut(frame.capture.image), region.target, atol=0.7 / 400)


@pytest.mark.parametrize("size", [(400, 600), (392, 592), (200, 200), (800, 1200)])
def test_other_sizes_are_not_taken_for_a_smaller_picture(size):
    assert Sample(Capture(ramps(400, 600)), ramps(*size)).reduced is None
