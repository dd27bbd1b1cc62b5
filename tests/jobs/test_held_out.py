"""The scores and the pictures of the held-out scenes."""

import json

import cv2
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

import isptune
from isptune.io.images import read_image

from .bench import gain, load, photos, psnr, save, span


def test_scores_are_the_isps_own_on_the_held_out_files(toy):
    metrics = toy.tune(budget=5, limits={"psnr": {"min": 99}})
    for name, params in (("default", {"gain": 1, "lift": 0}), ("tuned", toy.read("best.yaml"))):
        pairs = [[np.load(toy.folder / f"{kind}{n}.npy") for kind in ("in", "target")] for n in (2, 3)]
        psnr = [
            peak_signal_noise_ratio(t, np.clip(params["gain"] * x + params["lift"], 0, 1)) for x, t in pairs
        ]
        assert metrics[name]["psnr"] == pytest.approx(np.mean(psnr), abs=1e-3)
    assert metrics["trials"] == len(toy.trials()) == 5
    assert toy.read("evaluation.json")["status"] == "Fails a limit"
    assert (toy.out / "report.html").stat().st_size > 1000


def test_the_psnr_of_a_large_frame_is_that_of_the_whole(toy):
    rng = np.random.default_rng(0)
    for n in (0, 1):
        np.save(toy.folder / f"in{n}.npy", codes := rng.integers(0, 200, (272, 400, 3), np.uint8))
        np.save(toy.folder / f"target{n}.npy", codes + 5)
    error = np.kron(np.tile([1, 10], (4, 7)), np.ones((256, 256)))[..., None]
    frame = np.pad(100 + error * np.ones(3), [(8, 8), (8, 8), (0, 0)], constant_values=107).astype("u1")
    np.save(toy.folder / "in0.npy", frame)
    np.save(toy.folder / "target0.npy", np.full_like(frame, 100))
    (toy.folder / "pairs.csv").write_text(
        "input,target,split\nin0.npy,target0.npy,test\nin1.npy,target1.npy,train"
    )
    found = toy.tune({"python": "toy:render", "whole_frames": False}, budget=2)["default"]["psnr"]
    # The crops' own PSNRs average 7 dB more.
    assert found == pytest.approx(10 * np.log10(255**2 / 50.5), abs=0.3)
    assert len(toy.read("evaluation.json")["samples"]) == 1


def test_a_frame_that_is_scored_in_strips_has_the_psnr_of_its_unmasked_pixels(toy, monkeypatch):
    monkeypatch.setattr("isptune.evaluation.scoring.STRIP", 200)
    mask = np.arange(32 * 32).reshape(32, 32) >= 250  # It hides one strip, and part of the next.
    np.save(toy.folder / "mask.npy", np.float32(mask))
    (toy.folder / "pairs.csv").write_text(
        "input,target,mask,split\nin0.npy,target0.npy,mask.npy,test\nin1.npy,target1.npy,,train"
    )
    found = toy.tune({"python": "toy:render", "whole_frames": True}, budget=2)["default"]["psnr"]
    image, target = (np.load(toy.folder / f"{kind}0.npy")[mask] for kind in ("in", "target"))
    assert found == pytest.approx(peak_signal_noise_ratio(target, image), abs=1e-3)


def test_harm_to_a_small_part_of_a_large_frame_is_in_its_score(bench):
    """A 10-bit register wraps on a lamp that only the held-out frame has."""

    def wrapping(image, p):
        return (np.rint(gain(image, p) * 1023).astype(int) & 1023) / np.float32(1023)

    bench.pairs(lambda x: 1.08 * x, train=3)
    frame = cv2.circle(0.7 * photos(1300)[3], (1040, 170), 45, (0.97,) * 3, -1)
    save(bench.folder / "in3.png", frame)
    save(bench.folder / "target3.png", 1.08 * frame)
    best = bench.tune(wrapping, {"gain": span(0.8, 1.5, 1)})
    frame, target = (load(bench.folder / f"{kind}3.png") for kind in ("in", "target"))
    assert bench.psnr == pytest.approx(
        [psnr(wrapping(frame, p), target) for p in ({"gain": 1}, best)], abs=0.1
    )
    assert best["gain"] > 1.05 and bench.result.setting is None


def test_a_single_image_is_judged_on_regions_of_itself(bench):
    bench.pairs(side=400)
    (bench.folder / "pairs.csv").write_text("input,target\nin0.png,target0.png")
    assert bench.tune(gain)["gain"] == pytest.approx(1.2, abs=0.01)
    assert bench.result.metrics["held_out"] == "regions"


@pytest.mark.parametrize("whole_frames", [True, False])
def test_the_report_shows_the_isps_own_pixels_of_each_held_out_scene(toy, whole_frames):
    rng = np.random.default_rng(0)
    for scene in range(4):
        image = rng.uniform(0.3, 0.6, (100, 150, 3)).astype(np.float32)
        np.save(toy.folder / f"in{scene}.npy", image)
        np.save(toy.folder / f"target{scene}.npy", 1.4 * image + 0.05)
    isp = {"python": "toy:render", "whole_frames": whole_frames, "margin": 4}
    toy.tune(isp, data={"manifest": "pairs.csv", "crop": 32, "test_crop": 32, "test_crops": 6}, budget=4)
    shown = {
        row["scene"]: row["pictures"] for row in toy.read("evaluation.json")["samples"] if row["pictures"]
    }
    assert sorted(shown) == ["s2", "s3"]
    picture = read_image(toy.out / shown["s3"]["default"])
    for top, left in (0, 0), (0, 36), (36, 0):
        gaps = cv2.matchTemplate(image, picture[top : top + 32, left : left + 32], cv2.TM_SQDIFF)
        assert gaps.min() < 0.01


def test_only_the_pixels_in_a_small_mask_count(bench):
    bench.pairs(side=512)
    mask = np.zeros((512, 512, 1))
    mask[256:384, 128:256] = 1
    cv2.imwrite(str(bench.folder / "mask.png"), np.uint8(255 * mask))
    for n in (0, 1):
        save(bench.folder / f"target{n}.png", load(bench.folder / f"in{n}.png") * (0.8 + 0.4 * mask))
    rows = [
        "input,target,mask,split",
        "in0.png,target0.png,mask.png,train",
        "in1.png,target1.png,mask.png,test",
    ]
    (bench.folder / "pairs.csv").write_text("\n".join(rows))
    assert bench.tune(gain)["gain"] == pytest.approx(1.2, abs=0.01) and bench.psnr[1] > 45


def test_a_knot_that_no_chart_is_nearest_to_is_refused(tmp_path):
    job = {"data": {"charts": {"simulate": True}}, "isp": {"builtin": "raw"}, "budget": 2}
    job |= {"limits": {"snr": {"min": 9}}, "table": {"knots": [800, 100_000], "single": 1}}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    with pytest.raises(isptune.IsptuneError, match="iso nearest to 100000"):
        isptune.run(tmp_path / "job.yaml", tmp_path / "run")
