"""What the report of a tuning job shows, worked out from its evaluation."""

import math
from pathlib import Path
from typing import Any

from isptune.report import tuning_charts
from isptune.report.pictures import Shot, viewer
from isptune.report.words import change, count, duration, label, score, unit
from isptune.results import HELD_OUT

MAX_SAMPLES = 200
LAYERS = {"default": "Default", "tuned": "Tuned", "target": "Target"}
RIVALS = {"unet": "U-Net alone", "single": "One setting"}
TONES = {"Better": "good", "No gain": "bad", "No effect": "bad", "Fails a limit": "bad"}
"""Every other status is a warning."""
Evaluation = dict[str, Any]


def _tone(e: Evaluation, metric: str, difference: float | None) -> str:
    if not difference:
        return ""
    return "good" if (difference > 0) == e["higher_is_better"][metric] else "bad"


def _metric_row(e: Evaluation, metric: str) -> dict[str, Any]:
    """A score's change, with its interval placed on a line from 0 to 100 that has no change at 50."""
    gain = e["gains"][metric]
    sure = gain["low"] is not None
    ends = [gain["low"], gain["mean"], gain["high"]] if sure else [gain["mean"]] * 3
    reach = max(map(abs, ends)) or 1
    return gain | {
        "metric": metric,
        "tone": "" if sure and gain["low"] <= 0 <= gain["high"] else _tone(e, metric, gain["mean"]),
        "places": [round(50 + 46 * end / reach, 1) for end in ends],
    }


def _samples(e: Evaluation, metric: str) -> dict[str, Any]:
    """Each sample's change, worst first. A score of the whole set gives way to one that samples have."""
    scored = {name for sample in e["samples"] for name in sample["default"].keys() & sample["tuned"].keys()}
    metric = metric if metric in scored else "loss"
    rows = []
    for sample in e["samples"]:
        before, after = (sample[side].get(metric) for side in ("default", "tuned"))
        difference = None if before is None or after is None else after - before
        rows.append(
            sample
            | {"before": before, "after": after, "change": difference, "tone": _tone(e, metric, difference)}
        )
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


def _place(parameter: dict[str, Any], side: str) -> float | None:
    """Where a value lies in its range, from 0 to 100."""
    low, high, at = parameter["low"], parameter["high"], parameter[side]
    if low is None or low == high:
        return None
    if parameter.get("log"):
        low, high, at = map(math.log, (low, high, at))
    return round(100 * (at - low) / (high - low), 1)


def _parameters(e: Evaluation) -> list[dict[str, Any]]:
    rows = sorted(e["parameters"], key=lambda row: (row["frozen"], -(row["influence"] or 0)))
    most = max((row["influence"] or 0 for row in rows), default=0) or 1
    return [
        row
        | {
            "places": [_place(row, "default"), _place(row, "tuned")],
            "bar": 100 * (row["influence"] or 0) / most,
        }
        for row in rows
    ]


def _spent(e: Evaluation) -> str:
    """What the search cost. Ask and tell do not time the ISP."""
    parts = [f"{e['failed']:,} failed"] if e["failed"] else []
    if e["renders"]:
        failed = f", of which {e['failed_renders']:,} failed" if e["failed_renders"] else ""
        parts.append(count(e["renders"], "random setting") + failed)
    if e["isp_seconds"]:
        parts.append(f"{duration(e['isp_seconds'])} of ISP time")
    return "; ".join(parts)


def summary(e: Evaluation) -> dict[str, Any]:
    """The status and the headline figures, for the top of the report and for the index."""
    metric = e["headline"]
    row = _metric_row(e, metric)
    before, after = (score(e["scores"][side][metric], metric) for side in ("default", "tuned"))
    failed = sum(not limit["passed"] for limit in e["limits"])
    interval = "no interval from one picture" if row["count"] == 1 else "no interval for this score"
    if row["low"] is not None:
        interval = f"95% interval {change(row['low'], metric)} to {change(row['high'], metric)}"
    tiles = [
        (label(metric), f"{before} → {after}{unit(metric)}", "default → tuned", ""),
        ("Change", change(row["mean"], metric) + unit(metric), interval, row["tone"]),
        ("Trials", f"{e['trials']:,}", _spent(e), ""),
    ]
    if e["limits"]:
        met = f"{len(e['limits']) - failed} of {len(e['limits'])} met"
        tiles.append(("Limits", met, "on the tuned setting", "bad" if failed else "good"))
    return {"status": (TONES.get(e["status"], "warn"), e["status"]), "tiles": tiles, "subject": "ISP tuning"}


def page(e: Evaluation, folder: Path) -> dict[str, Any]:
    headline = e["headline"]
    samples = _samples(e, headline)
    metric = samples["metric"]
    shots = [
        Shot(
            row["name"],
            f"{label(metric)} {change(row['change'], metric)}{unit(metric)}",
            row["worse"],
            row["pictures"],
        )
        for row in samples["rows"]
        if row["pictures"]
    ]
    # With one term, the objective only repeats that term's row.
    metrics = [name for name in e["scores"]["tuned"] if name != "loss" or headline == "loss"]
    return summary(e) | {
        "where": HELD_OUT[e["held_out"]],
        "metrics": [_metric_row(e, name) for name in sorted(metrics, key=lambda name: name != headline)],
        "rivals": {name: text for name, text in RIVALS.items() if name in e["scores"]},
        "samples": samples,
        "viewer": viewer(shots, LAYERS, folder),
        "parameters": _parameters(e),
        "convergence": tuning_charts.convergence(e["history"]),
        "calibration": tuning_charts.calibration(e["history"]),
        "front": e["front"] and tuning_charts.front(e["front"], e["scores"]),
        "landscapes": [tuning_charts.landscape(curve) for curve in e["landscapes"]],
    }
