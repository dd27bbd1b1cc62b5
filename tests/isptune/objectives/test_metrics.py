import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from skimage import color, data, metrics

from isptune.capture import Capture, Sample
from isptune.errors import IsptuneError
from isptune.objectives.backbones import Backbone
from isptune.objectives.objective import Objective, differentiable, metric

NAMES = ["mse", "psnr", "l1", "ssim", "lpips", "delta_e"]
CLEAN = data.astronaut()[100:170, 180:261].astype(np.float32) / 255
NOISE = np.random.default_rng(0).normal(0, 0.04, CLEAN.shape).astype(np.float32)
NOISY = np.clip(CLEAN * 0.95 + NOISE, 0, 1)


def sample(target, mask=None):
    return Sample(Capture(target), target, mask)


def tensor(image):
    return torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)[None]


@pytest.fixture(scope="module")
def options():
    helper = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "alexnet.py"))
    return {"lpips": {"weights": helper["alexnet_weights"]()}, "delta_e": "cie76"}


@pytest.mark.parametrize("grey", [False, True])
def test_psnr_and_ssim_agree_with_scikit_image(grey):
    clean, noisy = (CLEAN[..., 1], NOISY[..., 1]) if grey else (CLEAN, NOISY)
    ssim = metrics.structural_similarity(
        clean.astype(float),
        noisy.astype(float),
        data_range=1,
        gaussian_weights=True,
        use_sample_covariance=False,
        channel_axis=None if grey else 2,
    )
    assert metric("ssim", [sample(clean)]).score([noisy]) == pytest.approx(ssim, abs=1e-7)
    psnr = metrics.peak_signal_noise_ratio(clean, noisy, data_range=1)
    assert metric("psnr", [sample(clean)]).score([noisy]) == pytest.approx(psnr, abs=1e-4)


def test_colour_difference_agrees_with_scikit_image():
    expected = color.deltaE_ciede2000(color.rgb2lab(CLEAN), color.rgb2lab(NOISY)).mean()
    assert metric("delta_e", [sample(CLEAN)]).score([NOISY]) == pytest.approx(expected, rel=2e-3)


def test_lpips_agrees_with_its_authors_code(options, monkeypatch):
    import lpips

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # Their own file predates that reader.
    with warnings.catch_warnings(action="ignore"):
        theirs = lpips.LPIPS(net="alex", pnet_rand=True, verbose=False)
    state = load_file(options["lpips"]["weights"])
    theirs.net.load_state_dict({k: state[f"features.{k.split('.', 1)[1]}"] for k in theirs.net.state_dict()})
    expected = theirs(tensor(NOISY), tensor(CLEAN), normalize=True).item()
    assert metric("lpips", [sample(CLEAN)], options["lpips"]).score([NOISY]) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize(("net", "name"), [("vgg", "vgg16"), ("vgg19", "vgg19")])
def test_vgg_reads_torchvision_weights(net, name, tmp_path):
    from torchvision.models import vgg

    features = vgg.make_layers(vgg.cfgs[{"vgg16": "D", "vgg19": "E"}[name]])
    torch.save(features.state_dict(prefix="features."), tmp_path / "net.pth")
    ours = Backbone(net, tmp_path / "net.pth")
    image = tensor(CLEAN[:32, :32])
    torch.testing.assert_close(ours(image)[-1], features[:-1]((image - ours.mean) / ours.std))


def test_lpips_never_runs_on_missing_weights(options, tmp_path):
    state = load_file(options["lpips"]["weights"])
    del state["features.8.weight"]
    save_file(state, tmp_path / "part.safetensors")
    (tmp_path / "page.pth").write_text("<html>")
    for name in ("part.safetensors", "page.pth"):
        with pytest.raises(IsptuneError, match=f"cannot load the alex network from .*{name}"):
            metric("lpips", [sample(CLEAN)], {"weights": tmp_path / name})


