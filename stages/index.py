"""The page that links to every report, and each entry's report with its summary for that page."""

from pathlib import Path

from filelock import FileLock

from isptune.errors import plain_errors
from isptune.io.files import read_json, write_json
from isptune.report import write_index, write_report
from isptune.report.terminal import summary

from . import DATA

INDEX = DATA / "index.html"


def index() -> None:
    with FileLock(DATA / ".index.lock"):  # Reports may be written side by side.
        names = read_json(DATA / "plan" / "index.json")["names"]
        paths = {f"{name}/report.html": DATA / "summaries" / f"{name}.json" for name in names}
        write_index({report: read_json(path) for report, path in paths.items() if path.exists()}, INDEX)


def report(folder: Path) -> None:
    write_report(folder, index=f"../{INDEX.name}")
    write_json(DATA / "summaries" / f"{folder.name}.json", read_json(folder / "evaluation.json"))
    if INDEX.exists():  # A run of this one entry does not reach the `index` stage.
        index()
    print(f"{folder.name}: {summary(folder)}")


if __name__ == "__main__":
    with plain_errors():
        index()
        print(f"The reports are linked from {INDEX}")
