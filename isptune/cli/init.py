"""`isptune init DIR`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from shlex import quote

from isptune.workspace import create


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")


def run(args: Namespace) -> None:
    create(args.folder)
    print(f"Next:\n  cd {quote(str(args.folder))}\n  dvc repro\nThe report will be data/index.html.")
