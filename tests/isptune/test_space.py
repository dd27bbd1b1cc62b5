from collections import Counter

import numpy as np
import pytest

from isptune import IsptuneError
from isptune.space import Space

MIXED = {
    "gain": {"range": [-1, 3]},
    "sigma": {"range": [0.001, 10], "log": True, "default": 0.1},
    "step": {"range": [0.1, 0.9], "step": 0.2, "default": 0.3},
    "radius": {"range": [1, 4], "type": "int"},
    "mode": {"choices": ["off", "soft", "hard"]},
    "strength": {"range": [0, 1], "default": 0.25, "when": {"mode": ["soft", "hard"]}},
    "bits": 10,
}


def test_decoding_undoes_encoding():
    space, rng = Space(MIXED), np.random.default_rng(0)
    for _ in range(300):
        params = space.sample(rng)
        assert space.decode(space.encode(params)) == params
        assert space.check(params, "sample") == params
        assert type(params["radius"]) is int
        assert params["step"] in (0.1, 0.3, 0.5, 0.7, 0.9)
        assert params["bits"] == 10
        assert params["mode"] != "off" or params["strength"] == 0.25


def test_sampling_is_uniform_over_levels_and_decades():
    space, rng = Space(MIXED), np.random.default_rng(1)
    samples = [space.sample(rng) for _ in range(2000)]
    assert all(430 < count < 570 for count in Counter(s["radius"] for s in samples).values())
    assert np.mean([s["sigma"] < 0.1 for s in samples]) == pytest.approx(0.5, abs=0.04)


def test_no_setting_breaks_a_constraint():
    row = {
        name: {"range": [-128, 512], "type": "int", "default": d}
        for name, d in zip("abc", (256, 0, 0), strict=True)
    }
    others = {
        "low": {"range": [0, 1]},
        "nr.high": {"range": [0, 1]},
        "x y": {"range": [0, 1]},
        "z": {"range": [0, 1]},
    }
    space = Space(row | others, ["a + b + c = 256", "0.1 <= low < nr.high", "'x y' + 2 * z == 1"])
    rng = np.random.default_rng(2)
    samples = [space.defaults, *(space.sample(rng) for _ in range(40))]
    for s in samples:
        assert s["a"] + s["b"] + s["c"] == 256
        assert 0.1 <= s["low"] < s["nr.high"]
        assert s["x y"] + 2 * s["z"] == pytest.approx(1, abs=1e-8)
    assert len({s["a"] for s in samples}) > 20


@pytest.mark.parametrize(
    ("parameters", "constraints", "message"),
    [
        ({"a": {"range": [1, 0]}}, [], r"parameters.a: range \[1, 0\] is reversed"),
        ({"a": {"rnage": [0, 1]}}, [], "did you mean 'range'"),
        ({"a": {"range": [0, 1], "log": True}}, [], "must be positive"),
        ({"a": {"range": [0, 4], "type": "int", "default": 1.5}}, [], "not on the steps"),
        ({"a": {"choices": ["x", "y"], "default": "z"}}, [], "not one of"),
        ({"a": {"range": [0, 1], "when": {"b": 1}}}, [], "unknown parameter 'b'"),
        ({"a": 1}, [], "nothing to tune"),
        ({"a": {"range": [0, 1]}}, ["a * a < 1"], "not linear"),
        ({"a": {"range": [0, 1]}}, ["a < bb"], "unknown parameter 'bb'"),
        ({"a": {"range": [0, 1], "default": 1}}, ["a < -0.5"], "'a < -0.5' is not met"),
        ({f"p{i}": {"range": [0, 1]} for i in range(1001)}, [], "limit of 1000"),
    ],
)
def test_bad_declarations_name_their_cause(parameters, constraints, message):
    with pytest.raises(IsptuneError, match=message):
        Space(parameters, constraints)
