from dataclasses import replace
from pathlib import Path

import numpy as np

from isptune.capture import Capture, Sample, Window
from isptune.errors import TrialError
from isptune.renders.cache import Cache, view
from isptune.rig.rig import Rendered


def flat(level):
    return np.full((2, 2), level / np.float32(255), np.float32)


def test_any_part_of_what_was_added_comes_back_and_nothing_else(tmp_path):
    rng, truth = np.random.default_rng(0), {}
    cache = Cache(tmp_path / "own")
    for level in range(60):
        params, take = {"gain": int(rng.integers(3))}, str(rng.integers(2))
        views = [str(name) for name in rng.permutation(8)[: rng.integers(1, 5)]]
        missing = [views[n] for n in cache.lacks(params, views, take)]
        assert missing == [name for name in views if (params["gain"], take, name) not in truth]
        if missing:
            cache.add(params, missing, take, Rendered([flat(level + int(name)) for name in missing], 1))
            truth |= {(params["gain"], take, name): flat(level + int(name)) for name in missing}
        reader = Cache(tmp_path / "later stage", [tmp_path / "own"])
        found = reader.get({"gain": float(params["gain"])}, views, take).images
        np.testing.assert_equal(found, [truth[params["gain"], take, name] for name in views])


def test_a_failure_stands_for_its_views_until_it_is_void(tmp_path):
    cache = Cache(tmp_path / "own")
    cache.add({"gain": 9}, ["a", "b"], "", Rendered([], 1, TrialError("it crashed")))
    assert (
        not cache.lacks({"gain": 9}, ["b", "c"]) and cache.get({"gain": 9}, ["b", "c"]).cause == "it crashed"
    )
    cache.void(1)
    assert cache.lacks({"gain": 9}, ["b"]) == Cache(tmp_path / "own").lacks({"gain": 9}, ["b"]) == [0]


def test_a_view_follows_all_that_the_isp_gets_but_not_the_target():
    image = np.zeros((4, 4, 3), np.float32)
    sample = Sample(Capture(image), image[:2, :2], window=Window(0, 0, 2, 2))
    assert view(replace(sample, target=image[:2, :2] + 1, name="other")) == view(sample)
    others = [
        replace(sample, capture=Capture(image + 1)),
        replace(sample, capture=Capture(image, bits=8)),
        replace(sample, window=Window(2, 0, 2, 2)),
        replace(sample, target=image[:2, :2, 0]),
    ]
    assert len({view(sample), view(sample, {"iso": 100}), *map(view, others)}) == 6


def test_a_stored_cache_opens_and_its_views_keep_their_names():
    cache = Cache(Path(__file__).parents[2] / "fixtures" / "v3.journal")
    sample = Sample(Capture(flat(7)), None)
    np.testing.assert_equal(cache.get({"gain": 2}, [view(sample)], "1").images, [flat(14)])
