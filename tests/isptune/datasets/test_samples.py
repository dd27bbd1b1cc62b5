import numpy as np
import pytest

from isptune.config.base import parse
from isptune.datasets.samples import Samples, photos
from isptune.errors import IsptuneError


def test_every_photo_is_installed():
    for read in photos().values():
        photo = read()
        assert photo.dtype == np.float32
        assert photo.shape[2] == 3
        assert all(300 <= side <= 640 and side % 2 == 0 for side in photo.shape[:2])
        assert 0 <= photo.min() < photo.max() <= 1


def test_each_iso_is_an_item_of_the_same_scene():
    dataset = parse(Samples, {"kind": "srgb", "iso": [100, 6400], "photos": "cat"}, "job")
    items = dataset.items()
    assert dataset.simulated
    assert [(item.scene, item.columns) for item in items] == [("cat", {"iso": 100}), ("cat", {"iso": 6400})]
    low, high = (np.std((sample := item.load()).capture.image - sample.target) for item in items)
    assert high > 5 * low


def test_only_the_seed_changes_the_noise():
    first, again, other = (Samples(photos="cat", seed=s).items()[0].load().capture.image for s in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert (first != other).mean() > 0.9


def test_a_misspelt_photo_gets_a_suggestion():
    with pytest.raises(IsptuneError, match="did you mean 'coffee'"):
        parse(Samples, {"photos": ["cofee"]}, "job")
