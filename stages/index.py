"""Write the page that links to every report."""

from isptune.errors import plain_errors
from isptune.io.files import read_json
from isptune.report import write_index

from .entry import DATA

if __name__ == "__main__":
    with plain_errors():
        names = read_json(DATA / "plan" / "index.json")["names"]
        reports = {f"{name}/report.html": read_json(DATA / "summaries" / f"{name}.json") for name in names}
        write_index(reports, DATA / "index.html")
        print(f"The reports are linked from {DATA / 'index.html'}")
