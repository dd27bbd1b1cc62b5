"""The parameters in a report: scalars on their ranges, and arrays as curves, matrices and grids."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from isptune.report.charts import COLOURS, Axis, Series, chart
from isptune.report.words import label, value
from isptune.results import Evaluation

MOST_CELLS = 48
"""A grid is drawn with at most so many cells a side."""
Row = dict[str, Any]


def _place(row: Row, side: str) -> float | None:
    """Where a value lies in its range, from 0 to 100. One outside it sits at the end."""
    low, high, at = row["low"], row["high"], row[side]
    if low is None or low == high or isinstance(at, list | str):
        return None
    at = min(max(at, low), high)
    if row["log"]:
        low, high, at = map(math.log, (low, high, at))
    return round(100 * (at - low) / (high - low), 1)


def _at_bound(row: Row, setting: Any) -> bool:
    """Whether a number, or an entry of an array, was moved to where it can go no further."""
    if row["low"] is None or isinstance(setting, str) or setting == row["default"]:
        return False
    values = np.ravel(setting)
    ends = (values <= row["low"]) | (values >= row["high"]) | (values + row["step"] * 0.999 > row["high"])
    return bool((ends & (values != np.ravel(row["default"]))).any())


def rows(e: Evaluation) -> list[Row]:
    """The changes first, by what undoing each would cost, and then the others by their influence.

    `bound_knots` are the knots of a gain table where a parameter is at a bound.
    """
    known = ({"changed": row["tuned"] != row["default"], "undoing": None} | row for row in e["parameters"])
    ordered = sorted(known, key=lambda row: (row["frozen"], -(row["influence"] or 0)))
    ordered.sort(key=lambda row: (not row["changed"], -row["undoing"]["share"] if row["undoing"] else 0))
    knots = list(zip(e["table"]["knots"], e["table"]["settings"], strict=True)) if e["table"] else []
    for row in ordered:
        row["places"] = [_place(row, "default"), _place(row, "tuned")]
        row["at_bound"] = not knots and _at_bound(row, row["tuned"])
        row["bound_knots"] = [knot for knot, setting in knots if _at_bound(row, setting[row["name"]])]
    return ordered


def _curves(row: Row, versions: Mapping[str, Any]) -> Row:
    series = []
    for number, (text, values) in enumerate(versions.items()):
        flat = np.ravel(values).tolist()
        points = list(zip(flat[::2], flat[1::2], strict=True) if row["pairs"] else enumerate(flat))
        mark: Any = "dots" if row["shape"] == "free" else "line" if number else "dashed"
        series.append(Series(text, points, mark, COLOURS[number % len(COLOURS)]))
    x = Axis("x") if row["pairs"] else Axis("Entry", whole=True)
    return {"kind": "curve", "chart": chart(row["name"], x, Axis("Value"), series)}


def _grids(versions: Mapping[str, Any]) -> Row:
    """Each version in grey on one scale, and each later one's change from the first in blue and red."""
    full = {text: np.array(values, float) for text, values in versions.items()}
    first, *later = full
    low, high = min(grid.min() for grid in full.values()), max(grid.max() for grid in full.values())
    reach = max(np.abs(full[text] - full[first]).max() for text in later) or 1

    def panel(title: str, grid: Any, colours: Any) -> Row:
        step = [-(-side // MOST_CELLS) for side in grid.shape]
        codes = np.rint(255 * colours[:: step[0], :: step[1]]).astype(np.uint8)
        cells = [[f"#{bytes(cell).hex()}" for cell in line] for line in codes]
        return {"title": title, "cells": cells, "low": float(grid.min()), "high": float(grid.max())}

    panels = []
    for text, grid in full.items():
        panels.append(panel(text, grid, np.dstack([0.15 + 0.8 * (grid - low) / (high - low or 1)] * 3)))
    for text in later:
        change = full[text] - full[first]
        ink = np.where(change[..., None] > 0, (0.2, 0.8, 0.8), (0.85, 0.6, 0.2))
        title = "Change" if len(later) == 1 else f"{text}: change"
        panels.append(panel(title, change, 0.97 - ink * np.abs(change[..., None]) / reach))
    return {"kind": "grid", "panels": panels}


def drawable(setting: Any) -> bool:
    """Whether a value is an array of numbers."""
    return isinstance(setting, list) and np.asarray(setting).dtype.kind in "iuf"


def drawing(row: Row, versions: Mapping[str, Any]) -> Row:
    """One array in several versions of the same nesting, each under its label. The first is the baseline.

    Versions that are equal are drawn once.
    """
    merged = {", ".join(t for t in versions if versions[t] == one): one for one in versions.values()}
    versions = merged if len(merged) > 1 else versions
    if row["columns"]:
        versions = {text: np.reshape(values, (-1, row["columns"])) for text, values in versions.items()}
    shape = np.shape(next(iter(versions.values())))
    if row["shape"] == "matrix" or shape == (3, 3):
        matrices = {text: np.reshape(values, (-1, 3)).round(4).tolist() for text, values in versions.items()}
        drawn = {"kind": "matrix", "versions": matrices}
    elif len(shape) == 2 and min(shape) > 1 and not row["pairs"]:
        drawn = _grids(versions)
    else:
        drawn = _curves(row, versions)
    return drawn | {"name": row["name"]}


def drawings(e: Evaluation) -> list[Row]:
    """Each array that was searched: before and after, or at each knot of a gain table."""
    found, table = [], e["table"]
    for row in e["parameters"]:
        if drawable(row["default"]) and not row["frozen"]:
            after = {"Tuned": row["tuned"]}
            if table:
                knots = zip(table["knots"], table["settings"], strict=True)
                after = {f"{label(table['column'])} {value(k)}": s[row["name"]] for k, s in knots}
            found.append(drawing(row, {"Default": row["default"]} | after))
    return found
