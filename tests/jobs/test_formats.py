"""Outputs, inputs and targets in another format than the job states."""

import json
import re

import cv2
import numpy as np
import pytest

import isptune
from isptune.capture import shrunk
from isptune.chart.studio import scene
from isptune.cli import main
from isptune.color import linear_to_srgb

from .bench import gain, load, save


def limited(image):
    return (16 + 219 * image) / 255


def ten_bits(image):
    return np.rint(image.clip(0, 1) * 1023) / np.float32(65535)


SPOILT = {
    "bits": (ten_bits, 10),
    "range": (limited, "limited"),
    "order": (lambda image: image[..., ::-1], "bgr"),
    "orientation": (lambda image: image[::-1], 4),
}


@pytest.mark.parametrize("key", SPOILT)
def test_an_output_in_another_format_is_refused_with_the_key_that_mends_it(bench, key):
    spoil, value = SPOILT[key]
    bench.pairs(lambda x: 0.8 * x, lambda x: x)
    render = lambda x, p: spoil(gain(x, p).clip(0, 1))  # noqa: E731
    assert re.search(rf"isp\.output.*{re.escape(f'{{{key}: {value}}}')}", bench.refusal(render))
    assert len(bench.calls) <= 6
    assert bench.tune(render, output={key: value})["gain"] == pytest.approx(0.8, abs=0.01)
    assert bench.psnr[1] > 45


@pytest.mark.parametrize("stated", [{}, {"offset": [3, 1]}])
def test_a_shifted_output_is_read_at_its_offset(bench, stated):
    bench.pairs(lambda x: 0.8 * x, lambda x: x)
    best = bench.tune(lambda x, p: np.roll(gain(x, p), (1, 3), (0, 1)), output=stated)
    assert best["gain"] == pytest.approx(0.8, abs=0.01) and bench.psnr[1] > 45
    assert ("offset of [3, 1]" in bench.notes) != bool(stated)


@pytest.mark.parametrize("targets", [160, 100])
def test_an_output_at_a_smaller_size_is_taken(bench, targets):
    bench.pairs(lambda x: shrunk(0.8 * x, (targets, targets)), lambda x: x)
    best = bench.tune(lambda x, p: shrunk(gain(x, p), (100, 100)))
    assert best["gain"] == pytest.approx(0.8, abs=0.01) and "to 100x100" in bench.notes
    assert bench.psnr[1] > (45 if targets == 100 else 25)


def barrel(image, pixels):
    """The corners move by so many pixels."""
    y, x = np.indices(image.shape[:2], np.float32) - np.float32(image.shape[:2]).reshape(2, 1, 1) / 2
    moved = 1 - pixels * (x * x + y * y) / np.hypot(x[0, 0], y[0, 0]) ** 3
    return cv2.remap(image, x * moved - x[0, 0], y * moved - y[0, 0], cv2.INTER_LANCZOS4)


@pytest.mark.parametrize(
    ("change", "said"),
    [(lambda x: barrel(x, 9), "by a few pixels"), (lambda x: shrunk(x, (400, 580)), "to 580x400")],
)
def test_charts_are_measured_as_in_the_isps_own_picture(bench, capsys, change, said):
    own = linear_to_srgb(scene()[60:660, 15:885]) + np.random.default_rng(0).normal(0, 0.01, (600, 870, 3))
    save(bench.folder / "own.png", own)
    save(bench.folder / "output.png", change(load(bench.folder / "own.png")))
    limits = {"mtf50": {"min": 0.1}, "snr": {"min": 10}}
    job = bench.job(lambda x, p: change(gain(x, p)), budget=1, keys={"limits": limits, "previews": []})
    job.write_text(job.read_text().replace('"manifest": "pairs.csv"', '"charts": "own.png"'))
    scores = isptune.run(job, bench.out).metrics["default"]
    assert said in capsys.readouterr().out + (bench.out / "evaluation.json").read_text()
    main(["measure", str(bench.folder / "output.png"), "--json"])
    (measured,) = json.loads(capsys.readouterr().out)
    assert scores["mtf50"] == pytest.approx(measured["mtf50"], rel=0.02)
    assert scores["snr"] == pytest.approx(measured["snr"], abs=0.5)


@pytest.mark.parametrize("side", ["inputs", "targets"])
@pytest.mark.parametrize("key", ["bits", "range", "order"])
def test_so_are_inputs_and_targets(bench, side, key):
    spoil, value = SPOILT[key]
    bench.pairs(lambda x: 0.8 * x, lambda x: x)
    for path in bench.folder.glob("in?.png" if side == "inputs" else "target?.png"):
        cv2.imwrite(str(path), np.rint(spoil(cv2.imread(str(path), -1) / 65535) * 65535).astype("u2"))
    assert re.search(rf"data\.{side}.*{{{key}: {value}}}", bench.refusal(gain))
    assert bench.tune(gain, data={side: {key: value}})["gain"] == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("side", ["isp.output", "data.targets"])
def test_fourteen_bits_are_found_though_nothing_clips(bench, side):
    def quarter(image, here):
        return np.rint(image * 16383) / np.float32(65535) if here else image

    bench.pairs(lambda x: quarter(1.2 * x, side == "data.targets"), lambda x: 0.6 * x)
    assert f"{side}: {{bits: 14}}" in bench.refusal(lambda x, p: quarter(gain(x, p), side == "isp.output"))


def test_one_target_with_fewer_bits_is_named(bench):
    bench.pairs()
    cv2.imwrite(str(bench.folder / "target3.png"), cv2.imread(str(bench.folder / "target3.png"), -1) >> 4)
    assert re.search("in3.*12-bit", bench.refusal(gain))


def test_new_targets_are_checked_though_the_trials_stay(bench):
    bench.pairs()
    bench.tune(gain, budget=3)
    bench.pairs(lambda x: 1.2 * x[..., ::-1])
    assert "BGR" in bench.refusal(gain, budget=3)
    before = len(bench.calls)
    bench.tune(gain, budget=3, data={"targets": {"order": "bgr"}})
    assert len(bench.calls) - before <= 4  # Two to resume, and two for the formats.


def test_limited_range_is_found_in_scenes_with_no_black_and_no_white(bench):
    bench.pairs(given=lambda x: 0.2 + 0.3 * x)
    assert "isp.output: {range: limited}" in bench.refusal(lambda x, p: limited(gain(x, p).clip(0, 1)))
    assert bench.tune(lambda x, p: gain(x, p) + 0.05, budget=2)


def test_mirrored_targets_are_refused_with_the_key_that_turns_them_back(bench):
    bench.pairs(lambda x: 1.2 * x[::-1])
    assert "data.targets: {orientation: 4}" in bench.refusal(gain)
    assert bench.tune(gain, data={"targets": {"orientation": 4}})["gain"] == pytest.approx(1.2, abs=0.01)
