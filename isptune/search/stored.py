"""journal/run.json: what it takes to read a run's trials with neither its job nor its ISP at hand."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from isptune.capture import Sample
from isptune.checks.setup import Setup
from isptune.checks.states import JOURNAL, samples_path, store_samples
from isptune.config.base import parse
from isptune.config.yamlfile import read_yaml
from isptune.datasets.store import Store
from isptune.errors import IsptuneError
from isptune.io.files import read_versioned, write_json
from isptune.job.run import Run
from isptune.job.tuning import read_job
from isptune.job.workspace import Workspace
from isptune.objectives.goal import Goal
from isptune.regions.frames import Frames
from isptune.registry import resolve
from isptune.renders.cache import Cache, Render
from isptune.search.result import SEARCH
from isptune.space import Space

RECORD, VERSION = f"{JOURNAL}/run.json", 2
EXPLORED = "explore"
"""The subfolder of a run in which `isptune explore` keeps its renders and its saved settings."""
EXPERIMENT = ": experiments."
"""In a `Run.source`, this stands between params.yaml and an experiment's name."""


def write_record(frames: Frames, setup: Setup) -> None:
    run, profile = frames.run, setup.profile
    store_samples(frames, profile, setup.samples)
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
        "simulated": frames.listing.simulated,
        "samples": samples_path(frames, profile).relative_to(run.folder).as_posix(),
        "kept": profile.kept,
        "views": setup.renders.views,
        "journal": f"{profile.state}.journal",
    }
    write_json(run.folder / RECORD, record)


@dataclass(frozen=True)
class StoredRun:
    """A run's folder, finished or not. It takes no lock."""

    folder: Path

    @cached_property
    def _record(self) -> dict[str, Any]:
        record = None
        if (self.folder / RECORD).exists() or not (self.folder / SEARCH).exists():
            record = read_versioned(self.folder / RECORD, VERSION, "give a folder that `isptune tune` wrote")
        is_current = record and record["version"] == VERSION
        return (
            record
            if record and is_current
            else resolve("isptune.upgrade.results:record")(self.folder, record)
        )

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
        return parse(Goal, self._record["goal"], str(self.folder / RECORD), beside, present=False)

    @property
    def simulated(self) -> bool:
        return self._record["simulated"]

    @cached_property
    def samples(self) -> list[Sample]:
        """Those of the trials. Where the ISP takes whole frames, their captures are cut down to them."""
        store = Store(self.folder / self._record["samples"])
        return [store[position] for position in self._record["kept"] or range(len(store))]

    @property
    def views(self) -> list[str]:
        """The samples' names in the cache."""
        return self._record["views"]

    @cached_property
    def cache(self) -> Cache:
        """What is added to it goes to explore/, and leaves the run's own trials as they are."""
        name = self._record["journal"]
        return Cache(self.folder / EXPLORED / name, [self.folder / JOURNAL / name])

    def renders(self, views: list[str] | None = None) -> list[Render]:
        """Those of all samples or some, at the defaults and then the other settings that the run allows."""
        space, every = self.space, self.cache.renders(views or self.views)
        others = [one for one in every if one.params != space.defaults and space.allows(one.params)]
        return [one for one in every if one.params == space.defaults] + others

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
