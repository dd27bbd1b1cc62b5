"""Write the page that links to every report."""

from filelock import FileLock

from isptune.errors import plain_errors
from isptune.io.files import read_json
from isptune.report import write_index

from .entry import DATA

INDEX = DATA / "index.html"


def index() -> None:
    with FileLock(DATA / ".index.lock"):  # Reports may be written side by side.
        paths = {
            n: DATA / "summaries" / f"{n}.json" for n in read_json(DATA / "plan" / "index.json")["names"]
        }
        write_index(
            {f"{n}/report.html": read_json(path) for n, path in paths.items() if path.exists()}, INDEX
        )


if __name__ == "__main__":
    with plain_errors():
        index()
        print(f"The reports are linked from {INDEX}")
