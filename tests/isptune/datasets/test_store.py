"""The sample store, in which aligned pairs and MetaISP's data are kept."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from isptune import IsptuneError
from isptune.capture import Capture, RawInfo, Sample, Window
from isptune.datasets import store as stores
from isptune.datasets.store import Store, write_store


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
