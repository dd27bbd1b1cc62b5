"""Sample photos come out as the chart's own camera would have taken them."""

import numpy as np
import pytest

from isptune.bayer import linear
from isptune.capture import Capture
from isptune.chart.studio import scene
from isptune.chart.survey import survey
from isptune.chart.view import View
from isptune.chart.windows import context
from isptune.color import linear_to_srgb, srgb_to_linear
from isptune.datasets.stand_in import stand_in
from isptune.sensor import PHONE, expose

CHECKER = scene()[:460, 880:].clip(0)


def photos(capture, size=(96, 200)):
    return stand_in(capture, survey(View(capture)).regions, size)


def picture(light):
    return Capture(linear_to_srgb(light).astype(np.float32))


def test_they_get_the_colour_response_that_the_patches_show():
    mixing = np.float32([[0.5, 0.1, 0], [0.1, 0.6, 0.1], [0, 0.2, 0.4]])
    plain, mixed = (srgb_to_linear(photos(picture(CHECKER @ m.T)).image) for m in (0.5 * np.eye(3), mixing))
    assert mixed.shape == (96, 200, 3) and np.abs(2 * plain @ mixing.T - mixed)[:72].mean() < 0.004
    # Below them, a grey ramp reaches the sensor's white in the strongest channel.
    assert mixed[-1].max(0) == pytest.approx(0.94 * mixing.sum(1) / 0.8, abs=0.02)


def test_a_mosaic_gets_its_sensors_noise():
    quiet, noisy = (photos(expose(0.8 * CHECKER, iso, np.random.default_rng(0))) for iso in (25, 1600))
    shot, read = PHONE.noise(1600)
    signal, noise = linear(quiet), linear(noisy) - linear(quiet)
    middle = (signal > 0.05) & (signal < 0.4)
    assert (noise / np.sqrt(shot * signal.clip(0) + read))[middle].std() == pytest.approx(0.9, abs=0.2)


def test_they_get_a_flat_fields_shading():
    radius2 = np.square((np.indices((240, 320)).T - (120, 160)) / 200).sum(2).T[..., None].repeat(3, 2)
    even, dark = (srgb_to_linear(photos(picture(0.3 / (1 + k * radius2)), (240, 320)).image) for k in (0, 1))
    assert dark.sum() / (even / (1 + radius2)).sum() == pytest.approx(1, abs=0.02)


def test_context_windows_find_what_is_rare():
    image = np.full((480, 480, 3), 0.5, np.float32)
    image[96:144, 48:96], image[384:432, 240:288] = 0, (0.9, 0.2, 0.2)
    assert {(96, 48), (384, 240)} <= {(top, left) for top, left, _, _ in context(Capture(image))}
