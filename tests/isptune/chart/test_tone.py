"""A tone curve or an exposure changes no metric of detail, noise, colour or shading."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage.color import rgb2lab

from isptune.capture import Capture, Sample
from isptune.chart.field import find_field, with_steps
from isptune.chart.studio import scene
from isptune.chart.survey import survey
from isptune.chart.view import View
from isptune.chart.windows import chart_windows, share
from isptune.color import linear_to_srgb, srgb_to_linear
from isptune.objectives.chart_scores import chart_scores
from isptune.objectives.objective import metric

CURVES = {
    "flat": lambda code: 0.5 + 0.4 * (code - 0.5),
    "s": lambda code: code - 0.06 * np.sin(2 * np.pi * code),
    "gamma": lambda code: code**0.6,
}
AREAS = {"checker": np.s_[:, 600:], "page": np.s_[:, :880]}


def labelled(image):
    capture = Capture(np.float32(image))
    return Sample(capture, None, labels={"shot": "a"} | survey(View(capture)).regions)


def score(name, frame, image):
    return metric(name, [frame]).score([np.float32(image)])


@pytest.fixture(scope="module", params=AREAS)
def chart(request):
    light = 0.8 * scene()[AREAS[request.param]]
    light = light + 0.7 * (light - cv2.GaussianBlur(light, (0, 0), 1))
    return labelled(linear_to_srgb(light + np.random.default_rng(0).normal(0, 0.003, light.shape)).clip(0, 1))


@pytest.mark.parametrize("curve", CURVES)
def test_a_tone_curve_is_undone(chart, curve):
    image = chart.capture.image
    for name, within in (("snr", 0.4), ("visual_noise", 0.1), ("mtf50", 0.006), ("overshoot", 1.5)):
        assert score(name, chart, CURVES[curve](image)) == pytest.approx(
            score(name, chart, image), abs=within
        )


def test_a_frame_its_half_in_windows_and_its_file_agree(chart):
    shown = np.float32(CURVES["s"](chart.capture.image))
    measured = chart_scores(Capture(shown), survey(View(Capture(shown))).regions)
    regions = {kind: each for kind, each in chart.labels.items() if kind != "shot"}
    half = replace(chart, labels={"shot": "a"} | share(regions, "train", shown.shape[1::-1]))
    windows = list(chart_windows(half))
    for name in ("snr", "mtf50"):
        assert score(name, chart, shown) == pytest.approx(measured[name], rel=0.01)
        on_windows = metric(name, windows).score([window.cut(shown) for window in windows])
        assert on_windows == pytest.approx(measured[name], rel=0.02)


def test_each_half_of_a_lone_edge_is_blind_to_the_other(chart):
    image, edge = chart.capture.image, chart.labels["edges"][:1]
    halves = [
        replace(chart, labels=chart.labels | share({"edges": edge}, side, image.shape[1::-1]))
        for side in ("train", "test")
    ]
    start, end = np.add(edge[0]["line"], edge[0]["outline"][0])
    along = (np.dstack(np.indices(image.shape[:2])[::-1]) - (start + end) / 2) @ (end - start)
    spoiled = np.where((along > 0)[..., None], cv2.GaussianBlur(image, (0, 0), 1.5), image)
    tuning, held_out = (score("mtf50", half, spoiled) / score("mtf50", half, image) for half in halves)
    assert tuning == pytest.approx(1, abs=0.05) and held_out < 0.6


def test_greys_that_are_all_shown_alike_have_no_snr(chart):
    flattened = np.interp(chart.capture.image, [0, 0.2, 0.7, 1], [0, 0.45, 0.45, 1])
    assert score("snr", chart, flattened) == 0 and score("visual_noise", chart, flattened) == 100


def test_colour_and_grey_errors_allow_for_exposure():
    light = scene()[:, 880:] * (1.05, 1, 0.9)
    frame = labelled(linear_to_srgb(0.9 * light))
    for name in ("color_accuracy", "grey_error"):
        bright, dark = (score(name, frame, linear_to_srgb(gain * light)) for gain in (0.9, 0.3))
        assert dark == pytest.approx(bright, rel=0.01) and dark > 2


Y, X = np.meshgrid(np.linspace(-1, 1, 240), np.linspace(-1, 1, 320), indexing="ij")
RADIUS2 = ((16 * X**2 + 9 * Y**2) / 25)[..., None]


def blocks(light):
    return cv2.resize(light, (11, 11), interpolation=cv2.INTER_AREA)


def test_dark_sides_count_though_the_corners_are_corrected():
    light = 0.3 * (1 - RADIUS2 * (1 - RADIUS2)).repeat(3, 2)
    frame = labelled(linear_to_srgb(light))
    right = 100 * (1 - blocks(light).min() / blocks(light).max())
    assert score("shading", frame, frame.capture.image) == pytest.approx(right, abs=0.3)


def test_pink_corners_count_in_colour_and_as_a_grey_error():
    light = 0.18 / (1 + RADIUS2 * (-0.1, 0.03, 0))
    frame = labelled(linear_to_srgb(light))
    tints = rgb2lab(linear_to_srgb(blocks(light)))[..., 1:].reshape(-1, 2)
    for name, centre in (("color_shading", tints.mean(0)), ("grey_error", 0)):
        right = np.hypot(*(tints - centre).T).max()
        assert score(name, frame, frame.capture.image) == pytest.approx(right, rel=0.03)


@pytest.mark.parametrize("curve", CURVES)
def test_a_flatter_tone_curve_removes_no_shading(curve):
    capture = Capture(np.float32(linear_to_srgb(0.3 * (1 - 0.45 * RADIUS2).repeat(3, 2))))
    stepped, field = with_steps(capture, find_field(View(capture))[0])
    frame = Sample(stepped, None, labels={"field": [field]})
    plain = score("shading", frame, capture.image)  # As from an ISP that never gets the steps.
    assert plain == pytest.approx(37, abs=1)
    assert score("shading", frame, CURVES[curve](stepped.image)) == pytest.approx(plain, abs=2)


def test_a_clipped_field_is_not_even():
    frame = labelled(linear_to_srgb(0.3 * (1 - 0.45 * RADIUS2).repeat(3, 2)))
    assert score("shading", frame, linear_to_srgb(6 * srgb_to_linear(frame.capture.image)).clip(0, 1)) > 90
