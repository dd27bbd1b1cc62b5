import shutil
from pathlib import Path

import numpy as np
import pytest
import skimage.data

from isptune import IsptuneError
from isptune.renders.journal import Journal, Record

FIXTURES = Path(__file__).parents[2] / "fixtures"
RAMP = np.arange(6, dtype=np.float32).reshape(2, 3)
IMAGES = [RAMP / np.float32(255), RAMP / np.float32(65535), RAMP * np.float32(np.pi)]


def written(path):
    journal = Journal(path)
    journal.append(Record({"gain": 1.5, "mode": "soft"}, 0.25), IMAGES)
    journal.append(Record({"gain": 2.0, "mode": "hard"}, 0.5, "it crashed"))
    journal.append(Record({"gain": 0.5, "mode": "soft"}, 0.75, samples=[2]), IMAGES[2:])
    return path


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_opens_whole_and_is_appended_to(tmp_path, version):
    path = Path(shutil.copy(FIXTURES / f"v{version}.journal", tmp_path))
    Journal(path).append(Record({"gain": 9}), IMAGES)
    journal = Journal(path)
    assert all(map(np.array_equal, journal.images(3), IMAGES))
    assert [(r.params["gain"], r.error, r.samples) for r in journal.records] == [
        (1.5, None, None),
        (2.0, "it crashed", None),
        (0.5, None, [2]),
        (9, None, None),
    ]
    assert all(map(np.array_equal, journal.images(0), IMAGES))
    assert [image[0] for image in journal.records[0].images] == ["|u1", "<u2", "<f4"]


def test_any_image_comes_back_to_the_bit_and_a_photo_takes_less_room(tmp_path):
    rng, journal = np.random.default_rng(0), Journal(tmp_path / "journal")
    shapes = [(1, 1), (7, 1, 3), (5, 9), (6, 4, 3)]
    images = [
        rng.integers(0, white + 1, shape) / np.float32(white) for white in (255, 65535) for shape in shapes
    ]
    images = [image.astype("f4") for image in [*images, *(rng.normal(0, 1e3, shape) for shape in shapes)]]
    images += [images[3][::-1, ::2], images[-1].swapaxes(0, 1)]
    originals = [image.copy() for image in images]
    journal.append(Record({}), images)
    for group in (images, journal.images(0)):
        assert all(map(np.array_equal, group, originals))
    photo = skimage.data.astronaut()
    Journal(tmp_path / "photo").append(Record({}), [photo / np.float32(255)])
    assert (tmp_path / "photo").stat().st_size < 0.55 * photo.size


def test_a_write_torn_at_any_byte_loses_only_that_record(tmp_path):
    whole = written(tmp_path / "whole").read_bytes()
    counts = []
    for length in range(len(whole) + 1):
        (tmp_path / "torn").write_bytes(whole[:length])
        counts.append(len(Journal(tmp_path / "torn").records))
    assert counts == sorted(counts)
    assert counts[-2:] == [2, 3]
    for torn, kept in ((whole[:5], 0), (whole[:-7], 2), (whole + bytes(100), 3), (whole + b"junk", 3)):
        (tmp_path / "torn").write_bytes(torn)
        Journal(tmp_path / "torn").append(Record({"gain": 9}), IMAGES)
        reopened = Journal(tmp_path / "torn")
        assert len(reopened.records) == kept + 1
        assert np.array_equal(reopened.images(kept)[2], IMAGES[2])


@pytest.mark.parametrize("place", [20, 60])
def test_damage_before_good_records_is_reported_and_not_cut_away(tmp_path, place):
    data = bytearray(written(tmp_path / "journal").read_bytes())
    data[place] ^= 0xFF
    (tmp_path / "journal").write_bytes(data)
    with pytest.raises(IsptuneError, match="record 1 is damaged"):
        Journal(tmp_path / "journal")


def test_a_newer_version_is_refused(tmp_path):
    (tmp_path / "journal").write_bytes(b"isptune-journal 4\n")
    with pytest.raises(IsptuneError, match="newer isptune"):
        Journal(tmp_path / "journal")
