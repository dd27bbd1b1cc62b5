import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from isptune.bayer import mosaic, shifted
from isptune.capture import Capture, RawInfo, Sample, Window
from isptune.color import linear_to_srgb
from isptune.config.unet import UnetOptions
from isptune.errors import IsptuneError
from isptune.proxies.ranges import Ranges
from isptune.proxies.unet import PROXY_FILE, fit_proxy, optimize_proxy
from isptune.proxies.unet import inputs as unet_inputs
from isptune.proxies.unet import model as unet_model
from isptune.proxies.unet.model import Proxy, save_proxy
from isptune.proxies.unet.network import Shape, Unet
from isptune.proxies.unet.search import Goal
from isptune.space import Space
from isptune.training import seeded

ROOT = Path(__file__).parents[3]
GAIN = Space({"gain": {"range": [0.3, 1.0], "default": 1.0}})
TINY = UnetOptions(
    pack=False, width=8, levels=2, patch=8, epochs=2, steps=120, rate=0.01, descent_steps=30, starts=2
)


def pictures(count, shape, seed=0):
    return list(np.random.default_rng(seed).uniform(0.1, 0.8, (count, *shape)).astype(np.float32))


def renders(isp, space, samples, count):
    rng = np.random.default_rng(0)
    settings = [space.sample(rng) for _ in range(count)]
    return [(s, params, s.cut(isp(s.capture.image, params))) for params in settings for s in samples]


def untrained(folder, space=GAIN, **shape):
    with seeded(0):
        save_proxy(
            folder / PROXY_FILE,
            Unet(Shape(conditions=1, width=4, modulate=True, **shape)),
            space,
            Ranges.whole(space),
        )
    return Proxy(folder / PROXY_FILE, space)


@pytest.mark.parametrize(("inputs", "packed", "skip"), [(3, False, True), (1, True, False)])
def test_is_the_function_of_a_network_that_concatenates_planes(inputs, packed, skip):
    with seeded(0):
        fast = Unet(Shape(inputs, 3, 5, packed, width=4, levels=3, skip=skip, modulate=False), 0.4, 0.2, 0.5)
        image, setting = torch.rand(2, inputs, 128, 136), (2 * torch.rand(2, 5) - 1).requires_grad_()
    plain = runpy.run_path(str(ROOT / "benchmarks" / "unet.py"))["PlainUnet"](fast)
    # Only near the border do the planes feel the zero padding.
    ours, theirs = (network(image, setting)[..., 52:-52, 52:-52] for network in (fast, plain))
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(output.square().sum(), setting)[0] for output in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)
    assert gradients[0].abs().min() > 1e-4


def test_the_papers_size_has_the_weights_of_a_32_to_512_unet():
    with torch.device("meta"):
        network = Unet(Shape(1, 3, 1, packed=True, width=32, levels=5, skip=False, modulate=False))
    widths = [32, 64, 128, 256, 512]
    down = sum(9 * w * (before + w) + 2 * w for before, w in zip([4, *widths], widths, strict=False))
    up = sum((8 + 18 + 9) * w * w + 3 * w for w in widths[:-1])
    assert sum(weight.numel() for weight in network.parameters()) == down + up + sum(widths) + 33 * 12


def mixed_isp(image, params):
    tint = {"red": [0.15, 0, 0], "green": [0, 0.15, 0], "blue": [0, 0, 0.15]}[params["tint"]]
    return np.float32(image * params["gain"] + tint + 0.03 * params["lift"])


MIXED = {
    "gain": {"range": [0.3, 1.0], "default": 1.0},
    "lift": {"range": [-2, 2], "type": "int", "default": 0},
    "tint": {"choices": ["red", "green", "blue"]},
    "unused": 7,
}
PLANTED = {"gain": 0.6, "lift": 1, "tint": "blue", "unused": 7}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder, space = tmp_path_factory.mktemp("proxy"), Space(MIXED)
    samples = [Sample(Capture(image), mixed_isp(image, PLANTED)) for image in pictures(3, (17, 21, 3))]
    history = fit_proxy(renders(mixed_isp, space, samples, 40), space, TINY, folder, seed=0)
    assert history["best"]["validation_psnr"] > 32
    return folder / PROXY_FILE, samples, space


