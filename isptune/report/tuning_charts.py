"""The charts of a tuning report."""

from itertools import compress
from typing import Any

import numpy as np

from isptune.report.charts import Axis, Chart, Series, chart
from isptune.report.words import label, value
from isptune.results import Evaluation

NEAR = 1.5
SHOWN_SHARE = 0.85
"""Of the trials, so many set the scale. A few wild ones would flatten the rest."""


def _ceiling(losses: list[float]) -> float | None:
    return max(sorted(losses)[int(SHOWN_SHARE * len(losses))], losses[0]) if losses else None


def convergence(history: list[dict[str, Any]]) -> Chart | None:
    top = _ceiling([row["loss"] for row in history if row["loss"] is not None])
    top = top and max(top, *(row["best"] or 0 for row in history))
    series = [
        Series("Each trial", [(row["trial"], row["loss"]) for row in history], "dots", "muted"),
        Series("Best so far", [(row["trial"], row["best"]) for row in history], "steps"),
        Series("Failed", [(row["trial"], top) for row in history if row["error"]], "crosses", "bad"),
    ]
    return chart("Convergence", Axis("Trial", whole=True), Axis("Objective", log=True, top=top), series)


def calibration(history: list[dict[str, Any]]) -> Chart | None:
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


def front(e: Evaluation) -> dict[str, Any]:
    """A trade-off's `points`, each with the settings that beat it on both held-out scores, and its chart."""
    (x, y), points = e["front"]["between"], e["front"]["points"]
    scores = {f"point {point['point']}": point["scores"] for point in points}
    scores |= {f"the {side} setting": e["scores"][side] for side in ("default", "tuned")}
    places = np.array([[one[x], one[y]] for one in scores.values()])
    merits = np.where([e["higher_is_better"][x], e["higher_is_better"][y]], places, -places)
    for point, own in zip(points, merits, strict=False):
        beats = (merits >= own).all(axis=1) & (merits > own).any(axis=1)
        point["beaten_by"] = list(compress(scores, beats))

    def marks(text: str, beaten: bool, mark: Any, colour: str) -> Series:
        own = [point for point in points if bool(point["beaten_by"]) == beaten]
        places = [(point["scores"][x], point["scores"][y]) for point in own]
        return Series(text, places, mark, colour, [str(point["point"]) for point in own])

    standing, of_points = marks("Points", False, "dots", "accent"), places[:-2]
    series = [Series("", sorted(standing.points)), standing, marks("Beaten on both", True, "crosses", "bad")]
    for text, colour, place in ("Default", "muted", places[-2]), ("Tuned", "second", places[-1]):
        # One that lies far from the front would squeeze it into a corner.
        if len(points) < 2 or (abs(place - of_points.mean(0)) <= NEAR * np.ptp(of_points, axis=0)).all():
            series.append(Series(text, [place.tolist()], "dots", colour))
    drawn = chart(f"{label(x)} against {label(y)}", Axis(label(x)), Axis(label(y)), series)
    return {"points": points, "front": drawn}


def landscape(curve: dict[str, Any]) -> Chart | None:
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
