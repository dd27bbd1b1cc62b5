import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest

import isptune
from isptune.alignment import AlignmentError, align
from isptune.alignment.geometry import fit_within, grid, inside, length, project
from isptune.alignment.pairs import align_sample
from isptune.capture import Capture, Sample
from isptune.cli import main
from isptune.config.alignment import AlignOptions
from isptune.datasets.samples import photos
from isptune.errors import IsptuneError
from isptune.io.images import read_image, read_mask, write_image
from isptune.sensor import simulate_raw

BENCHMARK = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "alignment.py"))


def photo(name="astronaut", side=256):
    return fit_within(photos()[name](), side * side)


def test_real_pairs_in_another_look_halve_the_error_of_dis(shared):
    ours, theirs = [], []
    for pair in BENCHMARK["middlebury"](shared):
        image = BENCHMARK["bright"](pair.image)
        aligned = isptune.align(pair.reference, image)
        error = length(aligned.flow - pair.flow)
        ours.append(error[pair.visible].mean())
        theirs.append(length(BENCHMARK["dis"](pair.reference, image) - pair.flow)[pair.visible].mean())
        assert (error[aligned.mask & (pair.visible | pair.occluded)] > 1).mean() < 0.04
        assert aligned.mask[pair.visible].mean() > 0.85
        assert aligned.mask[pair.occluded].sum() <= 0.15 * pair.occluded.sum()
    assert np.mean(ours) < 0.5 * np.mean(theirs)


def test_a_real_homography_is_found_within_a_pixel(shared):
    folder = shared / "homography" / "graf"
    reference, image = (read_image(folder / f"img{index}.ppm") for index in (1, 2))
    truth = project(np.loadtxt(folder / "H1to2p"), grid(reference.shape))
    error = length(grid(reference.shape) + align(reference, image).flow - truth)
    assert error[inside(truth, image.shape)].mean() < 1


def test_small_real_pairs_gain_from_alignment(shared):
    for path in sorted((shared / "two-cameras" / "dped").rglob("phone_*")):
        phone, dslr = read_image(path), read_image(path.with_name(path.name.replace("phone", "dslr")))
        warped, mask, _ = align(phone, dslr)
        before, after = (np.corrcoef(phone[mask][:, 1], each[mask][:, 1])[0, 1] for each in (dslr, warped))
        assert after > before - 0.002
        assert mask.mean() > 0.5


@pytest.mark.parametrize("flow", ["variational", "none"])
@pytest.mark.parametrize(("zoom", "degrees"), [(1.0, 3), (1.9, -8), (0.6, 90)])
def test_a_planted_view_is_recovered_and_what_it_lacks_is_masked(flow, zoom, degrees):
    reference = photo(side=320)
    matrix = np.vstack([cv2.getRotationMatrix2D((160, 150), degrees, zoom), [0, 0, 1]])
    image = cv2.warpPerspective(reference, matrix, (301, 283), flags=cv2.INTER_CUBIC).clip(0, 1) ** 0.7
    aligned = align(reference, image, AlignOptions(flow=flow))
    truth = project(matrix, grid(reference.shape))
    assert length(grid(reference.shape) + aligned.flow - truth)[aligned.mask].mean() < 0.3 * max(zoom, 1)
    assert not aligned.mask[~inside(truth, image.shape, 2)].any()
    assert aligned.mask[inside(truth, image.shape)].mean() > 0.85
    assert np.abs(aligned.image - reference**0.7)[aligned.mask].mean() < 0.03


def test_an_overlap_above_the_search_size_keeps_its_precision():
    scene = photo(side=512)
    aligned = align(scene[:-5, 3:], scene[5:, :-3] ** 1.3, AlignOptions(megapixels=0.05))
    assert length(aligned.flow - (3, -5))[aligned.mask].mean() < 0.1


def test_a_foreground_is_followed_and_what_it_hides_is_masked():
    reference, front = photo("gravel").copy(), photo("cat")[60:150, 80:170]
    image = reference.copy()
    reference[80:170, 80:170], image[80:170, 92:182] = front, front
    _, mask, flow = align(reference, image**0.8)
    assert length(flow[85:165, 85:165] - (12, 0)).mean() < 0.3
    assert mask[82:168, 171:181].mean() < 0.1
    assert mask[:70].mean() > 0.95


def test_something_that_only_one_picture_shows_is_masked():
    reference = photo()
    image = reference.copy()
    image[100:160, 90:150] = photo("grass")[:60, :60]
    mask = align(reference, image).mask
    assert mask[103:157, 93:147].mean() < 0.1
    assert mask.mean() > 0.85