def test_recovers_a_planted_setting_and_promises_what_it_predicts(mixed):
    found = optimize_proxy(*mixed, {"mse": 1}, {}, TINY, seed=0)
    assert found["params"] == PLANTED | {"gain": pytest.approx(0.6, abs=0.02)}
    proxy, settings = Proxy(mixed[0], mixed[2]), [found["params"], mixed[2].defaults]
    losses = [promise["loss"] for promise in Goal(mixed[1], {"mse": 1}, {}).promises(proxy, settings)]
    assert losses[0] == pytest.approx(found["promised"]["loss"], rel=1e-3)
    real = np.mean([np.square(mixed_isp(s.capture.image, mixed[2].defaults) - s.target) for s in mixed[1]])
    assert losses[1] == pytest.approx(real, rel=0.15)
    assert found == optimize_proxy(*mixed, {"mse": 1}, {}, TINY, seed=0)


def test_stops_at_a_constraint(mixed):
    found = optimize_proxy(*mixed[:2], Space(MIXED, ["gain >= 0.7"]), {"l1": 1}, {}, TINY, seed=0)
    assert found["params"]["gain"] == pytest.approx(0.7, abs=0.01)
    assert found["params"]["tint"] == "blue"
    assert all(result["params"]["gain"] >= 0.7 for result in [found, *found["descent"]])


def test_ignores_masked_pixels(mixed):
    mask = np.arange(21) < np.full((17, 1), 8)
    spoilt = [
        replace(s, target=np.where(mask[..., None], s.target, np.float32(1)), mask=mask) for s in mixed[1]
    ]
    found = optimize_proxy(mixed[0], spoilt, mixed[2], {"mse": 1}, {}, TINY, seed=0)
    assert found["params"] == PLANTED | {"gain": pytest.approx(0.6, abs=0.02)}


def test_the_descent_sees_every_sample(mixed):
    """The samples that its results are scored on all want one gain, and the others another."""
    scored = np.linspace(0, 255, 64, dtype=int)
    gains = np.where(np.isin(np.arange(256), scored), 0.9, 0.5)
    capture = mixed[1][0].capture
    samples = [Sample(capture, mixed_isp(capture.image, PLANTED | {"gain": gain})) for gain in gains]
    options = TINY.model_copy(update={"descent_steps": 64, "starts": 1})
    path = optimize_proxy(
        mixed[0], samples, Space(MIXED, ["lift >= 1", "lift <= 1"]), {"mse": 1}, {}, options, 0
    )
    assert path["descent"][-1]["params"]["gain"] == pytest.approx(gains.mean(), abs=0.05)


@pytest.mark.parametrize("raw", [None, RawInfo("BGGR")])
def test_the_trend_learns_what_no_patch_shows(tmp_path, raw):
    """Each term adds a pattern of its own, which the input says nothing about."""
    space = Space({name: {"range": [-1, 1], "default": 0} for name in "abcd"})
    first, second, third = np.random.default_rng(1).normal(0, 0.04, (3, 15, 13, 3))

    def isp(_, params):
        a, b, c = (params[name] for name in "abc")
        return np.float32(0.5 + a * first + a * b * second + (c + c**3) * third)

    planted = {"a": 0.5, "b": -0.4, "c": 0.3, "d": 0}
    sample = Sample(Capture(pictures(1, (15, 13))[0], raw), isp(None, planted))
    options, ranges = UnetOptions(width=2, levels=1, epochs=1, steps=2), Ranges.whole(space)
    fit_proxy(
        renders(isp, space, [sample], 40), space, options, tmp_path, 0, replace(ranges, centre=[0.5] * 4)
    )
    proxy = Proxy(tmp_path / PROXY_FILE, space)
    np.testing.assert_allclose(proxy.render(sample, planted)[1:, 1:], sample.target[1:, 1:], atol=0.01)
    found = optimize_proxy(tmp_path / PROXY_FILE, [sample], space, {"mse": 1}, {}, options, seed=0)["params"]
    assert [found[name] for name in "abc"] == pytest.approx([0.5, -0.4, 0.3], abs=0.06)
    with pytest.raises(IsptuneError, match="trained on other crops"):
        proxy.render(Sample(Capture(pictures(1, (15, 13), seed=1)[0], raw), None), planted)


