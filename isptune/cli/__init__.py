"""The `isptune` command. Each subcommand is a module here with `configure(parser)` and `run(args)`."""

import argparse
import io
import sys
from collections.abc import Sequence

from isptune.errors import plain_errors
from isptune.registry import resolve
from isptune.version import __version__

COMMANDS = {
    "tune": "tune an ISP as a job file describes; run it again to resume",
    "check": "test the ISP and the data as `tune` does, and estimate the run's time and disk",
    "draft": "write a job to edit, with a tuning file's numbers as its parameters",
    "match": "give RawTherapee or darktable the look of a camera's own JPEGs",
    "measure": "find the charts in pictures, and print their image-quality metrics",
    "compare": "render runs and settings side by side on the real ISP, as one report",
    "explore": "open a local page with live sliders for a run",
    "ask": "print the next setting to try, for a rig that something else drives",
    "tell": "hand in the images that a setting gave",
    "export": "write a result as JSON, YAML, CSV, a C header or into a tuning file",
    "init": "create a git and DVC workspace with a starter experiment",
    "align": "warp a picture onto another camera's picture of the same scene",
    "develop": "render a RAW file in a look that MetaISP has learned",
    "chart": "write the test chart and the patterns that calibrate it",
    "calibrate": "turn captures of the chart and patterns into a per-pixel target",
    "serve": "run a Prefect server and workers for this workspace",
    "worker": "add a worker in this clone to a Prefect server",
    "run": "start a pipeline run on a Prefect server, and bring its result home",
    "fetch": "get the dvc.lock and the outputs of a finished run",
}


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console may lack the letters of a file's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="isptune", description="Tune a black-box camera ISP.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    with plain_errors():
        for name, summary in COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=summary)
            if words[:1] == [name]:
                module = resolve(f"isptune.cli.{name}")
                module.configure(command)
        args = parser.parse_args(words)
        module.run(args)
