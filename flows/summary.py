"""What a run's page says: the verdicts, the scores, and what became of each stage."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isptune.io.files import read_json
from isptune.results import EVALUATION, summary

from .results import Results
from .scheduler import GOOD, Step

Scores = list[dict[str, Any]]
"""Rows of a table. Each has an `experiment` and a `score`, then a column for each setting that was scored."""


@dataclass(frozen=True)
class Verdict:
    """What an evaluation.json decided."""

    folder: Path
    status: str
    words: str
    ship: str | None
    missed: bool
    """Whether a limit fails."""

    @property
    def lines(self) -> list[str]:
        """As the terminal shows them."""
        return f"{self.folder.name}: {self.status}. {summary(self.folder)}".splitlines()


def text(value: object) -> str:
    """`value` as Markdown that shows it and does nothing else."""
    shown = f"{value:.5g}" if isinstance(value, float) else " ".join(str(value).split())
    return re.sub(r"[\\`*_\[\]<>|!#&~@:]", r"\\\g<0>", shown)


def table(rows: Sequence[dict[str, Any]]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [[text(column) for column in columns], ["---"] * len(columns)]
    lines += [[text(row.get(column, "")) for column in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _numbers(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], float]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _numbers(item, (*path, key))
    elif path and type(value) in (int, float):
        yield path, value


def _rows(name: str, file: Path) -> Scores:
    rows: dict[str, dict[str, Any]] = {}
    for (first, *rest), value in _numbers(read_json(file) if file.suffix == ".json" else {}):
        setting, score = (first, " ".join(rest)) if rest else ("value", first)
        rows.setdefault(score, {"experiment": name, "score": score})[setting] = value
    return list(rows.values())


def verdicts(results: Results) -> list[Verdict]:
    found = {file.parent: read_json(file) for file in results.files if file.name == EVALUATION}
    return [
        Verdict(
            folder,
            e["status"],
            e["verdict"],
            e.get("setting"),
            missed=not all(limit["passed"] for limit in e.get("limits", [])),
        )
        for folder, e in found.items()
        if isinstance(e, dict) and {"version", "status", "verdict"} <= e.keys()
    ]


def markdown(verdict: Verdict, results: Results) -> str:
    """The verdict, links to the report and to the file to ship, and the rest of what the terminal shows."""
    files = {"Open the report": "report.html", f"Download {verdict.ship}": verdict.ship}
    links = [
        f"[{text(label)}]({results.link(verdict.folder / file)})"
        for label, file in files.items()
        if file and results.address is not None and (verdict.folder / file).is_file()
    ]
    title = f"## {text(verdict.folder.name)}: {text(verdict.status)}"
    return "\n\n".join([title, text(verdict.words), " · ".join(links), *map(text, verdict.lines[1:])])


def scores(steps: Iterable[Step], verdicts: Iterable[Verdict]) -> Scores:
    """From the `metrics` files of the stages that are up to date, each with its experiment's status."""
    statuses = {each.folder.name: {"status": each.status} for each in verdicts}
    files = [(step.node, file) for step in steps if step.status in GOOD for file in step.node.metrics]
    return [
        row | statuses.get(file.parent.name, {})
        for node, file in files
        for row in _rows(node.entry or node.name, file)
    ]


def stages(steps: Iterable[Step]) -> str:
    return table(
        [
            {
                "stage": step.node.name,
                "pool": step.pool or step.node.pool or "",
                "outcome": f"{step.status}: {step.error}" if step.error else step.status,
                "worker": step.worker,
                "seconds": round(step.run.total_run_time.total_seconds(), 1) if step.run else "",
            }
            for step in steps
        ]
    )
