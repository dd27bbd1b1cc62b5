"""What the report of a tuning job shows, worked out from its evaluation."""

from pathlib import Path
from typing import Any

from isptune.report import parameters, spec, tuning_charts
from isptune.report.pictures import Shot, overview, viewer
from isptune.report.scores import gain_row, interval_text, limit_text, margin_text, status, tone
from isptune.report.words import change, count, duration, label, score, unit
from isptune.results import HELD_OUT, Evaluation

MAX_SAMPLES = 200
COVER = 500
"""The longest side of the pictures at the top."""
MISSED_NAMED = 3
LAYERS = {"default": "Default", "tuned": "Tuned", "target": "Target"}
RIVALS = {"unet": "U-Net alone", "single": "One setting"}


def _metric_row(e: Evaluation, metric: str) -> dict[str, Any]:
    return gain_row(metric, e["gains"][metric], e["higher_is_better"][metric])


def _samples(e: Evaluation, metric: str) -> dict[str, Any]:
    """Each sample's change, worst first. A score of the whole set gives way to one that samples have."""
    scored = {name for sample in e["samples"] for name in sample["default"].keys() & sample["tuned"].keys()}
    metric = metric if metric in scored else "loss"
    rows = []
    for sample in e["samples"]:
        before, after = (sample[side].get(metric) for side in ("default", "tuned"))
        difference = None if before is None or after is None else after - before
        colour = tone(difference, e["higher_is_better"][metric])
        rows.append(sample | {"before": before, "after": after, "change": difference, "tone": colour})
    sign = 1 if e["higher_is_better"][metric] else -1
    rows.sort(key=lambda row: (not row["worse"], sign * (row["change"] or 0)))
    reach = max((abs(row["change"] or 0) for row in rows), default=0) or 1
    return {
        "metric": metric,
        "rows": rows,
        "shown": MAX_SAMPLES,
        "reach": reach,
        "worse": sum(row["worse"] for row in rows),
    }


def _front(e: Evaluation) -> list[dict[str, Any]]:
    """The trade-off's points, each with the settings that beat it on both held-out scores."""
    between = e["front"]["between"]

    def merits(scores: dict[str, float]) -> list[float]:
        return [scores[metric] * (1 if e["higher_is_better"][metric] else -1) for metric in between]

    others = {f"point {point['point']}": merits(point["scores"]) for point in e["front"]["points"]}
    others |= {f"the {side} setting": merits(e["scores"][side]) for side in ("default", "tuned")}
    points = []
    for point in e["front"]["points"]:
        own = merits(point["scores"])
        better = [name for name, (x, y) in others.items() if x >= own[0] and y >= own[1] and [x, y] != own]
        points.append(point | {"beaten_by": better})
    return points


def _limits_tile(limits: list[dict[str, Any]]) -> tuple[str, str, str, str]:
    missed = [
        f"{limit_text(limit)}{limit['where'] and ' in ' + limit['where']}: "
        f"is {score(limit['tuned'], limit['metric'])}"
        for limit in limits
        if not limit["pass"]
    ]
    note = "; ".join(missed[:MISSED_NAMED]) + ("; …" if missed[MISSED_NAMED:] else "")
    met = f"{len(limits) - len(missed)} of {len(limits)} met"
    return "Limits", met, note or "on the tuned setting", "bad" if missed else "good"


def _spent(e: Evaluation) -> str:
    """What the search cost. Ask and tell do not time the ISP."""
    parts = [f"{e['failed']:,} failed"] if e["failed"] else []
    if e["renders"]:
        failed = f", of which {e['failed_renders']:,} failed" if e["failed_renders"] else ""
        parts.append(count(e["renders"], "random setting") + failed)
    if e["isp_seconds"]:
        parts.append(f"{duration(e['isp_seconds'])} of ISP time")
    return "; ".join(parts)


def _headline_tiles(e: Evaluation) -> list[tuple[str, str, str, str]]:
    metric = e["headline"]
    before, after = (e["scores"][side][metric] for side in ("default", "tuned"))
    if not e["objective"]:
        margins = f"{margin_text(before)} → {margin_text(after)}"
        return [("Narrowest margin", margins, "default → tuned, as a share of the limit", "")]
    row = _metric_row(e, metric)
    return [
        (
            label(metric),
            f"{score(before, metric)} → {score(after, metric)}{unit(metric)}",
            "default → tuned",
            "",
        ),
        ("Change", change(row["mean"], metric) + unit(metric), interval_text(row), row["tone"]),
    ]


def summary(e: Evaluation) -> dict[str, Any]:
    """The status and the headline figures, for the top of the report and for the index."""
    tiles = [*_headline_tiles(e), ("Trials", f"{e['trials']:,}", _spent(e), "")]
    if e["limits"]:
        tiles.append(_limits_tile(e["limits"]))
    return {"status": status(e["status"]), "tiles": tiles, "subject": "ISP tuning"}


def _cover(e: Evaluation, samples: list[Evaluation], folder: Path) -> dict[str, Any] | None:
    """A typical picture, before and after: the middle one by its gain, and whole if any is."""
    pictured = [row for row in samples + e["previews"] if row["pictures"]]
    if not (rows := [row for row in pictured if not row.get("view")] or pictured):
        return None
    row = rows[len(rows) // 2]
    return row | {side: overview(folder / row["pictures"][side], COVER) for side in ("default", "tuned")}


def page(e: Evaluation, folder: Path) -> dict[str, Any]:
    headline = e["headline"]
    samples = _samples(e, headline)
    metric = samples["metric"]
    effects: dict[str, list[str]] = {}
    for effect in e["side_effects"]:
        effects.setdefault(effect["picture"], []).append(effect["words"])

    def shot(row: dict[str, Any], *notes: str | None) -> Shot:
        own = effects.get(row["name"], [])
        return Shot(
            row["name"],
            "; ".join([*filter(None, notes), *own]),
            row.get("worse") or bool(own),
            row["pictures"],
        )

    def score_note(row: dict[str, Any]) -> str | None:
        return f"{label(metric)} {change(row['change'], metric)}{unit(metric)}" if e["objective"] else None

    shots = [shot(row, score_note(row), row["view"]) for row in samples["rows"] if row["pictures"]]
    shots += [shot(row, "Preview") for row in e["previews"] if row["pictures"]]
    points = e["front"] and _front(e)
    layers = LAYERS | {f"point {one['point']}": f"Point {one['point']}" for one in points or ()}
    # With one term or none, the objective only repeats another row.
    metrics = [
        name for name in e["scores"]["tuned"] if name != "loss" or (headline == "loss" and e["objective"])
    ]
    return summary(e) | {
        "where": HELD_OUT[e["held_out"]],
        "metrics": [_metric_row(e, name) for name in sorted(metrics, key=lambda name: name != headline)],
        "rivals": {name: text for name, text in RIVALS.items() if name in e["scores"]},
        "samples": samples,
        "viewer": viewer(shots, layers, folder),
        "cover": _cover(e, samples["rows"], folder),
        "parameters": parameters.rows(e),
        "arrays": parameters.drawings(e),
        "captures": spec.captures(e, folder),
        "convergence": tuning_charts.convergence(e["history"]),
        "calibration": tuning_charts.calibration(e["history"]),
        "points": points,
        "front": points and tuning_charts.front(e["front"]["between"], points, e["scores"]),
        "landscapes": [tuning_charts.landscape(curve) for curve in e["landscapes"]],
    }
