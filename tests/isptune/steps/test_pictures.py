import numpy as np
import pytest

from isptune.io.images import read_image


@pytest.mark.parametrize("whole_frames", [True, False])
def test_scored_regions_stand_in_their_places_in_the_frame(toy, whole_frames):
    rng = np.random.default_rng(0)
    for scene in range(4):
        image = rng.uniform(0.3, 0.6, (100, 150, 3)).astype(np.float32)
        np.save(toy.folder / f"in{scene}.npy", image)
        np.save(toy.folder / f"target{scene}.npy", 1.4 * image + 0.05)
    isp = {"python": "toy:render", "whole_frames": whole_frames, "margin": 4}
    toy.tune(isp, data={"manifest": "pairs.csv", "crop": 32, "test_crop": 32, "test_crops": 6}, budget=4)
    shown = [sample for sample in toy.read("evaluation.json")["samples"] if sample["pictures"]]
    assert [sample["scene"] for sample in shown] == ["s2", "s3"] and "not scored" in shown[0]["view"]
    frame = read_image(toy.out / shown[1]["pictures"]["default"])
    assert frame.shape == image.shape
    exact = (np.abs(frame - image) < 0.003).all(axis=2)
    assert exact.sum() == 3 * 32 * 32 and frame[~exact].max() < 0.3
