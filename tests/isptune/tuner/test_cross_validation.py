"""Two strong parameters that cancel but for a faint pattern, which the targets may or may not all have."""

import numpy as np
import pytest

from isptune import Tuner
from isptune.objectives.bands import PARTS, SKETCH, sketch
from tests.isptune.tuner.toys import PHOTO

PATTERN = np.random.default_rng(0).choice([-0.02, 0.02], PHOTO.shape).astype(np.float32)
PARAMETERS = {name: {"range": [-1, 1], "default": 0} for name in ("up", "down")}


def render(params):
    return (1 + params["up"]) * PHOTO - params["down"] * (PHOTO - PATTERN)


def tuned(patterns, seed):
    rng = np.random.default_rng(seed)
    targets = [1.1 * PHOTO + share * PATTERN + rng.normal(0, 0.045, PHOTO.shape) for share in patterns]
    tuner = Tuner(
        PARAMETERS, [target.astype(np.float32).clip(0, 1) for target in targets], budget=32, seed=seed
    )
    while params := tuner.ask():
        tuner.tell(params, [render(params)] * len(targets))
    return tuner.best


@pytest.mark.parametrize("seed", range(2))
def test_a_gain_in_every_scene_is_taken_and_the_same_gain_from_one_scene_is_not(seed):
    everywhere, once = tuned([0.5] * 8, seed), tuned([4] + [0] * 7, seed)
    assert everywhere["down"] == pytest.approx(0.5, abs=0.1)
    assert abs(once["down"]) < 0.25
    for best in everywhere, once:
        assert best["up"] - best["down"] == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize("size", [SKETCH + 8, 100_000])
def test_each_part_of_a_sketch_keeps_its_length_and_nearly_its_distances(size):
    rng = np.random.default_rng(size)
    one = rng.normal(size=size) * np.linspace(0.1, 3, size)
    other = one + rng.normal(size=size)

    def lengths(band):
        return np.linalg.norm(band.reshape(PARTS, -1), axis=1)

    assert lengths(sketch(one)) == pytest.approx(lengths(one))
    assert lengths(sketch(one) - sketch(other)) == pytest.approx(lengths(one - other), rel=0.1)
