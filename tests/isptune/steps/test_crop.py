import shutil
from pathlib import Path

import numpy as np
import pytest

from isptune import IsptuneError, bayer
from isptune.capture import Capture, RawInfo, Sample, Window
from isptune.datasets import store as stores
from isptune.datasets.base import Item
from isptune.datasets.regions import Geometry, cover, cropped, tiles
from isptune.datasets.split import split_items
from isptune.datasets.store import Store, write_store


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


def test_store_version_1_opens_whole():
    assert_holds_the_examples(Store(Path(__file__).parents[2] / "fixtures" / "v1.zarr"))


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
