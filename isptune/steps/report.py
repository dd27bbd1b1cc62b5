"""The `report` step."""

from isptune.report import write_report
from isptune.steps.run import Run


def report(run: Run) -> None:
    write_report(run.folder)
