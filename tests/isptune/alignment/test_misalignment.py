import cv2
import numpy as np
import pytest

from isptune.alignment.check import misalignment
from isptune.capture import Capture, Sample
from isptune.datasets.samples import photos
from isptune.io.images import read_image
from isptune.sensor import simulate_raw


@pytest.fixture(scope="module")
def scene():
    return photos()["astronaut"]()


def turned(image):
    matrix = cv2.getRotationMatrix2D((256, 256), 1, 1)
    return cv2.warpAffine(image, matrix, (512, 512), borderMode=cv2.BORDER_REFLECT)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: np.roll(x, 2, 1), r"(2, 0) pixels"),
        (lambda x: np.roll(x, -40, 0), r"(0, -40) pixels"),
        (lambda x: x[:, ::-1], "mirrored left to right"),
        (lambda x: x[::-1, ::-1], "180 degrees"),
        (np.rot90, "90 degrees"),
        (turned, "parts of the target"),
        (lambda x: photos()["camera"](), "another scene"),
        (lambda x: x[:400], "512x400"),
    ],
)
def test_a_misplaced_target_in_another_look_is_caught(scene, change, cause):
    for capture in simulate_raw(scene, 3200, np.random.default_rng(0)), Capture(scene.mean(2)):
        assert cause in misalignment(Sample(capture, change(scene) ** 0.6))


def test_two_pixels_show_in_a_large_frame(scene):
    large = np.tile(scene, (3, 4, 1))
    assert "(0, 2)" in misalignment(Sample(Capture(large[2:]), large[:-2]))


def test_real_noisy_pairs_pass(shared):
    paths = sorted((shared / "sidd").rglob("*NOISY*"))
    assert len(paths) == 120
    for path in paths:
        noisy, clean = read_image(path), read_image(path.with_name(path.name.replace("NOISY", "GT")))
        for side in 256, 100, 50:
            assert misalignment(Sample(Capture(noisy[:side, :side]), clean[:side, :side])) is None, path


def test_dark_blurred_flat_and_tiny_pairs_pass():
    rng = np.random.default_rng(0)
    for name, read in photos().items():
        photo = read()[:300, :300]
        inputs = [simulate_raw(photo, 102400, rng, light=0.03), Capture(cv2.GaussianBlur(photo, (0, 0), 6))]
        for capture in *inputs, Capture(np.zeros_like(photo)), Capture(1 - photo):
            assert misalignment(Sample(capture, photo)) is None, name
        assert misalignment(Sample(Capture(photo[:9, :9]), photo[9:18, :9])) is None


@pytest.mark.parametrize("grain", [0.1, 1, 3])
def test_two_fields_of_noise_pass(grain):
    rng = np.random.default_rng(1)
    for side in 48, 64, 96, 128, 300:
        first, second = (
            cv2.GaussianBlur(rng.random((side, side, 3), np.float32), (0, 0), grain) for _ in "ab"
        )
        assert misalignment(Sample(Capture(first), second)) is None


def test_what_lies_under_the_mask_is_ignored(scene):
    target, mask = np.roll(scene, 5, 1), np.zeros(scene.shape[:2], bool)
    target[:150], mask[:140] = scene[:150], True
    assert misalignment(Sample(Capture(scene), target))
    assert misalignment(Sample(Capture(scene), target, mask)) is None
