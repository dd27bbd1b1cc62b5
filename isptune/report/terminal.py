"""A result for the terminal: a short table, the notes, and one line on what to ship."""

from pathlib import Path
from typing import Any

from isptune.report.scores import limit_text
from isptune.report.words import UNITS, label, score
from isptune.results import HELD_OUT, Evaluation, read_evaluation

MOST_LINES = 12
"""Of limits, and of side effects. The report has them all."""


def _limit_row(limit: dict[str, Any]) -> list[str]:
    default, tuned = (score(limit[side], limit["metric"]) for side in ("default", "tuned"))
    spread = f" +/- {limit['spread']:.2g}" if "spread" in limit else ""
    stated = limit_text(limit).replace("≥", ">=").replace("≤", "<=")
    result = "pass" if limit["pass"] else f"FAIL{limit['remark'] and ': '}{limit['remark']}"
    return [stated + (limit["where"] and f" in {limit['where']}"), default, tuned + spread, result]


def _table(e: Evaluation) -> list[str]:
    limited, failing_first = (
        {limit["metric"] for limit in e["limits"]},
        sorted(e["limits"], key=lambda one: one["pass"]),
    )
    metrics = sorted(
        e["scores"]["tuned"].keys() - limited - {"loss"}, key=lambda name: (name != e["headline"], name)
    )
    rows = [[f"On {HELD_OUT[e['held_out']]}", "Default", "Tuned", ""]]
    for name in metrics:
        title = f"{label(name)} ({UNITS[name]})" if name in UNITS else label(name)
        rows.append([title, *(score(e["scores"][side][name], name) for side in ("default", "tuned")), ""])
    rows += map(_limit_row, failing_first[:MOST_LINES])
    name, first, second = (max(len(row[column]) for row in rows) for column in range(3))
    lines = [f"{row[0]:{name}}  {row[1]:>{first}}  {row[2]:>{second}}  {row[3]}".rstrip() for row in rows]
    if e["limits"]:
        lines.append(f"Limits met: {sum(limit['pass'] for limit in e['limits'])} of {len(e['limits'])}")
    return lines


def summary(folder: Path) -> str:
    e, report = read_evaluation(folder), f"Report: {folder / 'report.html'}"
    if e["kind"] != "tuning":
        return f"{e['verdict']}\n{report}"
    effects = [
        f"{'Cost' if one['cost_of'] else 'Harm'}: in {one['picture']}, {one['words']}."
        for one in sorted(e["side_effects"], key=lambda one: bool(one["cost_of"]))[:MOST_LINES]
    ]
    advice = f"Ship {folder / e['ship']}" if e["ship"] else f"Nothing to ship: {e['reason']}."
    lines = [
        *_table(e),
        *effects,
        *(f"Note: {note}" for note in e["advice"] + e["notes"]),
        report,
        f"{e['status']}. {advice}",
    ]
    # Consoles and logs need not have these signs.
    signs = {"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{EN DASH}": "-"}
    return "\n".join(lines).translate(str.maketrans(signs))
