"""Run the test-function study, and print both tables.

python benchmarks/functions.py [--out DIR] [--evaluations N] [--bayesian-evaluations N]
"""

import argparse
from pathlib import Path

from isptune.config.study import StudyOptions
from isptune.studies import run_study

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], argument_default=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, default=Path("runs/functions"))
    parser.add_argument("--evaluations", type=int)
    parser.add_argument("--bayesian-evaluations", type=int)
    options = vars(parser.parse_args())
    folder = options.pop("out")
    for name in run_study(StudyOptions(**options), folder):
        print(name, (folder / "tables" / f"{name}.csv").read_text(), sep="\n")
