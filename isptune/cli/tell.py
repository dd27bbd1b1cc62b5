"""`isptune tell JOB --out DIR`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from isptune.cli import tune


def configure(parser: ArgumentParser) -> None:
    tune.configure(parser)
    answer = parser.add_mutually_exclusive_group()
    answer.add_argument(
        "--images",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="default: the outputs that ask named",
    )
    answer.add_argument(
        "--failed", nargs="?", const="it failed", metavar="WHY", help="the setting gave no image"
    )


def run(args: Namespace) -> None:
    opened = tune.open_run(args, driven=True)
    from isptune.steps.ask_tell import tell

    tell(opened, args.images, args.failed)
