"""Planted harm is named, the price of what was asked is told from it, and harmless changes pass."""

import cv2
import numpy as np
import pytest
from skimage import data

from isptune.capture import Capture, RawInfo, Sample
from isptune.color import linear_to_srgb, srgb_to_linear
from isptune.datasets.stand_in import stand_in
from isptune.objectives.side_effects import side_effects

PHOTOS = {
    name: cv2.resize(getattr(data, name)(), (320, 240), interpolation=cv2.INTER_AREA) * np.float32(0.9 / 255)
    for name in ("astronaut", "coffee", "chelsea", "rocket")
}
PHOTO = PHOTOS["astronaut"]
MIXING = np.linalg.inv([[1.7, -0.5, -0.2], [-0.3, 1.6, -0.3], [0, -0.6, 1.6]])
RADIUS2 = ((np.indices((240, 320)).T - (120, 160)) ** 2).sum(2).T[..., None] / 200**2


def noisy(image, sigma=0.01, seed=0):
    return image + np.random.default_rng(seed).normal(0, sigma, image.shape).astype(np.float32)


def blurred(image, sigma):
    return cv2.GaussianBlur(image, (0, 0), sigma)


def bled(image, sigma):
    ycc = cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)
    return cv2.cvtColor(np.dstack([ycc[..., 0], blurred(ycc, sigma)[..., 1:]]), cv2.COLOR_YCrCb2RGB)


def in_light(change, image=PHOTO):
    return linear_to_srgb(change(srgb_to_linear(image)).clip(0, 1)).astype(np.float32)


def effects(default, tuned, *asked, target=None, **known):
    found = side_effects(default, np.float32(tuned), Sample(Capture(default), target, **known), asked)
    return {each.kind: each for each in found}


def harm(*arguments, **known):
    return {kind for kind, each in effects(*arguments, **known).items() if each.cost_of is None}


@pytest.mark.parametrize(
    ("change", "asked", "kind"),
    [
        (lambda x: np.maximum(x, np.float32([22, 0, 17]) / 255), "color_accuracy", "cast"),
        (lambda x: x * np.float32([1.08, 1, 0.85]), "snr", "hue"),
        (lambda x: 0.5 + 0.7 * (x - 0.5), "shading", "tone"),
        (lambda x: x * (1 - 0.4 * RADIUS2), "mtf50", "tone"),
        (lambda x: noisy(x, 0.02, 1), "overshoot", "noise"),
        (lambda x: cv2.bilateralFilter(x, 9, 0.35, 3), "mtf50", "texture"),
        (lambda x: bled(x, 5), "mtf50", "bleed"),
        (lambda x: 3 * x - 2 * blurred(x, 2), "snr", "halos"),
        (lambda x: 1.3 * x, "snr", "clipping"),
        (lambda x: 0.85 * x, "snr", "exposure"),
        (lambda x: (x - 0.12) / 0.88, "color_accuracy", "crushing"),
        (lambda x: np.dstack([x.mean(2)] * 3), "grey_error", "hue"),
    ],
)
def test_harm_is_named(change, asked, kind):
    assert kind in harm(noisy(PHOTO), change(noisy(PHOTO)), asked)


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda x: np.minimum(x, 0.8), "tone"),
        (lambda x: x + np.float32([0.07, 0, 0.07]) * (1 - 5 * x).clip(0), "cast"),
    ],
    ids=["flat whites", "purple blacks"],
)
def test_sample_photos_show_harm_to_tones_that_a_chart_lacks(change, kind):
    grey = noisy(np.full((300, 400, 3), 0.5, np.float32))
    photos = noisy(stand_in(Capture(grey), {}, grey.shape[:2]).image)
    assert not harm(grey, change(grey), "mtf50") and kind in harm(photos, change(photos), "mtf50")


def test_a_fair_price_names_its_metric():
    smooth = effects(noisy(PHOTO), blurred(noisy(PHOTO), 3), "color_accuracy", "snr")
    assert {kind: each.cost_of for kind, each in smooth.items()} == {"texture": "snr", "bleed": "snr"}
    sharp = effects(noisy(PHOTO), 2 * noisy(PHOTO) - blurred(noisy(PHOTO), 1), "mtf50")
    assert sharp["noise"].cost_of == "mtf50" and all(each.cost_of for each in sharp.values())


