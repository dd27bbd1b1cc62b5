"""Planted harm is named, and harmless changes are not."""

import re

import cv2
import numpy as np
import pytest
from skimage import data

from isptune.capture import Capture, Sample
from isptune.objectives import side_effects as module

PHOTOS = {
    name: getattr(data, name)() / np.float32(255) for name in ("astronaut", "coffee", "chelsea", "rocket")
}
ASTRONAUT = PHOTOS["astronaut"]


def side_effects(default, tuned):
    return [each.words for each in module.side_effects(default, tuned, Sample(Capture(default), None), [])]


def noisy(image, sigma, seed=0):
    return image + np.random.default_rng(seed).normal(0, sigma, image.shape).astype(np.float32)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda x: np.maximum(x, np.float32([22, 0, 17]) / 255), "the shadows turn (purple|magenta)"),
        (lambda x: x * np.float32([1.08, 1, 0.85]), "the greys turn (orange|yellow)"),
        (lambda x: noisy(x, 0.02), "noise rises"),
        (lambda x: cv2.bilateralFilter(x, 9, 0.25, 3), "fine texture loses"),
        (lambda x: 1.3 * x, "clipped pixels rise"),
        (lambda x: (x - 0.15) / 0.85, "crushed to black"),
    ],
)
def test_harm_is_named(change, named):
    assert re.search(named, "; ".join(side_effects(ASTRONAUT, change(ASTRONAUT))))


@pytest.mark.parametrize("name", PHOTOS)
def test_harmless_changes_pass(name):
    clean = PHOTOS[name] * np.float32(0.9)
    grey = clean.mean(2, keepdims=True)
    for before, after in [
        (noisy(clean, 0.01), noisy(clean, 0.01, seed=1)),
        (noisy(clean, 0.02), clean),
        (clean, 1.08 * clean),
        (clean, clean**0.9),
        (clean, grey + 1.1 * (clean - grey)),
    ]:
        assert side_effects(before, after) == []


def test_a_cast_that_is_taken_away_is_none():
    assert side_effects(ASTRONAUT * np.float32([1, 0.9, 0.7]), ASTRONAUT * np.float32(0.95)) == []