def test_a_picture_aligns_onto_itself_unchanged():
    scene = photo()
    aligned = align(scene, scene)
    assert aligned.mask.all()
    assert np.abs(aligned.image - scene).max() < 0.01


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.mean(2),
        lambda x: x**2.2 * 0.02,
        lambda x: x**2.2 * 50,
        lambda x: np.uint8(x * 255),
        np.float64,
    ],
    ids=["grey", "dark", "hdr", "uint8", "float64"],
)
def test_any_encoding_aligns_on_either_side(change):
    scene = photo(side=160)
    first, second = scene[:, 4:], scene[:, :-4]
    for pair in (change(first), second), (first, change(second)):
        aligned = align(*pair)
        assert aligned.image.shape == pair[1].shape and aligned.image.dtype == np.float32
        assert length(aligned.flow - (4, 0))[aligned.mask].mean() < 0.2


def test_unrelated_flat_and_mirrored_pictures_are_refused():
    scene, noise = photo(side=200), np.random.default_rng(0).random((2, 99, 99), np.float32)
    flat = np.full_like(scene, 0.4)
    for pair in (
        (scene, photo("coffee", 200)),
        (photo("grass", 200), photo("gravel", 200)),
        (flat, flat),
        noise,
    ):
        with pytest.raises(AlignmentError, match="same scene"):
            align(*pair)
    with pytest.raises(AlignmentError):
        align(scene, scene[:, ::-1])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (np.zeros((64, 64, 4), np.float32), "shape"),
        (np.zeros((8, 64), np.float32), "64x8"),
        (np.full((64, 64), np.nan), "NaN"),
        (np.zeros((64, 64), np.int32), "int32"),
    ],
)
def test_a_bad_array_is_named(bad, cause):
    with pytest.raises(IsptuneError, match=f"the image .*{cause}"):
        align(photo(side=64), bad)


def test_a_mosaic_gets_its_target_and_the_targets_mask_moves_with_it():
    scene = photo()
    capture = simulate_raw(scene[:240, 10:250], 800, np.random.default_rng(0), "GBRG")
    known = np.ones(scene.shape[:2], bool)
    known[100:120, 100:120] = False
    result = align_sample(Sample(capture, scene, known))
    assert np.abs(result.target - scene[:240, 10:250])[result.mask].mean() < 0.01
    assert not result.mask[100:120, 90:110].any() and result.mask.mean() > 0.9
    with pytest.raises(AlignmentError, match="needs both"):
        align_sample(Sample(Capture(scene), None))


def test_the_command_writes_the_result_and_names_the_files_of_a_refused_pair(tmp_path):
    scene = photo(side=200)
    files = [str(tmp_path / name) for name in ("réf.png", "image.tif", "other.png")]
    for path, picture in zip(files, (scene[6:], scene[:-6], photo("coins", 200)), strict=True):
        write_image(Path(path), picture)
    main(["align", *files[:2], "--out", str(tmp_path / "out")])
    mask = read_mask(tmp_path / "out" / "mask.png")
    assert np.abs(read_image(tmp_path / "out" / "aligned.png") - scene[6:])[mask].mean() < 0.003
    assert not mask[-5:].any()
    assert np.median(np.load(tmp_path / "out" / "flow.npy"), (0, 1)) == pytest.approx([0, 6], abs=0.05)
    assert read_image(tmp_path / "out" / "fit.jpg").shape == (194, 400, 3)
    with pytest.raises(SystemExit, match=r"réf\.png and .*other\.png: .*same scene"):
        main(["align", files[0], files[2], "--out", str(tmp_path / "none")])
    assert not (tmp_path / "none").exists()


def test_the_command_keeps_one_warped_image_and_never_replaces_an_input(tmp_path):
    scene, warped = photo(side=200), tmp_path / "aligned.exr"
    write_image(tmp_path / "aligned.png", scene)
    write_image(tmp_path / "bright.exr", 2 * scene)
    options = ["--out", str(tmp_path), "--flow", "none"]
    main(["align", *[str(tmp_path / "bright.exr")] * 2, *options])
    assert list(tmp_path.glob("aligned.*")) == [warped]
    with pytest.raises(SystemExit, match="would replace it"):
        main(["align", str(tmp_path / "bright.exr"), str(warped), *options])


def test_raft_runs_on_a_checkpoint_and_refuses_any_other_file(tmp_path):
    """Trained weights are not at hand. This checkpoint's flow head is zero, which leaves the homography."""
    import torch
    from torchvision.models.optical_flow import raft_large

    state = raft_large().state_dict()
    torch.save(
        {key: value * ("flow_head" not in key) for key, value in state.items()}, tmp_path / "still.pth"
    )
    (tmp_path / "text.pth").write_text("not weights")
    scene = photo(side=120)
    aligned = align(scene[:, 3:], scene[:, :-3], AlignOptions(flow="raft", weights=tmp_path / "still.pth"))
    assert length(aligned.flow - (3, 0)).mean() < 0.3
    with pytest.raises(IsptuneError, match=r"text\.pth: not a checkpoint"):
        align(scene, scene, AlignOptions(flow="raft", weights=tmp_path / "text.pth"))
