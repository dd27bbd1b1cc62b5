"""The `refine` step: the closed loop, and what else is learned on the tuning crops."""

from dataclasses import asdict
from typing import Any

import numpy as np

from isptune.config.yamlfile import yaml_text
from isptune.digest import digest_code
from isptune.io.files import read_json, write_json, write_text
from isptune.io.tables import write_table
from isptune.objectives.objective import Objective
from isptune.rig.journal import Journal
from isptune.rig.loop import Loop
from isptune.steps.gain_table import tune_knots
from isptune.steps.landscape import landscapes
from isptune.steps.run import Run, space_identity
from isptune.steps.tradeoff import pareto_front
from isptune.steps.train import SPENT
from isptune.tuner.trials import Trial, trial_rows
from isptune.tuner.tuner import Tuner


def _inert(tuner: Tuner, journal: Journal) -> bool:
    """Whether different settings were rendered, and all gave the same images."""
    first = tuner.trials[0].params
    others = [n for n, trial in enumerate(tuner.trials) if not trial.error and trial.params != first]
    images = journal.images(0)
    return bool(others) and all(all(map(np.array_equal, images, journal.images(n))) for n in others)


def _closed_loop(
    run: Run, result: dict[str, Any], optimum: dict[str, Any]
) -> tuple[Tuner, list[dict[str, Any]]]:
    """Run the trials, fill in `result`, and return the rows of trials.csv."""
    job, store = run.job, run.store("train")
    samples = list(store)
    objective = Objective(job.objective, samples, job.metrics, job.limits)
    budget = job.table.single if job.table else job.budget
    hints = [optimum["params"]] if job.method == "unet" else []
    tuner = Tuner(run.space, objective=objective, budget=budget, seed=job.seed, noisy=run.noisy, hints=hints)
    journal = run.journal("journal", store.inputs, space_identity(run.space), job.seed, job.method)
    Loop(tuner, journal).run(run.rig)
    rows = trial_rows(tuner.trials)
    result |= {
        "params": tuner.best,
        "trials": len(tuner.trials),
        "influence": tuner.optimizer.influence(),
    }
    result["inert"] = _inert(tuner, journal)
    result["idle"] = list(run.space.free) if result["inert"] else tuner.optimizer.idle()
    result["history"] = [asdict(trial) for trial in tuner.trials]
    more: list[Trial] = []
    if job.table:
        settings, trials = tune_knots(run, tuner, journal)
        result["table"] = {"column": job.table.column, "knots": job.table.knots, "settings": settings}
        result["trials"] += max(map(len, trials)) + 1
        rows = [{"knot": None} | row for row in rows]
        for knot, own in zip(job.table.knots, trials, strict=True):
            rows += [{"knot": knot} | row for row in trial_rows(own, len(tuner.trials))]
            more += own
    if job.tradeoff:
        result["front"], more = pareto_front(run, tuner, journal)
        result["trials"] += len(more)
        rows += [row | {"loss": None, "best": None, "promised": None} for row in trial_rows(more, len(rows))]
    result["failed"] = sum(bool(trial.error) for trial in tuner.trials + more)
    result["isp_seconds"] += sum(trial.seconds for trial in tuner.trials + more)
    return tuner, rows


def refine(run: Run) -> None:
    """Write best.yaml, trials.csv and search.json."""
    job = run.job
    optimum = read_json(run.folder / "optimum.json") if job.renders else {}
    result: dict[str, Any] = {"params": optimum.get("params"), "unet": optimum or None}
    result |= {"trials": 0, "failed": 0, "history": [], "influence": {}, "idle": [], "inert": False}
    result |= read_json(run.folder / SPENT) if job.renders else {"failed_renders": 0, "isp_seconds": 0.0}
    result["code"] = digest_code([__name__])
    (run.folder / "journal").mkdir(exist_ok=True)
    tuner, rows = _closed_loop(run, result, optimum) if job.budget else (None, [])
    if job.landscapes:
        result["landscapes"] = landscapes(run, result["params"], tuner)
    write_json(run.folder / "search.json", result)
    if rows:
        write_table(run.folder / "trials.csv", rows)
    else:
        write_text(run.folder / "trials.csv", "trial,loss,best\n")
    write_text(run.folder / "best.yaml", yaml_text(result["params"]))
