"""Which runs the benchmark consists of, and the stored curves of those that are done."""

import json
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from benchmarks.trials.jobs import JOBS, load
from benchmarks.trials.optimisers import OPTIMISERS, STEPS
from benchmarks.trials.recorder import COLUMNS, Recorder, Spent
from isptune.io.files import read_json, write_text

CURVES = Path(__file__).parent / "curves"
SEEDS = (0, 1, 2)
OURS = "isptune"
SLOW_JOBS = ("bm3d", "darktable")
SLOW_BUDGET = 50
SLOW_STOPS = (25, 50)
STOPS = (10, 25, 50)
UNET_JOBS = ("raw", "bm3d")
STEP_JOBS = ("libraw", "ffmpeg", "chain", "bm3d", "rawtherapee")
"""The jobs with a parameter of ten values or fewer. On the others, a step for each changes nothing."""


class Run(NamedTuple):
    job: str
    optimiser: str
    seed: int

    @property
    def key(self) -> str:
        return f"{self.optimiser} {self.seed}"

    @property
    def budget(self) -> int:
        return SLOW_BUDGET if self.job in SLOW_JOBS else OPTIMISERS[self.optimiser].budget


def plan() -> list[Run]:
    only = {"U-Net": UNET_JOBS} | {name: STEP_JOBS for name in OPTIMISERS if name.endswith(STEPS)}
    runs = (Run(*fields) for fields in product(JOBS, OPTIMISERS, SEEDS))
    return [run for run in runs if run.job in only.get(run.optimiser, JOBS)]


def stored(folder: Path, job: str) -> dict[str, Any]:
    """A job's curves by `Run.key`."""
    path = folder / f"{job}.json"
    return read_json(path) if path.exists() else {}


def _lock(*words: object) -> FileLock:
    return FileLock(Path(tempfile.gettempdir()) / "-".join(map(str, ["isptune-trials", *words, "lock"])))


def _store(folder: Path, run: Run, curve: dict[str, Any]) -> None:
    with _lock(run.job):
        curves = stored(folder, run.job) | {run.key: curve}
        lines = (f'"{key}": {json.dumps(curves[key], separators=(",", ":"))}' for key in sorted(curves))
        write_text(folder / f"{run.job}.json", "{\n" + ",\n".join(lines) + "\n}\n")


def measure(run: Run, data: Path, budget: int) -> dict[str, Any]:
    """One run on one thread: its curve, and the version of the library that made it."""
    optimiser = OPTIMISERS[run.optimiser]
    cv2.setNumThreads(1)
    recorder = Recorder(load(run.job, run.seed, data), budget)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"), suppress(Spent):
        optimiser.run(recorder, run.seed)
    return {"library": f"{optimiser.package} {version(optimiser.package)}", **recorder.curve}


def _curve(run: Run, data: Path) -> dict[str, Any]:
    """isptune plans for its budget, so each point of its curve is the end of a run of that length."""
    if run.optimiser != OURS:
        return measure(run, data, run.budget)
    curves = [measure(run, data, stop) for stop in (SLOW_STOPS if run.job in SLOW_JOBS else STOPS)]
    first = curves[0]
    return first | {key: [first[key][0], *(curve[key][-1] for curve in curves)] for key in COLUMNS}


def perform(runs: list[Run], folder: Path, data: Path, again: bool) -> Iterator[tuple[Run, dict[str, Any]]]:
    """Measure and store the runs that are missing. Several processes may share the work."""
    for run in runs:
        with suppress(Timeout), _lock(*run).acquire(blocking=False):
            if again or run.key not in stored(folder, run.job):
                curve = _curve(run, data)
                _store(folder, run, curve)
                yield run, curve
