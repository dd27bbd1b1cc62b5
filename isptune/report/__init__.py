"""Reports: single HTML files that need no network, made from a result folder and nothing else."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from isptune.io.files import write_text
from isptune.report import metaisp, tuning, words
from isptune.results import read_evaluation

KINDS = {"tuning": tuning, "metaisp": metaisp}
"""Each has `page(evaluation, folder)` for its template of the same name, and `summary(evaluation)`."""


def _write(path: Path, template: str, context: dict[str, Any]) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= words.FILTERS
    write_text(path, environment.get_template(f"{template}.html").render(context))


def write_report(folder: Path) -> None:
    """Write `folder`/report.html."""
    evaluation = read_evaluation(folder)
    kind = evaluation.get("kind", "tuning")
    _write(folder / "report.html", kind, {"e": evaluation, **KINDS[kind].page(evaluation, folder)})


def write_index(reports: Mapping[str, dict[str, Any]], path: Path) -> None:
    """Write a page about all results. `reports` maps the relative path of each report to its evaluation."""
    entries = [
        {"link": quote(link), "e": evaluation, **KINDS[evaluation.get("kind", "tuning")].summary(evaluation)}
        for link, evaluation in reports.items()
    ]
    _write(path, "index", {"entries": entries})
