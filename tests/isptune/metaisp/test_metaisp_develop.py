from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio as psnr

from isptune.bayer import orient, shifted
from isptune.capture import Capture, RawInfo
from isptune.cli import main
from isptune.color import srgb_to_linear
from isptune.datasets.phones import PHONES, finish
from isptune.datasets.samples import photos
from isptune.errors import IsptuneError
from isptune.io.images import read_image, unorient, write_image
from isptune.io.rawfile import write_capture
from isptune.io.weights import load_weights, save_weights
from isptune.isps import raw
from isptune.metaisp.develop import develop, render
from isptune.metaisp.model import KIND, Model
from isptune.sensor import PHONE, Sensor, expose

FILE = Path(__file__).parents[2] / "fixtures" / "metaisp-v2.safetensors"
"""Trained on the simulated phones, with colour tables, in half precision."""


@pytest.fixture(scope="module")
def model():
    return Model.load(FILE)


@pytest.fixture(scope="module")
def light():
    """A photo that the model was not trained on."""
    return 0.5 * cv2.pyrDown(srgb_to_linear(photos()["hopper"]()[60:316, 100:420]))


def shot(light, pattern="RGGB", sensor=PHONE):
    return expose(light, 100, np.random.default_rng(0), pattern, sensor)


def test_the_stored_model_gives_each_phones_look(model, light):
    wanted = {name: finish(light * np.float32(phone.tint), phone) for name, phone in PHONES.items()}
    for look in PHONES:
        picture = render(model, shot(light), look)
        scores = {name: psnr(target, picture) for name, target in wanted.items()}
        assert max(scores, key=scores.get) == look
        assert scores[look] > psnr(wanted[look], raw.develop(shot(light))) + 5


@pytest.mark.parametrize(
    ("version", "pixels"),
    [
        (1, [0.9531, 0.2869, 0.4264, 1.0, 0.3345, 0.3295, 0.9457, 0.39, 0.6749]),
        (2, [0.9481, 0.2819, 0.4283, 1.0, 0.3428, 0.3084, 0.9393, 0.3788, 0.6913]),
        (3, [0.8157, 0.3671, 0.4703, 0.9718, 0.4368, 0.4057, 0.8086, 0.4257, 0.6254]),
    ],
)
def test_a_stored_model_gives_the_pixels_that_the_code_which_wrote_it_gave(version, pixels):
    y, x = np.mgrid[:48, :64]
    waves = 0.2 + 0.15 * np.sin(x / 9 + y / 5) * np.cos(2 * (x % 2) + y % 2)
    stored = Model.load(FILE.with_stem(f"metaisp-v{version}"))
    picture = render(
        stored, Capture(waves.astype(np.float32), RawInfo(gains=(2, 1, 1.5))), stored.about.looks[-1]
    )
    assert picture[[0, 20, 41], [0, 30, 9]].ravel() == pytest.approx(pixels, abs=1e-3)


def test_threads_change_nothing_and_are_handed_back(model, light):
    expected, before = render(model, shot(light), "warm", 32), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        np.testing.assert_allclose(render(model, shot(light), "warm", 32), expected, atol=1e-5)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_tiles_match_the_whole_frame(model):
    capture = shot(
        np.tile(photos()["coffee"]()[100:196] ** 2.2, (1, 2, 1))[:, :1101]
        * np.linspace(0.1, 1, 1101)[:, None],
        "GBRG",
    )
    for turned in (capture, replace(capture, raw=replace(capture.raw, orientation=6))):
        whole, tiled = (render(model, turned, "vivid", tile) for tile in (4096, 64))
        assert np.abs(whole - tiled).max() < 1e-3


@pytest.mark.parametrize(("dy", "dx"), [(0, 1), (1, 0), (1, 1)])
def test_every_pattern_and_odd_sizes_give_the_same_picture(model, light, dy, dx):
    capture = shot(light)
    cut = Capture(capture.image[dy:-2, dx:-1], replace(capture.raw, pattern=shifted("RGGB", dy, dx)))
    assert psnr(render(model, capture, "warm")[dy:-2, dx:-1], render(model, cut, "warm")) > 38


