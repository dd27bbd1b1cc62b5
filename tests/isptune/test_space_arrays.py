import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from isptune import IsptuneError
from isptune.space import Space
from isptune.space.arrays import grid_columns

X = np.linspace(0, 1, 1024)
GAMMA = np.rint(1023 * X**0.45).astype(int).tolist()
CCM = [2.1643743343419066, -0.97, -0.19, -0.37, 2.09, -0.72, -0.11, -0.48, 1.6]
RADIUS = np.add.outer(np.linspace(-1, 1, 12) ** 2, np.linspace(-1, 1, 16) ** 2) / 2
ARRAYS = {
    "lut": {"range": [0, 1023], "type": "int", "shape": "rising", "default": GAMMA},
    "curve": {"range": [0, 1], "shape": "rising", "pairs": True, "default": [0, 0, 9, 0.3, 50, 0.5, 99, 1]},
    "tone": {"range": [0, 1], "shape": "rising", "default": (X[::16] ** 2).tolist()},
    "ladder": {"range": [0, 64], "step": 4, "shape": "rising", "default": [8] * 9},
    "ccm": {"range": [-2, 3], "shape": "matrix", "default": CCM},
    "fixed": {"range": [-99, 300], "type": "int", "shape": "matrix", "default": (np.eye(3) * 256).tolist()},
    "lsc": {"range": [1, 4], "shape": "smooth", "default": (1 + RADIUS).ravel().tolist()},
    "taps": {"range": [0, 9], "type": "int", "default": [[1, 2], [3, 4]], "when": {"on": True}},
    "on": {"choices": [False, True], "default": True},
    "kept": {"default": [1, 2]},
}


def test_every_point_gives_arrays_of_the_right_shape_that_encode_again():
    space, rng = Space(ARRAYS), np.random.default_rng(0)
    assert [space.owners.count(name) for name in ("lut", "curve", "ccm", "lsc", "taps")] == [6, 4, 6, 9, 4]
    for reach in np.geomspace(0.01, 1, 60):
        params = space.decode(space.origin + rng.uniform(-reach, reach, len(space.free)))
        stored = json.loads(json.dumps(params))
        assert space.decode(space.encode(stored)) == params == space.check(stored, "sample")
        assert all(np.diff(params[name]).min() >= 0 for name in ("lut", "tone", "ladder"))
        assert {type(entry) for entry in params["lut"] + params["fixed"][0]} == {int}
        assert params["curve"][::2] == [0, 9, 50, 99]
        assert np.sum(params["fixed"], axis=1).tolist() == [256] * 3
        assert np.reshape(params["ccm"], (3, 3)).sum(1) == pytest.approx(np.reshape(CCM, (3, 3)).sum(1))
        assert params["on"] or params["taps"] == [[1, 2], [3, 4]]


def test_an_untouched_array_is_the_users_own():
    space = Space(ARRAYS)
    own = {name: spec["default"] for name, spec in ARRAYS.items()}
    assert space.decode(space.origin) == space.defaults == own
    moved = space.decode(space.origin + 0.01 * (np.array(list(space.free)) == "ccm[7]"))
    assert moved | {"ccm": CCM} == own
    assert moved["ccm"][:7] == CCM[:7]


@pytest.mark.parametrize("wanted", [X**0.45, X**1.8, X + 0.1 * np.sin(2 * np.pi * X), 0.05 + 0.8 * X])
def test_six_knots_follow_the_usual_tone_curves_to_40_db(wanted):
    space = Space({"lut": {"range": [0, 1], "shape": "rising", "default": X}})
    found = space.decode(space.encode({"lut": wanted.tolist()}))["lut"]
    assert np.sqrt(np.mean((found - wanted) ** 2)) < 0.01


def test_a_planted_curve_matrix_and_grid_are_recovered_together():
    recover = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/tuning_files.py"))["recover"]
    start, _, end = recover(0)
    assert start < 20 and end > 40


def test_a_grid_is_told_from_a_curve():
    assert grid_columns((1 + RADIUS).ravel()) == 16
    assert grid_columns((1 + RADIUS.T + np.linspace(0, 0.3, 12)).ravel()) == 12
    assert grid_columns(GAMMA) is grid_columns(np.sin(9 * X)) is grid_columns([1] * 64) is None


def test_constraints_hold_on_entries_sums_and_whole_arrays():
    parameters = {name: ARRAYS[name] for name in ("lut", "ccm", "lsc", "taps", "on")}
    parameters["floor"] = ARRAYS["lut"] | {"default": [entry // 2 for entry in GAMMA]}
    texts = ["lut[0] == 0", "lut[300] <= 600", "floor <= lut", "ccm[4] < 2.2", "sum(taps) == 10"]
    space, rng = Space(parameters, texts), np.random.default_rng(0)
    assert all(constraint.weights.keys() <= space.free.keys() for constraint in space.constraints)
    found = [space.decode(space.origin + rng.uniform(-0.15, 0.15, len(space.free))) for _ in range(12)]
    for params in found:
        assert params["lut"][0] == 0 and params["lut"][300] <= 600 and params["ccm"][4] < 2.2
        assert np.all(np.array(params["floor"]) <= params["lut"])
        assert np.sum(params["taps"]) == 10
    assert len({tuple(params["lut"]) for params in found}) > 9


def test_the_baseline_is_kept_as_it_is_and_the_search_stays_valid():
    parameters = {
        "gain": {"range": [0, 1], "default": 1.5},
        "low": {"range": [0, 9], "default": 5},
        "high": {"range": [0, 9], "default": 2},
        "lut": {"range": [0, 900], "shape": "rising", "default": GAMMA},
    }
    space = Space(parameters, ["low < high"])
    assert space.check({}, "") == space.defaults == {name: p["default"] for name, p in parameters.items()}
    assert space.notes[0] == "The starting value of gain, 1.5, is outside the range [0, 1]."
    assert "lut" in space.notes[1] and "'low < high'" in space.notes[2]
    near = space.decode(space.encode(space.defaults))
    assert near["gain"] == 1 and near["low"] < near["high"] and max(near["lut"]) == 900
    assert not Space(ARRAYS).notes


@pytest.mark.parametrize(
    ("spec", "constraints", "message"),
    [
        ({"shape": "matrix", "default": [1] * 8}, [], "needs 3x3 entries, nested or flat, not 8"),
        ({"shape": "rising", "default": [0, 2, 1]}, [], "entry 2 falls from 2.0 to 1.0"),
        ({"shape": "rising", "default": [[0, 1], [2, 3]]}, [], "one curve, not 2x2"),
        ({"pairs": True, "default": [0, 1, 2]}, [], "even number"),
        ({"shape": "smooth", "pairs": True, "default": [1, 1, 0, 2]}, [], "x values must rise"),
        ({"shape": "smooth", "columns": 4, "default": [1] * 9}, [], "do not fill rows"),
        ({"shape": "smooth", "default": 1}, [], "are for arrays"),
        ({"default": [[1, 2], [3]]}, [], "equally long"),
        ({"default": [1, "x"]}, [], "'x' is not a number"),
        ({"default": [1] * 1024}, [], "limit of 1000; give it a `shape`"),
        ({"default": [1, 2]}, ["a[2] < 1"], r"no entry \[2\]"),
        ({"shape": "smooth", "default": [1] * 30}, ["sum(a) == 30"], "single entries"),
    ],
)
def test_an_array_that_does_not_fit_names_the_cause(spec, constraints, message):
    with pytest.raises(IsptuneError, match=message):
        Space({"a": {"range": [0, 9]} | spec}, constraints)
