"""What a run's page says: the verdicts, the scores, and what became of each stage."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from isptune.io.files import read_json
from isptune.report.terminal import summary
from isptune.results import EVALUATION

from .scheduler import GOOD, Step

Scores = list[dict[str, Any]]
"""Rows of a table. Each has an `experiment` and a `score`, then a column for each setting that was scored."""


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


def evaluations(steps: Iterable[Step]) -> dict[Path, dict[str, Any]]:
    """By their folder. A stage that failed or was skipped may have left an old one, which is passed over."""
    files = [file for step in steps if step.status in GOOD for file in step.node.outputs]
    found = {file.parent: read_json(file) for file in files if file.name == EVALUATION}
    return {
        folder: e for folder, e in found.items() if isinstance(e, dict) and {"version", "verdict"} <= e.keys()
    }


def verdict(folder: Path, evaluation: dict[str, Any]) -> list[str]:
    """The report's own words, and where it and the file that earned them are."""
    return f"{folder.name}: {summary(folder)}".splitlines()


def scores(steps: Iterable[Step], evaluations: dict[Path, dict[str, Any]]) -> Scores:
    """From the `metrics` files of the stages that are up to date, each with its experiment's status."""
    statuses = {folder: {"status": e["status"]} for folder, e in evaluations.items() if "status" in e}
    files = [(step.node, file) for step in steps if step.status in GOOD for file in step.node.metrics]
    return [
        row | statuses.get(file.parent, {})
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
