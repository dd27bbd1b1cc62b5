"""The `report` stage."""

from isptune.job.run import Run
from isptune.report import write_report


def report(run: Run) -> None:
    write_report(run.folder)
