"""What a run's page says: the verdicts, the scores, and what became of each stage."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from isptune.io.files import read_json
from isptune.report.terminal import summary
from isptune.results import Evaluation

from .scheduler import GOOD, Step
from .workspace.clone import Clone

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


def verdict(folder: Path, evaluation: Evaluation) -> str:
    """The decision first, and then what `isptune tune` would print."""
    rest = summary(folder).removeprefix(f"{evaluation['verdict']}\n")
    return f"{folder.name}: {evaluation['status']}. {evaluation['verdict']}\n{rest}"


def markdown(folder: Path, evaluation: Evaluation, clone: Clone) -> str:
    """The same, with links to the report and to any file to ship."""
    ship = evaluation.get("ship")
    ship = f"{ship}.zip" if ship and (folder / ship).is_dir() else ship
    files = {"Open the report": "report.html", f"Download {ship}": ship}
    links = [
        f"[{text(label)}]({link})"
        for label, file in files.items()
        if file and (link := clone.link(folder / file))
    ]
    title = f"## {text(folder.name)}: {text(evaluation['status'])}"
    code = "\n".join(f"    {line}" for line in summary(folder).splitlines())
    return "\n\n".join([title, text(evaluation["verdict"]), " · ".join(links), code])


def scores(steps: Iterable[Step], evaluations: dict[Path, Evaluation]) -> Scores:
    """From the `metrics` files of the stages that are up to date, each with its experiment's status."""
    statuses = {folder.name: {"status": e["status"]} for folder, e in evaluations.items()}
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
