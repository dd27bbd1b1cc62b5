import cv2
import numpy as np
import pytest

from isptune.io.images import read_image


@pytest.mark.parametrize("whole_frames", [True, False])
def test_the_scored_crops_of_a_frame_stand_side_by_side(toy, whole_frames):
    rng = np.random.default_rng(0)
    for scene in range(4):
        image = rng.uniform(0.3, 0.6, (100, 150, 3)).astype(np.float32)
        np.save(toy.folder / f"in{scene}.npy", image)
        np.save(toy.folder / f"target{scene}.npy", 1.4 * image + 0.05)
    isp = {"python": "toy:render", "whole_frames": whole_frames, "margin": 4}
    toy.tune(isp, data={"manifest": "pairs.csv", "crop": 32, "test_crop": 32, "test_crops": 6}, budget=4)
    shown = [sample for sample in toy.read("evaluation.json")["samples"] if sample["pictures"]]
    assert [sample["scene"] for sample in shown] == ["s2", "s3"] and shown[0][
        "view"
    ] == "3 crops side by side"
    frame = read_image(toy.out / shown[1]["pictures"]["default"])
    assert frame.shape == (68, 68, 3)
    for top, left in (0, 0), (0, 36), (36, 0):
        gaps = cv2.matchTemplate(image, frame[top : top + 32, left : left + 32], cv2.TM_SQDIFF)
        assert gaps.min() < 0.01