@pytest.mark.parametrize("name", NAMES)
def test_nothing_leaks_from_under_a_mask(name, options):
    mask = np.ones(CLEAN.shape[:2], dtype=bool)
    mask[20:50, 30:] = False
    holed = np.where(mask[..., None], CLEAN, np.nan)
    expected = Objective({name: 1}, [sample(CLEAN, mask)], options)([NOISY])
    spoilt = Objective({name: 1}, [sample(holed, mask)], options)([np.where(mask[..., None], NOISY, 1)])
    assert spoilt.scores == expected.scores
    # Masked pixels do not count as perfect: the loss stays near that of the whole image.
    assert expected.loss == pytest.approx(Objective({name: 1}, [sample(CLEAN)], options)([NOISY]).loss, 0.3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("masked", [False, True])
def test_the_torch_form_gives_the_same_loss(name, masked, options):
    mask = NOISE[..., 0] > -0.04 if masked else None
    image = tensor(NOISY).clone().requires_grad_()
    loss = differentiable({name: 2}, options)(image, tensor(CLEAN), tensor(mask) if masked else None)
    assert loss.item() == pytest.approx(
        Objective({name: 2}, [sample(CLEAN, mask)], options)([NOISY]).loss, 2e-3
    )
    loss.backward()
    assert image.grad.isfinite().all()
    assert image.grad.any()


@pytest.mark.parametrize("name", NAMES)
def test_gradients_are_finite_on_equal_black_images(name, options):
    image = torch.zeros(1, 3, 32, 32, requires_grad=True)
    differentiable({name: 1}, options)(image, image.detach(), None).backward()
    assert image.grad.isfinite().all()


@pytest.mark.parametrize("name", NAMES)
def test_samples_may_be_tiny_grey_and_of_any_size(name, options):
    parts = [np.s_[:], np.s_[:5, :3], np.s_[:40, :9, 1], np.s_[:1, :1]]
    samples, images = [sample(CLEAN[part]) for part in parts], [NOISY[part] for part in parts]
    objective = Objective({name: 1}, samples, options)
    alone = [metric(name, [s], options.get(name)).score([x]) for s, x in zip(samples, images, strict=True)]
    np.testing.assert_allclose(objective.metrics[name].scores(images), alone, rtol=1e-5)
    (term,) = objective(images).terms
    assert sum(band @ band for band in term.bands) ** term.power == pytest.approx(term.loss)
    assert objective([s.target for s in samples]).loss == pytest.approx(0, abs=1e-7)


def test_an_outcome_is_small_and_keeps_distances_between_renders():
    target = data.astronaut().astype(np.float32) / 255
    renders = [target**1.2, np.roll(target, 1, axis=0) * np.float32([1, 0.9, 1])]
    objective = Objective({"mse": 1}, [sample(target)])
    first, second = (np.concatenate(objective([render]).terms[0].bands) for render in renders)
    assert first.size < target.size / 30
    assert np.square(first - second).sum() == pytest.approx(np.square(renders[0] - renders[1]).mean(), 0.04)


def test_a_trial_within_the_limits_beats_a_closer_one_outside():
    objective = Objective({"mse": 1}, [sample(CLEAN)], limits={"ssim": {"min": 0.9, "max": None}})
    smooth, grainy = objective([CLEAN * 0.88]), objective([CLEAN + NOISE])
    assert grainy.loss < smooth.loss
    assert (smooth.broken, grainy.broken) == ((), ("ssim",))
    assert smooth.rank < grainy.rank


@pytest.mark.parametrize(
    ("weights", "samples", "message"),
    [
        ({"sssim": 1}, [sample(CLEAN)], "did you mean 'ssim'"),
        ({"psnr": -1}, [sample(CLEAN)], "weights must be positive"),
        ({"mse": 1}, [Sample(Capture(CLEAN), None, name="a.png")], "mse: a.png has no target"),
        ({"l1": 1}, [sample(CLEAN, NOISE[..., 0] > 9)], "leaves no pixel"),
    ],
)
def test_bad_objectives_are_refused(weights, samples, message):
    with pytest.raises(IsptuneError, match=message):
        Objective(weights, samples)


def test_plain_metrics_do_not_import_torch():
    script = """
import sys, numpy
from isptune.capture import Capture, Sample
from isptune.objectives.objective import Objective
image = numpy.ones((16, 16, 3), "float32")
weights = dict.fromkeys(["mse", "psnr", "l1", "ssim", "delta_e"], 1)
Objective(weights, [Sample(Capture(image), image)])([image])
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
