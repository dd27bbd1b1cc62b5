"""Run the test-function study, and print both tables. The options are the keys of an entry of `studies:`.

python benchmarks/functions.py [--out DIR] [--evaluations N] [--methods NAME ...]
"""

import argparse
from pathlib import Path

from isptune.config.base import parse
from isptune.config.study import StudyOptions
from isptune.errors import plain_errors
from isptune.studies import run_study

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], argument_default=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, default=Path("runs/functions"))
    for key, field in StudyOptions.model_fields.items():
        kind = {"type": int} if field.annotation is int else {"nargs": "+"}
        parser.add_argument(f"--{key.replace('_', '-')}", help=field.description, **kind)
    options = vars(parser.parse_args())
    folder = options.pop("out")
    with plain_errors():
        for name in run_study(parse(StudyOptions, options, "the study"), folder):
            print(name, (folder / "tables" / f"{name}.csv").read_text(), sep="\n")
