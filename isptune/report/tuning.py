"""What the report of a tuning job shows, worked out from its evaluation."""

from math import inf
from pathlib import Path
from typing import Any

from isptune.report import parameters, spec, tuning_charts, unet
from isptune.report.pictures import Shot, overview, viewer
from isptune.report.scores import (
    gain_row,
    interval_text,
    limit_text,
    margin,
    rivals,
    shown_metrics,
    status,
    tone,
)
from isptune.report.words import change, count, duration, label, listed, score, unit, value
from isptune.results import HELD_OUT, Evaluation

COVER = 500
"""The longest side of the pictures at the top."""
MISSED_NAMED = 3
SIDES = "default", "tuned"
LAYERS = {"default": "Default", "tuned": "Tuned", "target": "Target"}
Row = dict[str, Any]
Tile = tuple[str, str, str, str]
"""A name, a figure, a note and a colour."""


def _metric_row(e: Evaluation, metric: str) -> Row:
    return gain_row(metric, e["gains"][metric], e["higher_is_better"][metric])


def _headline_tiles(e: Evaluation) -> list[Tile]:
    metric = e["headline"]
    before, after = (score(e["scores"][side][metric], metric) for side in SIDES)
    row = _metric_row(e, metric)
    tiles = [
        (label(metric), f"{before} → {after}{unit(metric)}", "default → tuned", ""),
        ("Change", change(row["mean"], metric) + unit(metric), interval_text(row), row["tone"]),
    ]
    if worse := sum(one["worse"] for one in e["samples"]):
        knots = [value(e["table"]["knots"][n]) for n, knot in enumerate(e.get("knots", [])) if knot["worse"]]
        note = f"at {label(e['table']['column'])} {listed(knots)}" if knots else "by the objective"
        tiles.append(("Pictures that got worse", f"{worse} of {len(e['samples'])}", note, "warn"))
    return tiles


def _margin_tile(limits: list[Row]) -> Tile:
    before, after = (min(margin(limit, side, share=True) for limit in limits) for side in SIDES)
    line = min(limits, key=lambda limit: margin(limit, "tuned", share=True))
    margins = f"{before:+z.0%} → {after:+z.0%}".replace("-", "\N{MINUS SIGN}")
    note = f"default → tuned. It is now that of {limit_text(line)}"
    return "Narrowest margin, as a share of the limit", margins, note, ""


def _limits_tile(limits: list[Row]) -> Tile:
    missed = [one for one in limits if not one["pass"]]
    named = [f"{limit_text(one)}: is {score(one['tuned'], one['metric'])}" for one in missed[:MISSED_NAMED]]
    note = "; ".join(named) + ("; …" if missed[MISSED_NAMED:] else "")
    met = f"{len(limits) - len(missed)} of {len(limits)} met"
    return "Limits", met, note or "on the tuned setting", "bad" if missed else "good"


def _trials_tile(e: Evaluation) -> Tile:
    """What the search cost. Ask and tell do not time the ISP."""
    parts = [f"{e['failed']:,} failed"] if e["failed"] else []
    if e["renders"]:
        failed = f", of which {e['failed_renders']:,} failed" if e["failed_renders"] else ""
        parts.append(count(e["renders"], "random setting") + failed)
    if e["isp_seconds"]:
        parts.append(f"{duration(e['isp_seconds'])} of ISP time")
    return "Trials", f"{e['trials']:,}", "; ".join(parts), ""


def summary(e: Evaluation) -> Row:
    """The status and the headline figures, for the top of the report and for the index."""
    tiles = _headline_tiles(e) if e["objective"] else []
    if limits := e["limits"]:
        tiles += [_limits_tile(limits)] if tiles else [_limits_tile(limits), _margin_tile(limits)]
    return {"status": status(e["status"]), "tiles": [*tiles, _trials_tile(e)], "subject": "ISP tuning"}


def _samples(e: Evaluation, metric: str) -> list[Row]:
    """Each held-out picture with the change of its score, the worst first."""
    rows, higher = [], e["higher_is_better"][metric]
    for sample in e["samples"]:
        before, after = (sample[side].get(metric) for side in SIDES)
        moved = None if before is None or after is None else after - before
        rows.append(sample | {"before": before, "after": after, "change": moved, "tone": tone(moved, higher)})
    return sorted(rows, key=lambda row: (not row["worse"], (row["change"] or 0) * (1 if higher else -1)))


def _shot(e: Evaluation, row: Row, metric: str) -> Shot:
    """Of a held-out picture, or of a preview, which has no score."""
    effects = [one["words"] for one in e["side_effects"] if one["picture"] == row["name"]]
    notes = ["Preview"]
    if "change" in row:
        notes = [f"{label(metric)} {change(row['change'], metric)}{unit(metric)}"] if e["objective"] else []
        notes += [row["view"]] if row["view"] else []
    return Shot(row["name"], "; ".join(notes + effects), row.get("worse") or bool(effects), row["pictures"])


def _cover(e: Evaluation, samples: list[Row], pictured: list[Row], folder: Path) -> Row:
    """A typical picture, before and after: if it can a whole scene, and the one nearest the median gain."""
    scenes = [row for row in pictured if not (e["figures"] and "change" in row)] or pictured
    whole = [row for row in scenes if not row.get("view")] or scenes
    row = min(whole, key=lambda one: abs(samples.index(one) - len(samples) // 2) if one in samples else inf)
    small = {side: overview(folder / row["pictures"][side], COVER) for side in SIDES}
    return {"name": row["name"], "shot": pictured.index(row), **small}


def page(e: Evaluation, folder: Path) -> Row:
    # A score of the whole set, such as mAP, gives way to one that each picture has.
    scored = any(e["headline"] in one["default"].keys() & one["tuned"].keys() for one in e["samples"])
    samples = _samples(e, metric := e["headline"] if scored else "loss")
    pictured = [row for row in samples + e["previews"] if row["pictures"]]
    front = tuning_charts.front(e) if e["front"] else {"points": []}
    layers = LAYERS | {f"point {one['point']}": f"Point {one['point']}" for one in front["points"]}
    return {
        **summary(e),
        **front,
        "where": HELD_OUT[e["held_out"]],
        "metrics": [_metric_row(e, name) for name in shown_metrics(e)],
        "rivals": rivals(e),
        "samples": samples,
        "sample_metric": metric,
        "viewer": viewer([_shot(e, row, metric) for row in pictured], layers, folder),
        "cover": pictured and _cover(e, samples, pictured, folder),
        "parameters": parameters.rows(e),
        "arrays": parameters.drawings(e),
        "captures": spec.captures(e, folder),
        "convergence": tuning_charts.convergence(e["history"]),
        "calibration": tuning_charts.calibration(e["history"]),
        "unet": e.get("unet") and unet.figures(e["unet"], folder),
        "landscapes": [tuning_charts.landscape(curve) for curve in e["landscapes"]],
    }
