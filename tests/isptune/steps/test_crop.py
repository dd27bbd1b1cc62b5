import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from isptune import IsptuneError, bayer
from isptune.capture import Capture, RawInfo, Sample, Window
from isptune.datasets import store as stores
from isptune.datasets.base import Item
from isptune.datasets.regions import Geometry, Placed, cover, cropped, herd, tiles
from isptune.datasets.sheets import apart, in_place, sheets
from isptune.datasets.split import split_items
from isptune.datasets.store import Store, write_store
from isptune.job.tuning import read_job
from isptune.steps.crop import crop as crop_step
from isptune.steps.heldout import HeldOut
from isptune.steps.refine import refine
from isptune.steps.run import Run


def items(scenes, splits=None):
    splits = splits or [None] * len(scenes)
    return [Item(str(n), scene, None, split=splits[n]) for n, scene in enumerate(scenes)]


def test_no_scene_is_on_both_sides_whatever_the_order():
    rng = np.random.default_rng(0)
    for count in range(2, 30):
        every = items([f"s{n % count}" for n in range(60)])
        split = split_items(every, 0.3)
        train, test = ({item.scene for item in side} for side in (split.train, split.test))
        assert train and test and not train & test
        assert len(split.train) + len(split.test) == 60
        assert {item.scene for item in split_items(list(rng.permutation(every)), 0.3).test} == test


@pytest.mark.parametrize(
    ("scenes", "splits", "held_out", "tested"),
    [
        ("abc", ["train", "test", None], "scenes", 1),
        ("abc", ["train", None, None], "scenes", 2),
        ("ab", ["train", "train"], "none", 2),
        ("aa", None, "images", 1),
        ("a", None, "regions", 1),
    ],
)
def test_the_split_says_what_it_holds_out(scenes, splits, held_out, tested):
    split = split_items(items(scenes, splits), 0.3)
    assert (split.held_out, len(split.test)) == (held_out, tested)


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


def patchy(folder, count, shape):
    """Pairs of 8-bit frames in patches of flat colour and of noise, from a generator that never changes."""
    rng = np.random.RandomState(0)
    for n in range(count):
        colours, noise = (np.kron(rng.rand(8, 8, 3), np.ones((*np.floor_divide(shape, 8), 1))) for _ in "ab")
        codes = (200 * colours + 50 * noise * rng.rand(*shape, 1)).astype("u1")
        np.save(folder / f"in{n}.npy", codes)
        np.save(folder / f"target{n}.npy", codes + 5)
    rows = [f"in{n}.npy,target{n}.npy,{'train' if n else 'test'}" for n in range(count)]
    (folder / "pairs.csv").write_text("\n".join(["input,target,split", *rows]))


def test_a_run_with_findings_of_version_1_keeps_its_regions(toy):
    """The digests are those that the code of that version gave."""
    patchy(toy.folder, 3, (288, 1200))
    (toy.out / "journal").mkdir(parents=True)
    shutil.copy(Path(__file__).parents[2] / "fixtures" / "findings-v1.json", toy.out / "journal")
    run = Run(read_job(toy.job()), toy.out, "")
    crop_step(run)
    stores = [*map(run.tuning_store, ["", "small", "small-wide", "large", "frames"]), run.store("test")]
    assert [store.inputs[:8] for store in stores] == [
        "992fc4ad",
        "7d66eef2",
        "09c1fd3e",
        "2c471301",
        "7ecc103a",
        "f9509f53",
    ]


def test_a_few_crops_of_a_large_held_out_frame_give_the_psnr_of_the_whole(toy):
    patchy(toy.folder, 2, (272, 400))
    error = np.kron(np.tile([1, 10], (4, 7)), np.ones((256, 256)))[..., None]
    frame = np.pad(100 + error * np.ones(3), [(8, 8), (8, 8), (0, 0)], constant_values=107).astype("u1")
    np.save(toy.folder / "in0.npy", frame)
    np.save(toy.folder / "target0.npy", np.full_like(frame, 100))
    psnr = toy.tune({"python": "toy:render", "whole_frames": False}, budget=2)["default"]["psnr"]
    assert psnr == pytest.approx(
        10 * np.log10(255**2 / 50.5), abs=0.3
    )  # The crops' own PSNRs average 7 dB more.
    (row,) = toy.read("evaluation.json")["samples"]
    assert row["view"] == "24 crops side by side"


def test_small_crops_of_a_single_image_avoid_its_held_out_regions(toy):
    patchy(toy.folder, 1, (400, 560))
    (toy.folder / "pairs.csv").write_text("input,target\nin0.npy,target0.npy")
    run = Run(read_job(toy.job()), toy.out, "")
    crop_step(run)
    used = np.zeros((400, 560))
    for entry in run.tuning_store("small").entries + run.store("test").entries:
        used[Window(*entry["origin"]).slices] += 1
    assert used.max() == 1 and len(run.tuning_store("small")) == 64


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


