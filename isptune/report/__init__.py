"""Reports: single HTML files that need no network, made from a result folder and nothing else."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from isptune.io.files import write_text
from isptune.report import comparison, metaisp, scores, tuning, words
from isptune.results import current, read_evaluation

KINDS = {"tuning": tuning, "metaisp": metaisp}
"""Each has `page(evaluation, folder)` for its template of the same name, and `summary(evaluation)`."""


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= words.FILTERS
    environment.globals |= {f.__name__: f for f in (scores.winner, scores.margin, scores.limit_text)}
    return environment


def html(template: str, context: dict[str, Any]) -> str:
    return _templates().get_template(f"{template}.html").render(context)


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
    entries = [
        {
            "link": quote(link),
            "folder": link.removesuffix("report.html"),
            "e": e,
            **KINDS[e["kind"]].summary(e),
        }
        for link, e in zip(reports, map(current, reports.values()), strict=True)
    ]
    write_text(path, html("index", {"entries": entries}))
