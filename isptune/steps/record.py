"""journal/run.json: what it takes to read a run's trials with neither its job nor its ISP at hand."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from isptune.config.base import parse
from isptune.config.yamlfile import read_yaml
from isptune.datasets.frames import Recipe
from isptune.datasets.store import Store, write_store
from isptune.digest import digest
from isptune.errors import IsptuneError
from isptune.io.files import read_json, read_versioned, write_json
from isptune.isps import BUILTIN
from isptune.job.tuning import read_job
from isptune.job.workspace import Workspace
from isptune.objectives.goal import MARGIN, Goal, without_guards
from isptune.registry import resolve
from isptune.results import read_evaluation
from isptune.rig.journal import Journal
from isptune.space import Space
from isptune.steps.run import Run

RECORD, VERSION = "journal/run.json", 1
EXPERIMENT = ": experiments."
"""In a `Run.source`, this stands between params.yaml and an experiment's name."""


def _samples(run: Run) -> Path:
    """A store that holds the targets and masks of just the trials' samples."""
    store = run.tuning
    places = (entry[key] for entry in store.entries for key in ("target", "mask"))
    if not run.findings.samples and all(place["start"] is not None for place in places if place):
        return store.path
    path = run.folder / "journal" / f"{digest(store.inputs, store.entries)}.zarr"
    try:
        Store(path)
    except IsptuneError:
        write_store(path, store, recipe=Recipe(0))  # With a recipe, it keeps no inputs.
    return path


def write_record(run: Run, budget: int) -> None:
    file, _, experiment = run.source.partition(EXPERIMENT)
    job = Path(file).absolute()
    with suppress(ValueError):  # On Windows it may be on another drive.
        job = Path(os.path.relpath(job, run.folder))
    record = {
        "version": VERSION,
        "job": job.as_posix(),
        "experiment": experiment or None,
        "parameters": {n: p.model_dump(exclude_defaults=True) for n, p in run.space.parameters.items()},
        "constraints": list(dict.fromkeys(constraint.text for constraint in run.space.constraints)),
        "goal": run.job.stated(),
        "samples": _samples(run).relative_to(run.folder).as_posix(),
        "journal": run.trials.path.name,
        "budget": budget,
    }
    write_json(run.folder / RECORD, record)


def _migrated(folder: Path) -> dict[str, Any]:
    """Release 0.1 wrote no record. Its evaluation has the parameters, and its trials identify the journal."""
    evaluation, history = read_evaluation(folder), read_json(folder / "search.json")["history"]
    parameters = {}
    for row in evaluation["parameters"]:
        parameters[row["name"]] = {key: row[key] for key in ("default", "choices", "log", "frozen")}
        if row["low"] is not None:
            kind = "int" if isinstance(row["default"], int) else "float"
            parameters[row["name"]] |= {"range": [row["low"], row["high"]], "type": kind}
    trials = [(trial["params"], trial["seconds"]) for trial in history]
    journals = (Journal(path) for path in sorted(folder.glob("journal/*.journal")))
    own = (j for j in journals if [(r.params, r.seconds) for r in j.records[: len(trials)]] == trials)
    return {
        "job": None,
        "experiment": None,
        "parameters": parameters,
        "constraints": resolve(BUILTIN[isp]).constraints if (isp := evaluation["isp"]) in BUILTIN else [],
        "goal": {"objective": evaluation["objective"] or MARGIN, "seed": evaluation["seed"]},
        "samples": "crops/train.zarr",
        "journal": next((journal.path.name for journal in own), "none.journal"),
        "budget": len(trials),
    }


@dataclass(frozen=True)
class StoredRun:
    """A run's folder, finished or not. It takes no lock and writes nothing."""

    folder: Path

    @cached_property
    def _record(self) -> dict[str, Any]:
        if not (self.folder / RECORD).exists() and (self.folder / "search.json").exists():
            return _migrated(self.folder)
        return read_versioned(self.folder / RECORD, VERSION, "give a folder that `isptune tune` wrote")

    @property
    def _job_file(self) -> Path | None:
        return self._record["job"] and Path(os.path.normpath(self.folder.absolute() / self._record["job"]))

    @cached_property
    def space(self) -> Space:
        return Space(self._record["parameters"], self._record["constraints"])

    @cached_property
    def goal(self) -> Goal:
        """It imports any metric of the user's own, from beside the job file."""
        beside = self._job_file.parent if self._job_file else self.folder
        return parse(
            Goal, without_guards(self._record["goal"]), str(self.folder / RECORD), beside, present=False
        )

    @cached_property
    def samples(self) -> Store:
        return Store(self.folder / self._record["samples"])

    @cached_property
    def journal(self) -> Journal:
        """The closed loop's trials. Those beyond `budget` are from a run with a larger one."""
        return Journal(self.folder / "journal" / self._record["journal"])

    @property
    def budget(self) -> int:
        return self._record["budget"]

    def run(self, job: Path | None = None) -> Run:
        """The run with its ISP, from its own job file or the given one. It has not taken the folder."""
        file, name = (job, None) if job else (self._job_file, self._record["experiment"])
        if not file or not file.is_file():
            raise IsptuneError(f"{self.folder}: its job file {f'{file} is gone' if file else 'is not known'}")
        if not name:
            return Run(read_job(file), self.folder, str(file))
        workspace = parse(Workspace, read_yaml(file), str(file))
        return Run(
            workspace.entry("experiments", name, folder=file.parent), self.folder, f"{file}{EXPERIMENT}{name}"
        )
