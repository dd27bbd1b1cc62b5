"""Matching another camera's pictures of the charts."""

import json

import cv2
import numpy as np
import pytest
import skimage.data
from skimage.color import deltaE_ciede2000, rgb2lab

import isptune
from isptune.chart.studio import scene
from isptune.color import linear_to_srgb, srgb_to_linear
from isptune.errors import IsptuneError
from isptune.io.images import write_image

MATRIX = [[1.25, -0.2, -0.05], [-0.1, 1.15, -0.05], [0.05, -0.25, 1.2]]
LOOK = {"ccm": MATRIX, "gain": 0.9, "gamma": 1.15, "contrast": 0.04, "sharp": 0.8}
PARAMETERS = {
    "ccm": {"range": [-1, 2], "default": np.eye(3).tolist(), "shape": "matrix"},
    "gain": {"range": [0.6, 1.5], "default": 1.0},
    "gamma": {"range": [0.7, 1.4], "default": 1.0},
    "contrast": {"range": [-0.1, 0.1], "default": 0.0},
    "sharp": {"range": [0, 2], "default": 0.0},
}


def render(image, p):
    light = p["gain"] * srgb_to_linear(image) @ np.float32(p["ccm"]).T
    codes = linear_to_srgb(light.clip(0, 1)) ** p["gamma"]
    codes -= p["contrast"] * np.sin(2 * np.pi * codes)
    return np.float32(codes + p["sharp"] * (codes - cv2.GaussianBlur(codes, (0, 0), 1.2))).clip(0, 1)


def captured(light, seed):
    return np.float32(
        linear_to_srgb(0.85 * light) + np.random.default_rng(seed).normal(0, 0.004, light.shape)
    )


def job(bench, **keys):
    bench.render = render
    isp = {"python": "box:render", "parameters": PARAMETERS}
    text = {"data": {"charts": "own.png"}, "reference": "rival", "isp": isp, "budget": 28} | keys
    (bench.folder / "job.yaml").write_text(json.dumps(text))
    return bench.folder / "job.yaml"


def test_a_planted_look_comes_back_from_a_smaller_picture_turned_round(bench):
    light = scene()[:, 560:]
    write_image(bench.folder / "own.png", captured(light, 0))
    rival = render(captured(light[::-1, ::-1], 1), LOOK)
    write_image(bench.folder / "rival" / "a.png", cv2.resize(rival, None, None, 0.8, 0.8, cv2.INTER_LANCZOS4))
    result = isptune.run(job(bench), bench.folder / "run")
    for photo in skimage.data.astronaut(), skimage.data.coffee():
        ours, theirs = (rgb2lab(render(photo[::2, ::2] / np.float32(255), p)) for p in (result.params, LOOK))
        assert deltaE_ciede2000(ours, theirs).mean() < 1
    assert result.params["sharp"] == pytest.approx(LOOK["sharp"], abs=0.25) and result.metrics["ship"]
    report = (bench.folder / "run" / "report.html").read_text()
    assert all(f"{trait} of both cameras" in report for trait in ("Colours", "Tone", "Sharpness"))
    assert "The reference camera" in report


def test_a_reference_that_cannot_be_matched_is_named(bench):
    write_image(bench.folder / "own.png", captured(scene()[:480, 880:], 0))
    write_image(bench.folder / "rival" / "a.png", np.float32(skimage.data.coffee()[::4, ::4] / 255))
    with pytest.raises(IsptuneError, match=r"a\.png: no chart"):
        isptune.run(job(bench), bench.folder / "run")
    with pytest.raises(IsptuneError, match=r"reference: .*data\.charts"):
        isptune.run(job(bench, data={"samples": {}}), bench.folder / "run")