@pytest.mark.parametrize("photo", PHOTOS.values(), ids=PHOTOS)
def test_what_was_asked_for_and_a_second_capture_are_no_side_effects(photo):
    for before, after, asked in [
        (noisy(photo, 0.03), noisy(photo, 0.03, seed=1), "mtf50"),
        (noisy(photo[:, 2:]), noisy(photo[:, :-2], seed=1), "mtf50"),
        (noisy(photo, 0.02), photo, "snr"),
        (photo, 1.05 * photo, "snr"),
        (in_light(lambda light: light @ MIXING.T, photo), photo, "color_accuracy"),
        (in_light(lambda light: light * (0.7, 1, 0.8), photo), photo, "grey_error"),
        (in_light(lambda light: light / (1 + RADIUS2 * (2.4, 2, 1.8)), photo), photo, "shading"),
    ]:
        assert not harm(before, after, asked), asked
        assert max([each.size for each in effects(before, after, asked).values()], default=0) < 1.5


def test_a_flat_field_may_only_get_more_even_in_colour():
    even, pink = (in_light(lambda _, k=k: 0.3 / (1 + RADIUS2 * k)) for k in ((0.1, 0.1, 0.1), (0, 0.4, 0)))
    assert harm(even, pink, "shading", labels={"field": []}) == {"unevenness"}
    assert not harm(pink, even, "shading", labels={"field": []})


@pytest.mark.parametrize("asked", ["mse", "map"])
def test_a_new_look_is_no_harm_with_a_target_or_without(asked):
    look = (0.5 - 0.5 * np.cos(np.pi * (1.4 * PHOTO).clip(0, 1))).astype(np.float32)
    dull = in_light(lambda light: 0.3 * light @ MIXING.T)
    assert not harm(dull, look, asked) and not effects(dull, look, asked, target=look)
    assert not effects(dull, look, asked, target=cv2.resize(look, (160, 120), interpolation=cv2.INTER_AREA))


@pytest.mark.parametrize("flip", [lambda x: x, lambda x: 1 - x], ids=["crushed", "clipped"])
def test_detail_that_the_default_had_lost_is_not_lost_by_the_result(flip):
    dim, target = 0.3 * PHOTO, flip(PHOTO)
    assert not effects(flip((dim - 0.12).clip(0)), flip(dim), "mse", target=target)
    assert "texture" in effects(flip((PHOTO - 0.12).clip(0)), flip(blurred(PHOTO, 2)), "mse", target=target)


def test_gross_noise_is_a_targets_price_only_while_the_picture_grows_more_like_it():
    grainy = noisy(PHOTO, 0.04).clip(0, 1)
    from_black = effects(0.1 * PHOTO, grainy, "mse", target=PHOTO)["noise"]
    from_dim = effects(0.7 * PHOTO, grainy, "mse", target=PHOTO)["noise"]
    assert np.square(grainy - PHOTO).mean() < np.square(0.3 * PHOTO).mean()
    assert from_black.size > 3 and (from_black.cost_of, from_dim.cost_of) == ("mse", None)


def test_gross_noise_is_judged_against_a_target_of_half_the_size_too():
    dim, grainy = (each.repeat(2, 0).repeat(2, 1) for each in (0.7 * PHOTO, noisy(PHOTO, 0.04).clip(0, 1)))
    assert "noise" in harm(dim, grainy, "mse", target=PHOTO)


def test_a_small_gross_fault_is_harm_though_the_rest_nears_its_target():
    lit = cv2.circle(0.7 * PHOTO, (60, 40), 12, (0.97,) * 3, -1)
    wrapped = effects(lit, 1.08 * lit % 1, "psnr", target=(1.08 * lit).clip(0, 1))["tone"]
    assert wrapped.cost_of is None and wrapped.place == "in the highlights at the upper left"
    turned = Sample(Capture(lit, RawInfo(orientation=6)), None)
    assert "upper right" in side_effects(lit, 1.08 * lit % 1, turned, ["snr"])[0].place


@pytest.mark.parametrize("flip", [lambda x: x, lambda x: 1 - x], ids=["shadows", "highlights"])
def test_tones_that_no_target_covers_must_keep_their_detail(flip):
    crushed, spared = (np.interp(PHOTO, [0, knee, 0.9], [0, at, 1]) for knee, at in ((0.15, 0), (0.2, 0.09)))
    known = {"target": flip(crushed.astype(np.float32)), "mask": PHOTO.min(2) > 0.2}
    assert harm(flip(PHOTO), flip(crushed), "mse", **known) == {"merging"}
    assert not harm(flip(PHOTO), flip(spared), "mse", **known)
    assert not harm(flip(PHOTO), flip(crushed), "mse", target=known["target"])


@pytest.mark.parametrize("shape", [(1, 1), (3, 700, 3), (9, 9), (1100, 5, 3)])
@pytest.mark.parametrize("level", [0, 0.4, 1])
def test_an_unchanged_picture_of_any_shape_has_none(shape, level):
    image = np.full(shape, level, np.float32)
    assert not effects(image, image, "shading", "color_accuracy") and not effects(
        image, image, "l1", target=image
    )
