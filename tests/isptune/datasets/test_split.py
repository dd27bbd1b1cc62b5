import numpy as np
import pytest

from isptune.datasets.base import Item
from isptune.datasets.split import split_items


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
