"""The charts of a tuning report."""

from typing import Any

import numpy as np

from isptune.report.charts import Axis, Series, chart
from isptune.report.words import label, value

Chart = dict[str, Any] | None
NEAR = 1.5
SHOWN_SHARE = 0.85
"""Of the trials, so many set the scale. A few wild ones would flatten the rest."""


def _ceiling(losses: list[float]) -> float | None:
    return max(sorted(losses)[int(SHOWN_SHARE * len(losses))], losses[0]) if losses else None


def convergence(history: list[dict[str, Any]]) -> Chart:
    top = _ceiling([row["loss"] for row in history if row["loss"] is not None])
    top = top and max(top, *(row["best"] or 0 for row in history))
    series = [
        Series("Each trial", [(row["trial"], row["loss"]) for row in history], "dots", "muted"),
        Series("Best so far", [(row["trial"], row["best"]) for row in history], "steps"),
        Series("Failed", [(row["trial"], top) for row in history if row["error"]], "crosses", "bad"),
    ]
    return chart("Convergence", Axis("Trial", whole=True), Axis("Objective", log=True, top=top), series)


def calibration(history: list[dict[str, Any]]) -> Chart:
    pairs = [(row["promised"], row["loss"]) for row in history if None not in (row["promised"], row["loss"])]
    if not pairs:
        return None
    top, middle = _ceiling([max(pair) for pair in pairs]), len(pairs) // 2
    ends = [min(map(min, pairs)), top or 0]
    series = [
        Series("As promised", [(end, end) for end in ends], "dashed", "second"),
        Series("Earlier trials", pairs[:middle], "dots", "muted"),
        Series("Later trials", pairs[middle:], "dots"),
    ]
    axes = (Axis(title, log=True, top=top) for title in ("Promised by the proxy", "Delivered by the ISP"))
    return chart("Promised against delivered", next(axes), next(axes), series)


def front(between: list[str], points: list[dict[str, Any]], scores: dict[str, dict[str, float]]) -> Chart:
    x, y = between

    def marks(text: str, beaten: bool, mark: Any, colour: str) -> Series:
        own = [point for point in points if bool(point["beaten_by"]) == beaten]
        places = [(point["scores"][x], point["scores"][y]) for point in own]
        return Series(text, places, mark, colour, [str(point["point"]) for point in own])

    standing = marks("Points", False, "dots", "accent")
    series = [
        Series("", sorted(standing.points)),
        standing,
        marks("Beaten on both", True, "crosses", "bad"),
    ]
    places = np.array([[point["scores"][x], point["scores"][y]] for point in points])
    for side, colour in ("default", "muted"), ("tuned", "second"):
        place = scores[side][x], scores[side][y]
        # One that lies far from the front would squeeze it into a corner.
        if len(points) < 2 or (abs(place - places.mean(0)) <= NEAR * np.ptp(places, axis=0)).all():
            series.append(Series(side.capitalize(), [place], "dots", colour))
    return chart(f"{label(x)} against {label(y)}", Axis(label(x)), Axis(label(y)), series)


def landscape(curve: dict[str, Any]) -> Chart:
    values = curve["values"]
    choices = any(isinstance(one, str | bool) for one in values)
    places = list(range(len(values))) if choices else values
    real, proxy = (sorted(zip(places, curve[source], strict=True)) for source in ("real", "proxy"))
    series = [
        Series("ISP", real, "dots" if choices else "line"),
        Series("Proxy", proxy, "crosses" if choices else "dashed", "second"),
    ]
    x = Axis(curve["parameter"], names=[value(one) for one in values] if choices else ())
    return chart(curve["parameter"], x, Axis("Objective", log=True), series)
