"""Write the report of an experiment or a model, and its summary for the index."""

import sys

from isptune.errors import plain_errors
from isptune.io.files import read_json, write_json
from isptune.report import write_report

from .entry import DATA

if __name__ == "__main__":
    with plain_errors():
        folder = DATA / sys.argv[1]
        write_report(folder)
        evaluation = read_json(folder / "evaluation.json")
        write_json(DATA / "summaries" / f"{folder.name}.json", evaluation)
        print(f"{folder.name}: {evaluation['verdict']}")
