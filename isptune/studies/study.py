"""Run a study, and write its two tables."""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from isptune.config.study import StudyOptions
from isptune.io.files import write_json
from isptune.io.tables import write_table
from isptune.progress import progress
from isptune.registry import resolve
from isptune.studies.functions import Problem
from isptune.studies.optimisers import OPTIMISERS
from isptune.studies.proxy import descend_on_proxy

Table = dict[str, dict[str, float]]
"""For each method: the most `evaluations` that it used, and each function's noiseless value at its result."""


def run_study(options: StudyOptions, folder: Path) -> dict[str, Table]:
    """Write `folder`/metrics.json, tables/protocol.csv and tables/equal.csv. The best possible value is 0."""
    if {"tpe", "bayesian"} & set(options.methods):
        resolve("optuna")

    @cache
    def runs(method: str, function: str, evaluations: int) -> list[tuple[float, int]]:
        """Each run's result, and the evaluations that it used."""
        count = 1 if method == "bayesian" else options.starts
        problems = (Problem(function, options.dimensions, options.seed, run) for run in range(count))
        return [(float(p.noiseless(OPTIMISERS[method](p, evaluations))), p.evaluations) for p in problems]

    def result(table: str, method: str, function: str) -> tuple[float, int]:
        if table == "equal":  # The mean of the runs, as picking the best needs the noiseless function.
            values, used = zip(*runs(method, function, options.bayesian_evaluations), strict=True)
            return float(np.mean(values)), max(used)
        if method == "proxy":
            problem = Problem(function, options.dimensions, options.seed)
            ends = descend_on_proxy(problem, options.proxy_samples, options.starts)
            return float(problem.noiseless(ends).min()), problem.evaluations
        budget = options.bayesian_evaluations if method == "bayesian" else options.evaluations
        values, used = zip(*runs(method, function, budget), strict=True)
        return min(values), sum(used)

    tables: dict[str, Table] = {"protocol": {}, "equal": {}}
    every = product(tables, options.methods, options.functions)
    cells = [cell for cell in every if cell[:2] != ("protocol", "isptune")]
    with progress("study", len(cells), "result") as bar:
        for name, method, function in cells:
            value, used = result(name, method, function)
            row = tables[name].setdefault(method, {"evaluations": 0})
            row |= {"evaluations": max(row["evaluations"], used), function: float(f"{value:.5g}")}
            bar.update()
    for name, table in tables.items():
        write_table(folder / "tables" / f"{name}.csv", [{"method": key} | row for key, row in table.items()])
    write_json(folder / "metrics.json", tables)
    return tables
