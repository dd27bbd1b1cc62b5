import sys
from itertools import product

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio as psnr

from isptune.capture import Capture, RawInfo
from isptune.datasets.samples import photos
from isptune.errors import IsptuneError
from isptune.io.images import read_image
from isptune.isps.bm3d import Bm3d, Bm3dCascade, PublishedBm3d, estimate_noise
from isptune.space import Space

bm3d = pytest.importorskip("bm3d")
RNG = np.random.default_rng(0)
CLEAN = photos()["cat"]()[100:148, 150:198]
NOISY = np.float32(CLEAN + RNG.normal(0, 0.08, CLEAN.shape))
SMALL = RNG.random((12, 9, 3), np.float32)
AWKWARD = {
    "black": np.zeros_like(SMALL),
    "flat": np.full_like(SMALL, 0.5),
    "grey as RGB": SMALL[..., [0, 0, 0]],
    "grey": SMALL[..., 0],
    "flat luma": np.stack([SMALL[..., 0], 1 - SMALL[..., 0], 0 * SMALL[..., 0]], axis=-1),
    "one star": np.pad(np.ones((1, 1), np.float32), 6),
    "one block": SMALL[:8, :8],
    "one row": SMALL[:1],
    "one pixel": SMALL[:1, :1],
}


def render(isp, image, **params):
    return isp().render(Capture(image), Space(isp.parameters).check(params, "test"))


def test_the_estimate_finds_planted_noise():
    assert estimate_noise(np.float32(RNG.normal(0.5, 0.03, (64, 64, 3)))) == pytest.approx(0.03, rel=0.03)


def test_it_is_as_good_as_the_packages_own_colour_denoiser():
    theirs = psnr(CLEAN, np.float32(bm3d.bm3d_rgb(NOISY, 0.08)), data_range=1)
    assert psnr(CLEAN, render(Bm3d, NOISY, cff=1, neighborhood=12)) > theirs - 0.5


@pytest.mark.parametrize(
    ("isp", "changes"),
    [
        (Bm3d, {"cff": 3, "n1": 4, "cspace": 1, "wtransform": 1, "neighborhood": 2}),
        (Bm3dCascade, {"cff": 4, "sw": 0.9, "n1": 7}),
    ],
)
def test_every_parameter_changes_the_output(isp, changes):
    assert changes.keys() == isp.parameters.keys()
    default = render(isp, NOISY[:24, :24])
    for name, value in changes.items():
        assert np.abs(render(isp, NOISY[:24, :24], **{name: value}) - default).max() > 1e-3, name


@pytest.mark.parametrize("name", AWKWARD)
def test_extreme_settings_keep_awkward_images_finite_and_as_bright(name):
    image = AWKWARD[name]
    settings = [
        (Bm3d, {"cff": cff, "n1": n1, "cspace": k, "wtransform": k, "neighborhood": 1 + 11 * (cff == 1)})
        for cff, n1, k in product((1, 20), (2, 4, 8), (0, 1))
    ] + [(Bm3dCascade, {"cff": 20 if n1 % 2 else 1, "n1": n1}) for n1 in range(2, 11)]
    for isp, params in settings:
        result = render(isp, image, **params)
        assert result.shape == image.shape
        assert result.dtype == np.float32
        assert result.mean() == pytest.approx(image.mean(), abs=0.1), params


def test_the_normalisation_makes_it_blind_to_exposure():
    dim = np.clip(NOISY, 0, 1) / 8
    np.testing.assert_allclose(render(Bm3d, dim / 4) * 4, render(Bm3d, dim), atol=1e-5)


def test_the_colours_of_a_mosaic_stay_apart():
    clean = np.tile(np.float32([[0.2, 0.6], [0.6, 0.3]]), (24, 24))
    noisy = Capture(np.float32(clean + RNG.normal(0, 0.03, clean.shape)), RawInfo())
    assert psnr(clean, Bm3d().render(noisy, Space(Bm3d.parameters).defaults)) > 42


def test_real_noise_wants_a_larger_cff_than_the_default(shared):
    gains = []
    for path in sorted((shared / "sidd").rglob("*NOISY*"))[::15]:
        noisy = read_image(path)[:64, :64]
        clean = read_image(path.with_name(path.name.replace("NOISY", "GT")))[:64, :64]
        gains.append(psnr(clean, render(Bm3d, noisy, cff=5)) - psnr(clean, render(Bm3d, noisy)))
    assert np.mean(gains) > 2.5


def test_nan_is_refused():
    with pytest.raises(IsptuneError, match="finite pixels"):
        render(Bm3d, np.full((30, 30), np.nan, np.float32))


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "bm3d", None)
    with pytest.raises(IsptuneError, match=r"\[bm3d\] extra"):
        Bm3dCascade()


@pytest.mark.parametrize(
    ("source", "cause"), [("ctypes.CDLL('./libbm4d_absent.so')", "libbm4d_absent"), ("import bm5d", "bm5d")]
)
def test_a_package_that_does_not_load_gets_its_own_cause(monkeypatch, tmp_path, source, cause):
    (tmp_path / "bm3d.py").write_text(f"import ctypes\n{source}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "bm3d")
    with pytest.raises(IsptuneError, match=f"is installed, but does not load.*{cause}"):
        Bm3d()


@pytest.mark.parametrize(("isp", "values"), [(PublishedBm3d, (2.7, 1.0)), (Bm3d, (None, None))])
def test_shrinks_as_in_2007_or_as_the_package_does_by_itself(isp, values):
    grey = NOISY[..., 1] / np.percentile(NOISY[..., 1], 99)
    sigma, profile = 1.5 * estimate_noise(grey), bm3d.BM3DProfile()
    profile.nf, profile.num_threads, profile.search_window_ht, profile.search_window_wiener = 0, 1, 17, 17
    profile.lambda_thr3d, profile.mu2 = values
    wanted = np.float32(bm3d.bm3d(grey, sigma, profile))
    other = Bm3d if isp is PublishedBm3d else PublishedBm3d
    ours, others = (psnr(wanted, render(kind, grey), data_range=1) for kind in (isp, other))
    assert ours > max(others + 10, 50)
