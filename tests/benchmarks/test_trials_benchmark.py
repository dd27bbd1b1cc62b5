import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[2]))

from benchmarks.trials import jobs, runs, tables
from benchmarks.trials.specs import optimisers as spec_optimisers
from benchmarks.trials.specs.jobs import JOBS as SPECS


@pytest.fixture
def tried(monkeypatch):
    """The settings of every trial. OpenCV keeps its threads for the other tests."""
    settings, trial = [], jobs.Job.trial
    monkeypatch.setattr(jobs.Job, "trial", lambda job, params: settings.append(params) or trial(job, params))
    monkeypatch.setattr(runs.cv2, "setNumThreads", lambda count: None)
    return settings


@pytest.mark.parametrize("name", ["raw", "chain", "libraw", "raw-real"])
def test_held_out_crops_come_from_other_scenes(shared, name):
    job = jobs.load(name, 0, shared)
    assert len(job.tuning) >= 8 <= len(job.held_out)
    assert not {sample.scene for sample in job.tuning} & {sample.scene for sample in job.held_out}


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("chain", ""),
        ("libraw", ""),
        ("magick", "gm"),
        ("ffmpeg", "ffmpeg"),
        ("rawtherapee", "rawtherapee-cli"),
    ],
)
def test_every_parameter_changes_the_output(shared, program, name, command):
    """RawTherapee ignores a misspelt key in silence."""
    if command:
        program(command)
    job = jobs.load(name, 0, shared)
    # LibRaw preserves highlights only while it raises the exposure.
    defaults = job.space.defaults | ({"exposure": 2} if name == "libraw" else {})
    before = np.array(job.trial(defaults))
    for key, parameter in job.space.free.items():
        moved = parameter.decode(0.8 if parameter.encode(defaults[key]) < 0.6 else 0.2)
        assert np.abs(job.trial(defaults | {key: moved}) - before).max() > 1 / 255, key


@pytest.mark.parametrize("optimiser", ["isptune", "CMA-ES", "DFO-LS with steps", "Nelder-Mead", "TPE"])
def test_an_optimiser_starts_at_the_defaults_and_gets_exactly_its_budget(shared, tried, optimiser):
    curve = runs.measure(runs.Run("chain", optimiser, 0), shared, 25)
    assert len(tried) == 25
    assert curve["trials"] == [1, 10, 15, 25]
    assert curve["tuning"][-1] > curve["tuning"][0]
    assert tried[0] == pytest.approx(jobs.load("chain", 0, shared).space.defaults)


@pytest.mark.parametrize("name", ["raw", "raw-calibrated", "chain", "libraw", "raw-real"])
def test_the_stored_curves_are_those_of_the_current_jobs(shared, name):
    job = jobs.load(name, 0, shared)
    start = runs.stored(runs.CURVES, name)["DFO-LS 0"]["held_out"][0]
    assert job.quality(job.space.defaults) == pytest.approx(start, abs=0.02)


def test_each_point_of_our_curve_ends_a_run_of_that_length(shared, tried, monkeypatch, tmp_path):
    monkeypatch.setattr(runs, "STOPS", (10, 15))
    ((run, curve),) = runs.perform([runs.Run("chain", "isptune", 0)], tmp_path, shared, again=False)
    assert curve["trials"] == [1, 10, 15]
    assert len(tried) == 10 + 15
    assert curve["held_out"][1] == runs.measure(run, shared, 10)["held_out"][-1]


@pytest.mark.parametrize(("optimiser", "values"), [("DFO-LS", 1), ("DFO-LS with steps", 2)])
def test_a_step_for_each_parameter_moves_a_switch_at_once(shared, tried, optimiser, values):
    runs.measure(runs.Run("chain", optimiser, 0), shared, 20)
    assert len({params["median_size"] for params in tried}) == values


def test_botorch_gains_on_its_random_opening(shared, tried):
    curve = runs.measure(runs.Run("chain", "BoTorch", 0), shared, 15)
    assert len(tried) == 15
    assert curve["tuning"][0] < curve["tuning"][1] < curve["tuning"][2]


def test_a_peer_that_lacks_seeds_is_compared_on_those_that_it_has():
    def curves(*rows):
        trials = [1, 25, 200]
        return {seed: {"trials": trials, "seconds": trials, "held_out": row} for seed, row in enumerate(rows)}

    job = {"isptune": curves([0, 9.95, 11], [20] * 3, [30] * 3), "DFO-LS": curves([0, 5, 10]), "CMA-ES": {}}
    text = tables.tables({"job": job})
    assert "| `job` | 10.00, DFO-LS (1 of 3 seeds) at 200 | -0.05 | - | 25 |" in text
    assert "+4.95 DFO-LS (1 of 3 seeds)" in text
    assert "Not run: CMA-ES." in text
    job["isptune"] = curves([0, 9.95, 9.5])
    assert "| -0.05 | - | over 200 |" in tables.tables({"job": job})


@pytest.mark.parametrize("name", ["isptune", "CMA-ES", "DFO-LS", "COBYQA", "TPE"])
def test_a_race_to_a_spec_counts_every_trial(monkeypatch, name):
    job, tried = SPECS["raw"](0), []
    trial = job.trial
    monkeypatch.setattr(job, "trial", lambda params: tried.append(trial(params)) or tried[-1])
    race = spec_optimisers.race(job, spec_optimisers.OPTIMISERS[name]._replace(budget=5), 0)
    assert race.trials == len(tried) == 5
    assert race.worst in [outcome.loss for outcome in tried if outcome.broken]
