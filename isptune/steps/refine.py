"""The `refine` step: the closed loop, and what else is learned on the tuning crops."""

from collections import Counter
from dataclasses import asdict
from itertools import zip_longest
from typing import Any

import numpy as np

from isptune.config.yamlfile import yaml_text
from isptune.digest import digest_code
from isptune.io.files import read_json, write_json, write_text
from isptune.io.tables import write_table
from isptune.objectives.objective import Objective
from isptune.rig.journal import Journal
from isptune.rig.loop import Loop
from isptune.steps.check import checked
from isptune.steps.gain_table import Knots
from isptune.steps.landscape import landscapes
from isptune.steps.record import write_record
from isptune.steps.run import Run
from isptune.steps.spec import tuning_spec
from isptune.steps.tradeoff import pareto_front
from isptune.steps.train import SPENT
from isptune.tuner.trials import trial_rows
from isptune.tuner.tuner import Tuner

Rows = list[dict[str, Any]]


def _inert(tuner: Tuner, journal: Journal) -> bool:
    """Whether different settings were rendered, and all gave the same images."""
    first = tuner.trials[0].params
    others = [n for n, trial in enumerate(tuner.trials) if not trial.error and trial.params != first]
    images = journal.images(0)
    return bool(others) and all(all(map(np.array_equal, images, journal.images(n))) for n in others)


def _main_loop(run: Run, optimum: dict[str, Any], budget: int) -> Tuner:
    job = run.job
    tuner = Tuner(
        run.space,
        objective=Objective(job.objective, list(run.tuning), job.metrics, job.limits),
        budget=budget,
        seed=job.seed,
        noisy=run.noisy,
        hints=[optimum["params"]] if job.method == "unet" else [],
        proxy=job.proxy,
    )
    if run.trials.records:
        tuner.objective.set_baseline(run.trials.images(0))
    write_record(run, tuner.budget)
    Loop(tuner, run.trials).run(run.rig)
    return tuner


def _closed_loops(run: Run, tuner: Tuner, knots: Knots | None) -> tuple[dict[str, Any], Rows]:
    """What the main loop found, then a table's or a trade-off's loops, and the rows of trials.csv."""
    job, rows, inert = run.job, trial_rows(tuner.trials), _inert(tuner, run.trials)
    found: dict[str, Any] = {"params": tuner.best, "influence": tuner.optimizer.influence(), "inert": inert}
    found["idle"] = run.space.tuned if inert else tuner.optimizer.idle()
    found["unexplored"] = [] if inert else tuner.optimizer.unexplored()
    found["history"] = [asdict(trial) for trial in tuner.trials]
    rounds, deciding = [[trial] for trial in tuner.trials], [tuner]
    if knots and (table := job.table):
        deciding = knots.tune(tuner)
        each = [own.trials[own.inherited :] for own in deciding]
        found["table"] = table.model_dump(include={"column", "knots", "interpolation"})
        found["table"]["settings"] = [own.best for own in deciding]
        rows = [{"knot": None} | row for row in rows]
        for knot, trials in zip(table.knots, each, strict=True):
            rows += [{"knot": knot} | row for row in trial_rows(trials, len(tuner.trials))]
        # One trial of every knot renders each crop once, and counts as one.
        rounds += [[*filter(None, trials)] for trials in zip_longest(*each)]
    if job.tradeoff:
        found["front"], more = pareto_front(run, tuner, run.trials)
        rows += [row | {"loss": None, "best": None, "promised": None} for row in trial_rows(more, len(rows))]
        rounds += [[trial] for trial in more]
    errors = [cause for trials in rounds if (cause := next((t.error for t in trials if t.error), None))]
    found |= {"trials": len(rounds), "failed": len(errors), "spec": tuning_spec(deciding)}
    found["commonest_failure"] = Counter(errors).most_common(1)[0][0] if errors else None
    found["loop_seconds"] = sum(trial.seconds for trials in rounds for trial in trials)
    return found, rows


def _search(run: Run) -> dict[str, Any]:
    """Write trials.csv, and return the content of search.json."""
    job = run.job
    optimum = read_json(run.folder / "optimum.json") if job.renders else {}
    result: dict[str, Any] = {"params": optimum.get("params"), "unet": optimum or None}
    result |= {"trials": 0, "failed": 0, "commonest_failure": None, "history": [], "spec": tuning_spec([])}
    result |= {"influence": {}, "idle": [], "unexplored": [], "inert": False}
    result |= read_json(run.folder / SPENT) if job.renders else {"failed_renders": 0, "isp_seconds": 0.0}
    knots = Knots(run, job.table) if job.table else None
    tuner = _main_loop(run, optimum, knots.single if knots else job.budget) if job.budget else None
    if tuner:
        found, rows = _closed_loops(run, tuner, knots)
        result["isp_seconds"] += found.pop("loop_seconds")
        result |= found
        write_table(run.folder / "trials.csv", rows)
    else:
        write_record(run, 0)
        write_text(run.folder / "trials.csv", "trial,loss,best\n")
    if job.landscapes:
        result["landscapes"] = landscapes(run, result["params"], tuner)
    return result | {"journal": run.trials.path.name, "code": digest_code([__name__])}


def refine(run: Run) -> None:
    """Write best.yaml, trials.csv and search.json."""
    result = checked(run, lambda: _search(run))
    write_json(run.folder / "search.json", result)
    write_text(run.folder / "best.yaml", yaml_text(result["params"]))