@pytest.mark.parametrize("orientation", range(2, 9))
def test_orientation(model, light, orientation):
    capture = shot(light[:63, :80])
    colours = unorient(np.tile([["R", "G"], ["G", "B"]], (32, 40))[:63], orientation)
    info = replace(capture.raw, pattern="".join(colours[:2, :2].flat), orientation=orientation)
    stored = Capture(unorient(capture.image, orientation), info)
    expected = render(model, capture, "warm")
    np.testing.assert_allclose(render(model, stored, "warm"), expected, atol=1e-5)
    np.testing.assert_allclose(orient(develop(stored, model, "warm"), orientation), expected, atol=1e-5)


def test_another_camera_gives_the_same_colours(model, light):
    other = Sensor(
        black=2056, white=15000, gains=(2.3, 1, 1.8), matrix=(2, -0.9, -0.1, -0.2, 1.6, -0.4, 0.1, -0.5, 1.4)
    )
    capture = shot(light, sensor=other)
    extreme = Capture(capture.image, replace(capture.raw, iso=25, exposure=30))
    assert psnr(render(model, shot(light), "neutral"), render(model, extreme, "neutral")) > 28


@pytest.mark.parametrize("gains", [(0.5, 1, 2), (2.5, 1, 0.7), (0.4, 1, 0.7)])
def test_clipped_highlights_stay_white_under_a_gain_below_1(model, light, gains):
    lamp = light.copy()
    lamp[20:60, 20:60] = 50
    usual, odd = (
        render(model, shot(lamp, sensor=sensor), "neutral")[30:50, 30:50].mean((0, 1))
        for sensor in (PHONE, replace(PHONE, gains=gains))
    )
    assert odd == pytest.approx(usual, abs=0.05)


def test_a_blend_lies_between_its_looks(model, light):
    warm, vivid, blend = (render(model, shot(light), x) for x in ("warm", "vivid", "Warm=1, vivid=1"))
    assert psnr((warm + vivid) / 2, blend) > max(psnr(warm, blend), psnr(vivid, blend)) + 3
    np.testing.assert_array_equal(blend, render(model, shot(light), {"warm": 0.5, "vivid": 0.5}))


@pytest.mark.parametrize(
    ("look", "message"),
    [
        ("wram", "did you mean 'warm'"),
        ("warm=0,5,vivid=0,5", "decimals take a point"),
        ("warm=-1", "0 or more"),
        ("warm=nan", "0 or more"),
        ("warm=", "0 or more"),
        ("warm=0", "above 0"),
    ],
)
def test_bad_looks(model, look, message):
    with pytest.raises(IsptuneError, match=message):
        model.about.shares(look)


def test_bad_model_files(tmp_path):
    weights, about = load_weights(FILE, KIND, 2)
    spoiled = weights | {"devices": weights["devices"] * torch.nan}
    cases = {
        "newer": (4, weights, about),
        "do not fit": (1, weights, about | {"looks": ["one"]}),
        "NaN": (1, spoiled, about),
    }
    for message, content in cases.items():
        save_weights(tmp_path / "m", KIND, *content)
        with pytest.raises(IsptuneError, match=message):
            Model.load(tmp_path / "m")


def test_command(model, light, tmp_path):
    capture = shot(light, "BGGR")
    write_capture(tmp_path / "in.dng", Capture(capture.image, replace(capture.raw, orientation=8)))
    write_capture(tmp_path / "in.raw", capture)
    (tmp_path / "layout.yaml").write_text(
        "{pattern: BGGR, width: 160, height: 128, black: 256, bits: 12,"
        " gains: [2, 1, 1.6], iso: 100, exposure: 0.01}"
    )

    def run(name, *words, out="out.png"):
        main(["develop", str(tmp_path / name), "--model", str(FILE), "--out", str(tmp_path / out), *words])
        return read_image(tmp_path / out)

    expected = render(model, capture, "vivid")
    assert psnr(orient(expected, 8), run("in.dng", "--look", "vivid")) > 30
    assert psnr(expected, run("in.raw", "--look", "vivid", "--layout", str(tmp_path / "layout.yaml"))) > 60
    write_image(tmp_path / "photo.png", light)
    for name, out, message in (
        ("in.dng", "out.png", "neutral, warm, vivid"),
        ("photo.png", "out.png", "not a Bayer mosaic"),
        ("in.dng", "in.dng", "would replace"),
        ("in.dng", "out.xyz", "xyz"),
    ):
        with pytest.raises(SystemExit, match=message):
            run(name, out=out)
