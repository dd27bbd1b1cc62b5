from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import correlate1d, map_coordinates
from skimage.metrics import peak_signal_noise_ratio as psnr

import isptune
from isptune.capture import Capture, RawInfo
from isptune.color import linear_to_srgb, luma
from isptune.datasets.samples import photos
from isptune.errors import IsptuneError
from isptune.io.images import read_image
from isptune.isps.laplacian import LocalLaplacian, local_laplacian
from isptune.space import Space

SPACE = Space(LocalLaplacian.parameters)
PHOTO = photos()["coffee"]()[::3, ::3][:101, :150]


def render(image, params):
    return LocalLaplacian().render(Capture(image), SPACE.defaults | params)


def textbook(grey, levels, alpha, beta, pad=256):
    """A whole pyramid for each remapped image, in float64, on a canvas whose borders are out of reach."""

    def gaussian(image):
        pyramid = [image]
        for _ in range(7):
            for axis in (0, 1):
                image = correlate1d(image, np.array([1, 3, 3, 1]) / 8, axis, mode="nearest", origin=-1)
            pyramid.append(image := image[::2, ::2])
        return pyramid

    def up(image, shape):
        return map_coordinates(image, np.indices(shape) / 2 - 0.25, order=1, mode="nearest")

    canvas = np.pad(grey.astype(float), pad, "edge")
    intensities = np.linspace(0, 1, levels)
    remapped = []
    for g in intensities:
        t = (canvas - g) * (levels - 1)
        remapped.append(gaussian(g + beta * (canvas - g) + alpha * t * np.exp(-(t**2) / 2)))
    result = None
    for j, guide in reversed(list(enumerate(gaussian(canvas)))):
        bands = [p[j] - (up(p[j + 1], guide.shape) if j < 7 else 0) for p in remapped]
        band = sum(np.interp(guide, intensities, np.eye(levels)[k]) * bands[k] for k in range(levels))
        result = band if result is None else band + up(result, band.shape)
    return result[pad:-pad, pad:-pad]


@pytest.mark.parametrize("setting", [(5, 0.4, 0.5), (2, -0.1, 1.8)])
def test_it_agrees_with_the_definition_up_to_the_borders(setting):
    grey = luma(PHOTO)
    np.testing.assert_allclose(local_laplacian(grey, *setting), textbook(grey, *setting), atol=1e-4)


def test_the_neutral_setting_changes_nothing():
    neutral = {"alpha": 0, "beta": 1}
    np.testing.assert_allclose(render(PHOTO, neutral), PHOTO, atol=1e-5)
    light = np.geomspace(1, 500, 10000, dtype=np.float32).reshape(100, 100)
    exposed = linear_to_srgb(np.minimum(light / np.percentile(light, 99), 1))
    np.testing.assert_allclose(render(light, neutral), exposed, atol=1e-4)


@pytest.mark.parametrize("name", ["Desk.exr", "venice_sunset_1k.hdr"])
def test_a_low_beta_opens_the_shadows_of_hdr_files_at_any_exposure(shared, name):
    light = read_image(shared / "hdr" / name)[::2, ::2]
    plain, mapped = render(light, {"beta": 1}), render(light, {"beta": 0.3})
    assert 0 <= mapped.min() < mapped.max() <= 1
    assert np.percentile(luma(mapped), 10) > 1.5 * np.percentile(luma(plain), 10)
    np.testing.assert_allclose(render(light / 2**16, {"beta": 0.3, "encoding": "linear"}), mapped, atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 7, 3), (33, 2), (5, 5, 3)])
@pytest.mark.parametrize("kind", ["display", "linear"])
def test_tiny_flat_and_black_images_stay_in_range(shape, kind):
    rng = np.random.default_rng(0)
    for image in (np.zeros(shape), np.ones(shape), rng.random(shape), rng.random(shape) ** 30 * 1e4):
        result = render(np.float32(image), SPACE.sample(rng) | {"encoding": kind})
        assert (result.shape, result.dtype) == (shape, np.float32)
        assert 0 <= result.min() <= result.max() <= 1


def test_a_mosaic_is_refused():
    with pytest.raises(IsptuneError, match="not a Bayer mosaic"):
        LocalLaplacian().render(Capture(luma(PHOTO), RawInfo()), SPACE.defaults)


@pytest.mark.parametrize("scale", [1, 50], ids=["display", "hdr"])
def test_thirty_trials_recover_planted_parameters(scale):
    planted = {"levels": 6, "alpha": 0.27, "beta": 0.7}
    unseen, *inputs = (photos()[name]()[::4, ::4] for name in ("rocket", "astronaut", "coffee"))
    if scale > 1:
        unseen, *inputs = (scale * image**3 for image in (unseen, *inputs))
    targets = [render(image, planted) for image in inputs]
    result = isptune.tune(render, LocalLaplacian.parameters, inputs, targets, budget=30)
    assert psnr(render(unseen, planted), render(unseen, {})) < 33
    assert np.mean((render(unseen, planted) - render(unseen, result.params)) ** 2) < 1e-4


def test_a_dark_hdr_file_is_linear_too():
    light = np.random.default_rng(0).random((20, 24, 3), np.float32) / 50
    found = LocalLaplacian().render(Capture(light, path=Path("night.EXR")), SPACE.defaults)
    np.testing.assert_array_equal(found, render(light, {"encoding": "linear"}))
