"""`isptune tune JOB --out DIR`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from isptune.job.tuning import read_job

if TYPE_CHECKING:
    from isptune.job.run import Run


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("job", type=Path, metavar="JOB.yaml")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="folder for results and journals"
    )


def open_run(args: Namespace, driven: bool = False) -> "Run":
    job = read_job(args.job)
    from isptune.job.run import Run

    return Run(job, args.out, str(args.job), driven)


def run(args: Namespace) -> None:
    opened = open_run(args)
    from isptune.report.terminal import summary
    from isptune.steps.sequence import run_steps

    run_steps(opened)
    print(summary(args.out))
