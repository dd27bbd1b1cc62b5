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


class _Study:
    def __init__(self, options: StudyOptions) -> None:
        self.options = options
        self.run = cache(self._run)

    def _run(self, method: str, function: str, evaluations: int, number: int) -> tuple[float, int]:
        problem = Problem(function, self.options.dimensions, self.options.seed, number)
        return float(problem.noiseless(OPTIMISERS[method](problem, evaluations))), problem.evaluations

    def _runs(self, method: str, function: str, evaluations: int) -> list[tuple[float, int]]:
        count = 1 if method == "bayesian" else self.options.starts
        return [self.run(method, function, evaluations, number) for number in range(count)]

    def protocol(self, method: str, function: str) -> tuple[float, int]:
        """The best of the runs, and the evaluations of all of them together."""
        options = self.options
        if method == "proxy":
            problem = Problem(function, options.dimensions, options.seed)
            ends = descend_on_proxy(problem, options.proxy_samples, options.starts)
            return float(problem.noiseless(ends).min()), problem.evaluations
        budget = options.bayesian_evaluations if method == "bayesian" else options.evaluations
        values, used = zip(*self._runs(method, function, budget), strict=True)
        return min(values), sum(used)

    def equal(self, method: str, function: str) -> tuple[float, int]:
        """The mean of the runs, since picking the best would need the noiseless function."""
        values, used = zip(*self._runs(method, function, self.options.bayesian_evaluations), strict=True)
        return float(np.mean(values)), max(used)


def run_study(options: StudyOptions, folder: Path) -> dict[str, Table]:
    """Write `folder`/metrics.json, tables/protocol.csv and tables/equal.csv. The best possible value is 0."""
    if {"tpe", "bayesian"} & set(options.methods):
        resolve("optuna")
    study = _Study(options)
    tables: dict[str, Table] = {"protocol": {}, "equal": {}}
    cells = [
        cell
        for cell in product(tables, options.methods, options.functions)
        if cell[:2] != ("protocol", "isptune")
    ]
    with progress("study", len(cells), "result") as bar:
        for name, method, function in cells:
            value, used = (study.protocol if name == "protocol" else study.equal)(method, function)
            row = tables[name].setdefault(method, {"evaluations": 0})
            row |= {"evaluations": max(row["evaluations"], used), function: float(f"{value:.5g}")}
            bar.update()
    for name, table in tables.items():
        write_table(folder / "tables" / f"{name}.csv", [{"method": key} | row for key, row in table.items()])
    write_json(folder / "metrics.json", tables)
    return tables
