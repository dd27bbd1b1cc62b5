"""A result for the terminal: a short table, the notes, and one line on what to ship."""

from collections.abc import Iterator
from pathlib import Path

from isptune.report.scores import limit_text, rivals
from isptune.report.words import UNITS, for_terminal, label, score
from isptune.results import HELD_OUT, Evaluation, read_evaluation

MOST_LINES = 12
"""Of limits, and of side effects. The report has them all."""
SIDES = "default", "tuned"


def _rows(e: Evaluation) -> Iterator[list[str]]:
    """The metrics that have no limit, and then the limits, with those that fail first."""
    columns = {"default": "Default", **({} if e["limits"] else rivals(e)), "tuned": "Tuned"}
    yield [f"On {HELD_OUT[e['held_out']]}", *columns.values(), ""]
    metrics = e["scores"]["tuned"].keys() - {limit["metric"] for limit in e["limits"]} - {"loss"}
    for name in sorted(metrics, key=lambda name: (name != e["headline"], name)):
        title = f"{label(name)} ({UNITS[name]})" if name in UNITS else label(name)
        yield [title, *(score(e["scores"][side].get(name), name) for side in columns), ""]
    for limit in sorted(e["limits"], key=lambda one: one["pass"])[:MOST_LINES]:
        default, tuned = (score(limit[side], limit["metric"]) for side in SIDES)
        spread = f" +/- {limit['spread']:.2g}" if "spread" in limit else ""
        result = "pass" if limit["pass"] else f"FAIL{limit['remark'] and ': '}{limit['remark']}"
        yield [for_terminal(limit_text(limit)), default, tuned + spread, result]


def summary(folder: Path) -> str:
    e, report = read_evaluation(folder), f"Report: {folder / 'report.html'}"
    if e["kind"] != "tuning":
        return f"{e['verdict']}\n{report}"
    rows = list(_rows(e))
    left, *widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [
        "  ".join([name.ljust(left), *map(str.rjust, cells, widths), result]).rstrip()
        for name, *cells, result in rows
    ]
    if e["limits"]:
        lines.append(f"Limits met: {sum(limit['pass'] for limit in e['limits'])} of {len(e['limits'])}")
    for one in sorted(e["side_effects"], key=lambda one: bool(one["cost_of"]))[:MOST_LINES]:
        lines.append(f"{'Cost' if one['cost_of'] else 'Harm'}: in {one['picture']}, {one['words']}.")
    lines += [f"Note: {note}" for note in e["advice"] + e["notes"]]
    outcome = f"Ship {folder / e['ship']}" if e["ship"] else f"Nothing to ship: {e['reason']}."
    return for_terminal("\n".join([*lines, report, f"{e['status']}. {outcome}"]))
