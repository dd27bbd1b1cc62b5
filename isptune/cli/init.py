"""`isptune init DIR`."""

import shlex
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from isptune.workspace import create


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")


def run(args: Namespace) -> None:
    create(args.folder)
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    print(f"Next:\n  {join(['cd', str(args.folder)])}\n  dvc repro\nThe report will be data/index.html.")
