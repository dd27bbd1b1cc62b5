"""Write the report of an experiment or a model, and its summary for the index."""

import sys

from isptune.errors import plain_errors
from isptune.io.files import read_json, write_json
from isptune.report import write_report
from isptune.report.terminal import summary

from .entry import DATA
from .index import INDEX, index

if __name__ == "__main__":
    with plain_errors():
        folder = DATA / sys.argv[1]
        write_report(folder, index=f"../{INDEX.name}")
        write_json(DATA / "summaries" / f"{folder.name}.json", read_json(folder / "evaluation.json"))
        if INDEX.exists():  # A run of this one entry does not reach the `index` stage.
            index()
        print(f"{folder.name}: {summary(folder)}")
