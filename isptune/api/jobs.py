"""`isptune.run` and `isptune.load`: jobs and their folders."""

from pathlib import Path

from isptune.api.result import Result
from isptune.errors import IsptuneError
from isptune.io.files import latest_table, read_json
from isptune.job.run import Run
from isptune.job.tuning import read_job
from isptune.registry import resolve
from isptune.results import read_tuning_evaluation
from isptune.search.effects import effects_of
from isptune.search.result import read_search
from isptune.search.stored import StoredRun
from isptune.steps.sequence import run_steps


def run(job: str | Path, out: str | Path) -> Result:
    """Tune as a job file describes, as `isptune tune` does. A second call resumes."""
    run_steps(Run(read_job(Path(job)), Path(out), str(job)))
    return load(out)


def load(folder: str | Path) -> Result:
    """The result in a finished run's folder, or in an experiment's. It needs neither the job nor the ISP."""
    folder = Path(folder).absolute()
    if any(folder.glob("*.journal")):
        raise IsptuneError(f"{folder}: it is a journal of `isptune.tune`; call that again to get its result")
    evaluation, search, stored = read_tuning_evaluation(folder), read_search(folder), StoredRun(folder)
    scores = [trial.scores for trial in search.history if trial.params == search.params and not trial.error]
    return Result(
        search.params,
        scores[0] if scores else {},
        search.influence,
        lambda: resolve("pandas:read_csv")(latest_table(folder / "trials.csv")),
        lambda: stored.space,
        lambda: effects_of(folder),
        lambda: (stored.samples, stored.renders()),
        read_json(folder / "metrics.json"),
        evaluation["verdict"],
        evaluation["ship"] and folder / evaluation["ship"],
        evaluation["notes"],
    )
