"""Reports: single HTML files that need no network, made from a result folder and nothing else."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from isptune.io.files import write_text
from isptune.report import comparison, metaisp, scores, tuning, words
from isptune.results import current, read_evaluation

KINDS = {"tuning": tuning, "metaisp": metaisp}
"""Each has `page(evaluation, folder)` for its template of the same name, and `summary(evaluation)`."""

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= words.FILTERS
TEMPLATES.globals |= {f.__name__: f for f in (scores.winner, scores.margin, scores.limit_text)}


def html(template: str, context: dict[str, Any]) -> str:
    return TEMPLATES.get_template(f"{template}.html").render(context)


def write_report(folder: Path, index: str | None = None) -> None:
    """Write `folder`/report.html. `index` is the relative address of a page that lists it."""
    e = read_evaluation(folder)
    context = {"e": e, "index": index, **KINDS[e["kind"]].page(e, folder)}
    write_text(folder / "report.html", html(e["kind"], context))


def write_comparison(content: dict[str, Any], folder: Path) -> None:
    """Write `folder`/report.html for the `content` of its comparison.json."""
    write_text(folder / "report.html", html("comparison", comparison.page(content, folder)))


def write_index(reports: Mapping[str, dict[str, Any]], path: Path) -> None:
    """Write a page about all results. `reports` maps the relative path of each report to its evaluation."""
    evaluations = {link: current(e) for link, e in reports.items()}
    entries = [{"link": link, "e": e, **KINDS[e["kind"]].summary(e)} for link, e in evaluations.items()]
    write_text(path, html("index", {"entries": entries}))
