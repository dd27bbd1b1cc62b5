"""The `refine` stage: measure the ISP, cut the regions to suit it, and search."""

from functools import partial

from isptune.checks.session import Checks
from isptune.config.yamlfile import yaml_text
from isptune.io.files import write_text
from isptune.io.tables import write_table
from isptune.job.run import Run
from isptune.regions.frames import Frames
from isptune.search.job import planned_trials, search_job
from isptune.search.result import write_search
from isptune.upgrade.trials import take_over_trials


def refine(run: Run) -> None:
    """Write best.yaml, trials.csv and search.json."""
    take_over_trials(checks := Checks(Frames(run, "train"), planned_trials(run.job)))
    search, rows = checks.steady(partial(search_job, checks))
    if rows:
        write_table(run.folder / "trials.csv", rows)
    else:
        write_text(run.folder / "trials.csv", "trial,loss,best\n")
    write_search(run.folder, search)
    write_text(run.folder / "best.yaml", yaml_text(search.params))