def test_learns_a_raw_isp_from_windows_of_every_phase(tmp_path):
    colours = np.random.default_rng(0).uniform(0.05, 0.9, (24, 3)).astype(np.float32)
    samples, truths = [], []
    for index, colour in enumerate(colours):
        pattern = shifted("RGGB", index % 2, index // 2 % 2)
        capture = Capture(mosaic(np.tile(colour, (24, 24, 1)), pattern), RawInfo(pattern))
        truths.append(np.tile(linear_to_srgb(colour), (13, 12, 1)))
        samples.append(Sample(capture, 0.5 * truths[-1], window=Window(index % 3, index % 5, 13, 12)))
    settings = [{"gain": gain} for gain in np.linspace(0.3, 1, 9).tolist()]
    data = [(s, p, p["gain"] * truth) for p in settings for s, truth in zip(samples, truths, strict=True)]
    assert fit_proxy(data, GAIN, TINY, tmp_path, seed=0)["best"]["validation_psnr"] > 32
    found = optimize_proxy(tmp_path / PROXY_FILE, samples, GAIN, {"mse": 1}, {}, TINY, seed=0)
    assert found["params"]["gain"] == pytest.approx(0.5, abs=0.02)
    assert found["promised"]["psnr"] > 32


@pytest.mark.parametrize(
    ("raw", "before", "after"),
    [
        (None, (), ()),
        (None, (), (3,)),
        (None, (3,), ()),
        (RawInfo("GBRG"), (), ()),
        (RawInfo("BGGR"), (), (3,)),
    ],
)
@pytest.mark.parametrize("skip", [True, False])
def test_takes_every_kind_of_image(tmp_path, raw, before, after, skip):
    (image,), (output,) = pictures(1, (9, 7, *before)), pictures(1, (9, 7, *after))
    sample, options = Sample(Capture(image, raw), output), UnetOptions(width=2, epochs=1, steps=1, skip=skip)
    fit_proxy([(sample, {"gain": gain}, output) for gain in (0.5, 1)], GAIN, options, tmp_path, seed=0)
    assert Proxy(tmp_path / PROXY_FILE, GAIN).render(sample, GAIN.defaults).shape == output.shape


def test_tiles_meet_without_a_seam(tmp_path, monkeypatch):
    proxy = untrained(tmp_path, inputs=4, outputs=3, packed=True, levels=2, skip=True)
    sample = Sample(Capture(pictures(1, (151, 140))[0], RawInfo("BGGR")), None)
    whole = proxy.render(sample, GAIN.defaults)
    monkeypatch.setattr(unet_model, "TILE", 48)
    np.testing.assert_allclose(proxy.render(sample, GAIN.defaults), whole, atol=1e-5)

    monkeypatch.setattr(unet_inputs, "TILE", 48)
    covered = np.zeros((151, 140), int)
    for tile in unet_inputs.tiles(sample):
        covered[tile.slices] += 1
        assert shifted("BGGR", tile.top, tile.left) == "RGGB"
        assert 24 <= min(tile[2:]) <= max(tile[2:]) <= 48
    assert (covered[1:, 1:] == 1).all()


def test_a_mosaic_is_developed_and_shrunk_to_a_smaller_target():
    colour = np.float32([0.2, 0.5, 0.7])
    target = np.tile(linear_to_srgb(colour), (10, 12, 1))
    sample = Sample(Capture(mosaic(np.tile(colour, (30, 36, 1)), "GBRG"), RawInfo("GBRG")), target)
    planes = unet_inputs.as_input(sample).capture.image
    np.testing.assert_allclose(planes, target, atol=1e-5)


def test_the_same_seed_writes_the_same_file(tmp_path):
    samples = [Sample(Capture(image), None) for image in pictures(2, (12, 12))]
    data = renders(lambda image, params: image * params["gain"], GAIN, samples, 4)
    files = []
    for seed in (0, 0, 1):
        fit_proxy(data, GAIN, UnetOptions(width=2, epochs=1, steps=3), tmp_path, seed)
        files.append((tmp_path / PROXY_FILE).read_bytes())
    assert files[0] == files[1] != files[2]


@pytest.mark.parametrize("version", [1, 3])
def test_opens_a_stored_proxy(version):
    proxy = Proxy(ROOT / "tests" / "fixtures" / f"proxy-v{version}.safetensors", GAIN)
    (image,) = pictures(1, (8, 8), seed=5)
    assert np.abs(proxy.render(Sample(Capture(image), None), {"gain": 0.5}) - 0.5 * image).mean() < 0.01


def test_names_what_it_cannot_use(tmp_path):
    grey, colour = (
        Sample(Capture(pictures(1, shape)[0]), None, name=str(shape)) for shape in ((8, 8), (8, 8, 3))
    )
    with pytest.raises(IsptuneError, match=r"mix of RAW, grey and RGB images, as in \(8, 8\) and"):
        fit_proxy(renders(lambda image, _: image, GAIN, [grey, colour], 3), GAIN, TINY, tmp_path, 0)
    with pytest.raises(IsptuneError, match="at least 2 settings"):
        fit_proxy(renders(lambda image, _: image, GAIN, [grey], 1), GAIN, TINY, tmp_path, 0)
    untrained(tmp_path, inputs=1, outputs=1, packed=False, levels=1, skip=True)
    with pytest.raises(IsptuneError, match="other parameters or ranges"):
        Proxy(tmp_path / PROXY_FILE, Space({"gain": {"range": [0, 1]}}))
