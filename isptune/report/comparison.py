"""What the report of `isptune compare` shows. Changes are measured from the first run's result."""

from pathlib import Path
from typing import Any

from isptune.report import parameters
from isptune.report.pictures import Shot, viewer
from isptune.report.scores import gain_row, interval_text, shown_metrics, winner
from isptune.report.words import change, count, label, score, unit, value
from isptune.results import HELD_OUT

REFERENCE = "tuned"
Comparison = dict[str, Any]


def _standing(c: Comparison, key: str) -> str:
    """A setting's headline score, and whether it differs from the reference's beyond doubt."""
    metric, one, reference = c["headline"], c["settings"][key], c["settings"][REFERENCE]["label"]
    text = f"{label(metric)} {score(one['scores'][metric], metric)}{unit(metric)}"
    row = gain_row(metric, one["gains"][metric], higher := c["higher_is_better"][metric])
    if not row["mean"]:
        return text if key == REFERENCE else f"{text}, the same as {reference}"
    relation = f"{'' if row['tone'] else 'perhaps '}{'better' if (row['mean'] > 0) == higher else 'worse'}"
    return f"{text}, {relation} than {reference} ({change(row['mean'], metric)}; {interval_text(row)})"


def findings(c: Comparison) -> list[str]:
    """A line for each setting, for the terminal and the top of the report."""
    lines = []
    for key, one in c["settings"].items():
        parts = [_standing(c, key)] if c["objective"] else []
        if limits := one["limits"]:
            parts.append(f"meets {sum(limit['pass'] for limit in limits)} of {count(len(limits), 'limit')}")
        if harmed := len({effect["picture"] for effect in one["side_effects"]}):
            parts.append(f"side effects in {count(harmed, 'picture')}")
        lines.append(" ".join([f"{one['label']}: {'; '.join(parts) or 'see the report'}.", *one["notes"]]))
    return lines


def _scores(c: Comparison, metric: str) -> dict[str, Any]:
    """Each setting's change, with the intervals on one scale."""
    higher, settings = c["higher_is_better"][metric], c["settings"].values()
    gains = [one["gains"][metric] for one in settings]
    reach = max(abs(gain[end] or 0) for gain in gains for end in ("low", "mean", "high"))
    return {
        "best": winner(metric, [one["scores"][metric] for one in settings], higher),
        "rows": [gain_row(metric, gain, higher, reach) for gain in gains],
    }


def _differences(c: Comparison) -> tuple[dict[str, list[Any]], list[dict[str, Any]]]:
    """For each parameter that differs, each setting's text and whether the reference has it; drawings."""
    settings, rows, drawings = list(c["settings"].values()), {}, []
    for name in dict.fromkeys(name for one in settings for name in one["values"][0]):
        each = [[params[name] for params in one["values"] if name in params] for one in settings]
        each = [own[:1] if own[1:] == own[:-1] else own for own in each]
        if all(own == each[0] for own in each):
            continue
        reference = each[list(c["settings"]).index(REFERENCE)]
        rows[name] = [(" / ".join(map(value, own)) or "not set", own == reference) for own in each]
        versions = {one["label"]: own[0] for one, own in zip(settings, each, strict=True) if len(own) == 1}
        alike = len(versions) > 1 and len(set(map(value, versions.values()))) == 1
        if name in c["shapes"] and alike and all(map(parameters.drawable, versions.values())):
            drawings.append(parameters.drawing(c["shapes"][name] | {"name": name}, versions))
    return rows, drawings


def page(c: Comparison, folder: Path) -> dict[str, Any]:
    labels = {key: one["label"] for key, one in c["settings"].items()}
    first = list(labels)[1:3] if len(labels) > 2 else list(labels)
    layers = {key: labels[key] for key in first} | labels | {"target": "Target"}

    def shot(one: dict[str, Any], note: str) -> Shot:
        files = one["pictures"]
        return Shot(one["name"], note, False, {key: files[key] for key in first} | files)

    shots = [shot(one, one["view"] or "") for one in c["samples"]]
    shots += [shot(one, "Preview") for one in c["previews"] if one["pictures"]]
    differences, drawings = _differences(c)
    return {
        "c": c,
        "where": HELD_OUT[c["held_out"]],
        "findings": findings(c),
        "reference": REFERENCE,
        "metrics": {metric: _scores(c, metric) for metric in shown_metrics(c)},
        "viewer": viewer(shots, layers, folder),
        "differences": differences,
        "arrays": drawings,
    }
