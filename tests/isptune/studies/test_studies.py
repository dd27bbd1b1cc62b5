import math

import numpy as np
import pytest

from isptune.config.study import StudyOptions
from isptune.io.files import read_json
from isptune.io.tables import read_table
from isptune.studies import run_study
from isptune.studies.functions import FUNCTIONS, Problem
from isptune.studies.optimisers import OPTIMISERS
from isptune.studies.proxy import network


@pytest.mark.parametrize(
    ("name", "at", "value"),
    [
        ("ackley", 1, 20 - 20 * math.exp(-0.2)),
        ("rastrigin", 0.5, 20 * 10.25),
        ("step-2", -2.6, 20 * 9),
        ("alpine1", -math.pi, 2 * math.pi),
    ],
)
def test_values_worked_out_by_hand(name, at, value):
    assert FUNCTIONS[name].formula(np.array([[at] * 20, [0.0] * 20])) == pytest.approx([value, 0], abs=1e-9)


@pytest.mark.parametrize(
    ("name", "noise"), [("ackley", 0.66), ("rastrigin", 21), ("step-2", 6000), ("alpine1", 4.2)]
)
def test_noise_is_that_of_table_6_and_the_minimum_is_shifted(name, noise):
    problem = Problem(name, 20, seed=0)
    values = problem(np.tile(-problem.shift, (4000, 1)))
    assert values.std() == pytest.approx(noise, rel=0.05)
    assert abs(values.mean()) < 0.1 * noise < problem.noiseless(np.zeros(20))
    assert problem.evaluations == 4000
    assert np.array_equal(problem.shift, Problem(name, 20, seed=0, run=1).shift)


def test_the_proxy_has_the_supplements_nine_layers():
    assert [layer.out_features for layer in network(20)[::2]] == [32, 64, 128, 256, 256, 128, 64, 32, 1]


@pytest.mark.parametrize("method", ["proxy", "powell", "tpe", "bayesian", "isptune"])
def test_each_method_goes_down_a_bowl_within_its_budget(method):
    problem, budget = Problem("step-2", 2, seed=0, run=1), {"bayesian": 16, "powell": 120}.get(method, 40)
    point = OPTIMISERS[method](problem, budget)
    assert problem.noiseless(point) < 0.3 * problem.noiseless(problem.start)
    assert problem.evaluations <= budget


def test_writes_both_tables(tmp_path):
    methods = ["powell", "nelder-mead", "isptune"]
    options = StudyOptions(
        functions=["ackley"], methods=methods, starts=2, evaluations=30, bayesian_evaluations=12
    )
    tables = run_study(options, tmp_path)
    assert read_json(tmp_path / "metrics.json") == tables
    for name, used in (("protocol", [60, 60]), ("equal", [12, 12, 12])):
        rows = read_table(tmp_path / "tables" / f"{name}.csv")
        assert [row.number("evaluations") for row in rows] == used
        assert all(float(row["ackley"]) == tables[name][row["method"]]["ackley"] for row in rows)
    starts = [Problem("ackley", 20, 0, run) for run in range(2)]
    ends = [problem.noiseless(OPTIMISERS["powell"](problem, 12)) for problem in starts]
    assert tables["equal"]["powell"]["ackley"] == pytest.approx(np.mean(ends), rel=1e-4)
