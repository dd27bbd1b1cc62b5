from dataclasses import replace

import numpy as np

from isptune import bayer
from isptune.capture import Capture, Placed, RawInfo, Sample, Window, cropped
from isptune.regions.sampling import cover, herd
from isptune.regions.sheets import apart, in_place, sheets
from isptune.regions.tiles import Geometry, tiles


def test_crops_keep_the_bayer_phase_and_their_targets():
    rng = np.random.default_rng(0)
    for _ in range(60):
        height, width, size, margin, border = (
            int(rng.integers(*r)) for r in [(20, 150)] * 2 + [(8, 60), (3, 9), (0, 4)]
        )
        mosaic = bayer.mosaic(np.broadcast_to(np.float32([0.1, 0.2, 0.3]), (height, width, 3)), "GBRG")
        target = rng.random((height, width), np.float32)
        frame = Sample(Capture(mosaic + target / 100, RawInfo("GBRG")), target)
        covered = np.zeros((height, width))
        for window in tiles(frame, Geometry(size, margin, border)):
            crop = cropped(frame.region(window), margin)
            np.testing.assert_allclose(crop.capture.image[:2, :2], mosaic[:2, :2], atol=0.011)
            np.testing.assert_allclose(
                (crop.cut(crop.capture.image) - crop.target / 100) * 10 % 1 % 0.9999, 0, atol=1e-3
            )
            (covered[window.slices] if window else covered)[:] += 1
        assert covered.max() == 1
        assert not covered[:border].any()


def test_chosen_crops_reach_every_kind_of_content():
    rng = np.random.default_rng(0)
    kinds = np.repeat(np.arange(4), [170, 10, 10, 10])
    features = np.eye(4)[kinds] + rng.normal(0, 0.01, (200, 4))
    assert sorted(kinds[cover(features, ["scene"] * 200, 4)]) == [0, 1, 2, 3]


def test_herded_crops_have_the_mean_of_all_and_the_rarest_colour():
    rng, misses = np.random.default_rng(0), []
    for _ in range(5):
        features = rng.gamma(3, size=(600, 8))
        features[17, 2] = 20
        chosen = herd(features, 64)
        assert len(set(chosen)) == 64 and 17 in chosen
        misses.append((features[chosen].mean(0) - features.mean(0)) / features.std(0))
    assert np.median(np.abs(misses)) < 0.5 * 0.67 / np.sqrt(64)  # Half of what a random draw misses by.


def test_crops_in_place_have_their_own_frame_around_them():
    rng = np.random.default_rng(0)
    frames, crops = rng.random((4, 120, 160), np.float32), []
    for number in sorted(rng.integers(0, 4, 24)):
        window = Window(*2 * rng.integers(0, [54, 74]), 12, 12)
        place = {"item": (str(number), None), "origin": window, "frame": (120, 160)}
        crops.append(cropped(Placed(Capture(frames[number]), None, window=window, **place), 16))
    placed = [crop for group in apart(crops, 4) for crop in in_place(group)]
    assert len(placed) >= 17 and len({crop.capture for crop in placed}) <= 2
    for crop in placed:
        own = replace(crop, capture=Capture(frames[int(crop.item[0])]), window=crop.origin)
        assert np.array_equal(cropped(crop, 4).capture.image, cropped(own, 4).capture.image)


def test_a_sheet_gives_each_crop_its_margin_and_its_bayer_phase():
    rng = np.random.default_rng(0)
    for _ in range(20):
        margin, crops, wanted = 2 * int(rng.integers(1, 5)), [], []
        for shape in rng.integers(9, 50, (5, 2)):
            image = rng.random(shape, np.float32)
            corner = rng.integers(0, 3, 2) * 2
            window = Window(*corner, *rng.integers(1, shape - corner)) if rng.random() < 0.7 else None
            crops.append(cropped(Placed(Capture(image, RawInfo()), None, window=window), margin))
            top, left, height, width = window or (0, 0, *shape)
            mirrored = np.pad(image, margin, "reflect")
            wanted.append(mirrored[top : top + height + 2 * margin, left : left + width + 2 * margin])
        packed = list(sheets(crops, margin, 0, lambda _: None))
        assert len({crop.capture for crop in packed}) == 1
        for crop, context in zip(packed, wanted, strict=True):
            top, left = crop.window.top - margin, crop.window.left - margin
            assert top % 2 == left % 2 == 0
            assert np.array_equal(crop.capture.image[Window(top, left, *context.shape).slices], context)


def test_a_few_tiles_of_a_large_frame_are_all_within_a_small_mask():
    mask = np.zeros((1024, 1024), bool)
    mask[512:640, 256:384] = True
    image = np.zeros((1024, 1024, 3), np.float32)
    found = tiles(Sample(Capture(image), image, mask), Geometry(32, 0, 0), 10)
    assert len(found) == 10 and all(mask[window.slices].all() for window in found)