def example_samples():
    ramp = np.arange(48, dtype=np.float32).reshape(6, 8) / 64
    capture = Capture(ramp, RawInfo("BGGR", 64, 1023, (2.0, 1.0, 1.5), iso=800.0))
    target = np.dstack([ramp[:4, :4]] * 3)
    return [
        Sample(capture, target, ramp[:4, :4] > 0.2, Window(0, 0, 4, 4), "a", "s", {"iso": 800}),
        Sample(capture, target, None, Window(2, 4, 4, 4), "a", "s"),
        Sample(Capture(np.zeros((5, 3, 3), np.float32)), None, name="b", labels={"objects": [[1, 2]]}),
    ]


def assert_holds_the_examples(store):
    found = list(store)
    assert found[0].capture is found[1].capture
    for got, wanted in zip(found, example_samples(), strict=True):
        np.testing.assert_equal(vars(got.capture), vars(wanted.capture))
        np.testing.assert_equal(vars(got) | {"capture": 0}, vars(wanted) | {"capture": 0})


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_of_a_store_opens_whole(version):
    assert_holds_the_examples(Store(Path(__file__).parents[2] / "fixtures" / f"v{version}.zarr"))


@pytest.mark.parametrize("name", ["c/0", "zarr.json"])
def test_a_store_with_any_byte_changed_is_refused_or_reads_the_same(tmp_path, name):
    write_store(tmp_path / "store", example_samples())
    data, refused = (tmp_path / "store" / name).read_bytes(), 0
    for place in range(0, len(data), len(data) // 25):
        (tmp_path / "store" / name).write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
        try:
            assert_holds_the_examples(Store(tmp_path / "store"))
        except IsptuneError:
            refused += 1
    assert refused > 15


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


def test_held_out_frames_are_referred_to_and_checked_unless_a_worker_may_lack_them(toy, monkeypatch):
    def held_out():
        run = Run(read_job(toy.job()), toy.out, "")
        crop_step(run)
        return run.store("test"), any((toy.out / "crops" / "test.zarr").glob("c/*"))

    referring, holds_pixels = held_out()
    assert not holds_pixels
    assert np.array_equal(referring[0].target, np.load(toy.folder / "target2.npy"))
    np.save(toy.folder / "target3.npy", 0.99 * np.load(toy.folder / "target3.npy"))
    with pytest.raises(IsptuneError, match="in3: its files have changed"):
        referring[1]
    monkeypatch.setenv("ISPTUNE_COPY_FRAMES", "1")
    assert held_out()[1]


def test_a_store_spans_shards_and_is_never_read_half_written(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "CHUNK", 8)
    monkeypatch.setattr(stores, "SHARD", 32)
    write_store(tmp_path / "store", example_samples())
    assert_holds_the_examples(Store(tmp_path / "store"))

    def interrupted():
        yield example_samples()[2]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_store(tmp_path / "store", interrupted())
    assert_holds_the_examples(Store(tmp_path / "store"))
    shutil.move(tmp_path / "store" / "c" / "2", tmp_path / "lost")
    with pytest.raises(IsptuneError, match="incomplete"):
        Store(tmp_path / "store")


@pytest.mark.parametrize("case", ["knot", "objective", "limit"])
def test_chart_shots_that_lack_what_the_job_needs(tmp_path, case):
    job = {"data": {"charts": {"simulate": True}}, "isp": {"builtin": "raw"}, "budget": 2}
    job |= (
        {"objective": "mtf50"}
        if case == "objective"
        else {"limits": {"mtf50": {"min": 0.2}, "snr": {"min": 9}}}
    )
    job |= {"table": {"knots": [800, 100_000], "single": 1}} if case == "knot" else {}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    with Run(read_job(tmp_path / "job.yaml"), tmp_path / "run", "") as run:
        if case == "knot":
            with pytest.raises(IsptuneError, match="no tuning image has its iso nearest to 100000"):
                crop_step(run)
            return
        crop_step(run)
        edgeless = [sample for sample in run.store("test") if "edges" not in sample.labels]
        write_store(run.folder / "crops" / "test.zarr", edgeless)
        if case == "objective":
            with pytest.raises(IsptuneError, match="cannot be scored on the held-out captures"):
                refine(run)
        else:
            held, settings = HeldOut(run), {"default": lambda _: run.space.defaults}
            held.render(settings)
            assert {"snr", "mtf50"} & held.score(settings)["default"].overall.keys() == {"snr"}


def test_a_few_tiles_of_a_large_frame_are_all_within_a_small_mask():
    mask = np.zeros((1024, 1024), bool)
    mask[512:640, 256:384] = True
    image = np.zeros((1024, 1024, 3), np.float32)
    found = tiles(Sample(Capture(image), image, mask), Geometry(32, 0, 0), 10)
    assert len(found) == 10 and all(mask[window.slices].all() for window in found)
