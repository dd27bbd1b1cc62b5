"""`isptune compare RUN [RUN or SETTING]... [--set NAME=VALUE]`."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from isptune.config.parameter import Params
from isptune.errors import IsptuneError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="the run whose scenes and metrics are used")
    parser.add_argument(
        "others", type=Path, nargs="*", metavar="OTHER", help="a run's folder, a setting or a tuning file"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="add RUN's result with this value changed; repeat it to change several",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to write (default: RUN/compare)")
    parser.add_argument("--job", type=Path, metavar="JOB.yaml", help="RUN's job file, if it has moved")


def _changes(pairs: list[str]) -> Params:
    changes = {}
    for pair in pairs:
        name, _, text = (part.strip() for part in pair.rpartition("="))
        if not name or not text:
            raise IsptuneError(f"--set {pair}: expected NAME=VALUE")
        if name in changes:
            raise IsptuneError(f"--set: {name} is given twice; all --set options make one setting")
        try:
            changes[name] = YAML(typ="safe").load(text)
        except YAMLError:
            raise IsptuneError(f"--set {name}: {text!r} is not a number, a word or a list") from None
    return changes


def run(args: Namespace) -> None:
    from isptune.report.comparison import findings
    from isptune.report.words import for_terminal
    from isptune.steps.compare import FOLDER, compare

    out = args.out or args.run / FOLDER
    if not args.out and not os.access(args.run, os.W_OK):
        out = Path(f"{args.run.resolve().name}-{FOLDER}")
    comparison = compare([args.run, *args.others], _changes(args.set), out, args.job)
    print(*map(for_terminal, findings(comparison)), f"Report: {out / 'report.html'}", sep="\n")
