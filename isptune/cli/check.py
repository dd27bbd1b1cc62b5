"""`isptune check JOB`."""

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from isptune.job.tuning import read_job


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("job", type=Path, metavar="JOB.yaml")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where the run will go, to see if it fits there"
    )


def run(args: Namespace) -> None:
    job = read_job(args.job)
    from isptune.job.checks import check_job
    from isptune.job.run import Run
    from isptune.steps.check import check

    disk = args.out and next(path for path in (args.out, *args.out.absolute().parents) if path.is_dir())
    with tempfile.TemporaryDirectory(prefix=".isptune-check-", dir=disk) as folder:
        scratch = Run(job, Path(folder), str(args.job))
        check_job(scratch)
        with scratch:
            print("\n".join(check(scratch)))
