import json
from dataclasses import replace

import numpy as np
import pytest

import isptune
from isptune.bayer import linear
from isptune.config.base import parse
from isptune.datasets.add_noise import AddNoise
from isptune.datasets.samples import photos
from isptune.errors import IsptuneError
from isptune.io.rawfile import write_capture
from isptune.sensor import PHONE, expose, simulate_raw

ISP = """
import os, cv2, numpy as np

def render(image, p):
    with open(os.path.join(os.path.dirname(__file__), "calls.log"), "a") as log:
        print(p["sigma"], image.shape, image.sum(), file=log)
    planes = np.dstack([image[::2, ::2], image[::2, 1::2], image[1::2, 1::2]])
    planes = planes * float(os.environ.get("FIRMWARE_GAIN", 1))
    return np.kron(cv2.GaussianBlur(planes, (0, 0), p["sigma"]), np.ones((2, 2, 1), np.float32))
"""


def save(path, capture, **metadata):
    write_capture(path, replace(capture, raw=replace(capture.raw, **metadata)))


def grey(level, iso, seed=0, side=256):
    return expose(np.full((side, side, 3), level, np.float32), iso, np.random.default_rng(seed))


def dataset(folder, **options):
    return parse(AddNoise, {"folder": ".", "iso": [200, 3200], **options}, "job", folder)


@pytest.mark.parametrize("level", [0.03, 0.4])
@pytest.mark.parametrize("stated", [False, True], ids=["in the file", "in the job"])
def test_a_capture_gets_the_noise_of_a_real_one_at_that_iso(tmp_path, level, stated):
    save(tmp_path / "a.dng", grey(level, 100), **({"noise": (1, 1)} if stated else {}))
    data = dataset(tmp_path, noise={iso: PHONE.noise(iso) for iso in (100, 1600)} if stated else {})
    for item in data.items():
        made, real = item.load().capture, grey(level, item.columns["iso"], 1)
        greens = [linear(capture)[::2, 1::2] for capture in (made, real)]
        assert greens[0].var() == pytest.approx(greens[1].var(), rel=0.05)
        assert greens[0].mean() == pytest.approx(level, rel=0.02)
        assert (made.raw.iso, made.raw.exposure) == pytest.approx((real.raw.iso, real.raw.exposure))
        np.testing.assert_array_equal(made.image, item.load().capture.image)


def test_the_profile_is_measured_in_ordinary_scenes(tmp_path):
    for name, photo in photos().items():
        save(tmp_path / f"{name}.dng", simulate_raw(photo(), 100, np.random.default_rng(0)), noise=None)
    known, origin = dataset(tmp_path).profile
    assert "captures" in origin
    assert known == {100: pytest.approx(PHONE.noise(100), rel=0.1)}


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"iso": None}, "does not record its ISO"),
        ({"iso": 400}, "cannot make ISO 200"),
        ({"noise": None}, "too few flat"),
    ],
)
def test_what_cannot_be_known_is_asked_for(tmp_path, metadata, cause):
    save(tmp_path / "a.dng", grey(0.2, 100, side=64), **metadata)
    with pytest.raises(IsptuneError, match=cause):
        dataset(tmp_path).items()[0].load()


def test_each_clean_file_is_rendered_once_and_more_noise_gets_more_blur(tmp_path, monkeypatch):
    for name, photo in list(photos().items())[:3]:
        save(tmp_path / f"{name}.dng", simulate_raw(photo()[100:228, 100:228], 100, np.random.default_rng(0)))
    (tmp_path / "box.py").write_text(ISP)
    isp = {"python": "box:render", "parameters": {"sigma": {"range": [0.2, 2], "default": 0.3}}}

    def tuned(iso):
        job = {"data": {"add_noise": {"folder": ".", "iso": iso}}, "isp": isp, "budget": 8}
        (tmp_path / "job.yaml").write_text(json.dumps(job))
        (tmp_path / "calls.log").write_text("")
        result = isptune.run(tmp_path / "job.yaml", tmp_path / "run")
        return result, set((tmp_path / "calls.log").read_text().splitlines())

    (low, first), (high, second) = tuned(400), tuned(25600)
    assert low.params["sigma"] < 0.5 < high.params["sigma"]
    assert len(first & second) <= 1  # One clean file shows that the ISP is as it was.

    monkeypatch.setenv("FIRMWARE_GAIN", "0.8")  # The targets are the ISP's own pictures, so they follow it.
    dimmer = tuned(25600)[0].metrics["default"]["psnr"]
    assert dimmer == pytest.approx(high.metrics["default"]["psnr"] - 20 * np.log10(0.8), abs=0.1)
