"""`isptune match PROGRAM FOLDER`: from a folder of RAW files to a profile with the camera's own look."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from isptune.cli import draft, tune
from isptune.job.developers import DEVELOPERS
from isptune.results import read_evaluation


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("program", type=str.lower, choices=DEVELOPERS)
    parser.add_argument(
        "folder", type=Path, metavar="FOLDER", help="RAW files of one camera and picture style"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to work (default: FOLDER-PROGRAM, here)"
    )


def run(args: Namespace) -> None:
    out = args.out or Path(f"{args.folder.resolve().name}-{args.program}")
    developer = DEVELOPERS[args.program]
    draft.run(Namespace(source=Path(args.program), out=out / "job.yaml", data=args.folder))
    tune.run(Namespace(job=out / "job.yaml", out=out / "run"))
    if read_evaluation(out / "run")["improved"]:
        tuned = out / "run" / "tuned" / developer.file
        print(developer.install.format(file=tuned, style=tuned.with_suffix(".dtstyle")))
