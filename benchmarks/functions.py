"""Run the test-function study at its defaults, and print both tables.

python benchmarks/functions.py [--out DIR]
"""

import argparse
from pathlib import Path

from isptune.config.study import StudyOptions
from isptune.studies import run_study

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("runs/functions"))
    folder = parser.parse_args().out
    for name in run_study(StudyOptions(), folder):
        print(name, (folder / "tables" / f"{name}.csv").read_text(), sep="\n")
