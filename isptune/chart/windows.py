"""A chart's regions split into a half to tune on and a half to hold out, and gathered into small windows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import starmap, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Capture, Sample, Split, Window
from isptune.chart.regions import KINDS, MID_GREY, Region, around, box, moved
from isptune.chart.view import View

Boxes = NDArray[np.int64]
"""Nx4: left, top, and the first column and row beyond."""
WINDOW_COST = 4000
"""The pixels that one more window costs a trial, in its margin."""
GREYS = 12
"""Of a long grey scale, this many steps around mid grey are kept."""
CONTEXT, CONTEXT_SIDE, CELL = 16, 48, 4


def _halved(region: Region, second: bool) -> Region:
    (left, top), _, (right, bottom), _ = region["outline"]
    middle = (left + right) // 2
    return region | {
        "outline": box((middle + 1 if second else left, top), (right if second else middle, bottom))
    }


def _halved_edge(edge: Region, second: bool) -> Region:
    line = np.array(edge["line"])
    line[0 if second else 1] = line.mean(0)
    return edge | {"line": line.tolist()}


def _dealt(ordered: list[Region], second: bool) -> list[Region]:
    """Every other one, as ABBA, so that neither half leans to the start of the order."""
    return [region for number, region in enumerate(ordered) if (number % 4 in (1, 2)) == second]


def thinned(regions: dict[str, list[Region]]) -> dict[str, list[Region]]:
    """Without the greys that would add only cost."""
    greys = sorted(
        regions.get("greys", []), key=lambda g: ("name" not in g, abs(np.log(g["level"] / MID_GREY)))
    )
    return regions | {"greys": sorted(greys[:GREYS], key=lambda grey: grey["level"])} if greys else regions


def share(regions: dict[str, list[Region]], side: Split, size: tuple[int, ...]) -> dict[str, list[Region]]:
    """One side's half of a capture's regions, in a frame of this width and height.

    The halves are alike, but have no region in common. Edges and the steps of a long grey scale are dealt out
    whole. Each colour patch is cut in two, since a spec is about all 24 of them.
    """
    second = side == "test"

    def rank(edge: Region) -> tuple[bool, float]:
        run, rise = np.abs(np.subtract(*edge["line"]))
        return bool(rise > run), float(np.hypot(*(np.mean(edge["outline"], 0) - np.divide(size, 2))))

    halves = {}
    for kind, each in regions.items():
        if kind == "edges":
            halves[kind] = (
                _dealt(sorted(each, key=rank), second) if len(each) > 1 else [_halved_edge(each[0], second)]
            )
        elif kind == "field":
            halves[kind] = each
        elif kind == "leaves":
            halves[kind] = each[-1:] if second else each[:1]
        elif kind == "greys" and len(each) >= GREYS - 2 and "patches" not in regions:
            halves[kind] = each[second::2]
        else:
            halves[kind] = [_halved(region, second) for region in each]
    return halves


def _merged(boxes: Boxes) -> tuple[Boxes, list[list[int]]]:
    """Join boxes while that saves pixels. Gives the joined boxes, and those in each."""
    groups = [[number] for number in range(len(boxes))]
    while len(groups) > 1:
        low, high = np.minimum(boxes[:, None, :2], boxes[:, :2]), np.maximum(boxes[:, None, 2:], boxes[:, 2:])
        areas = (high - low).prod(2).astype(float)
        added = areas - areas.diagonal() - areas.diagonal()[:, None]
        added[np.tril_indices(len(boxes))] = np.inf
        first, second = np.unravel_index(added.argmin(), added.shape)
        if added[first, second] > WINDOW_COST:
            break
        boxes = np.delete(boxes, second, 0)
        boxes[first] = *low[first, second], *high[first, second]
        groups[first] += groups.pop(second)
    return boxes, groups


def place(whole: Capture, origin: tuple[int, int]) -> dict[str, Any]:
    """The label that says where in a whole frame a window lies."""
    size, raw = list(whole.image.shape[1::-1]), whole.raw
    return {"origin": list(origin), "size": size, "orientation": raw.orientation if raw else 1}


def context(capture: Capture, count: int = CONTEXT) -> list[list[int]]:
    """Windows at random, and as many that differ most from them in brightness, colour or texture."""
    side = CONTEXT_SIDE // CELL
    rows, columns = (length // CONTEXT_SIDE for length in capture.image.shape[:2])
    if not rows * columns:
        return []
    cells = np.sqrt(View(capture).reduced(CELL)[: rows * side, : columns * side].clip(0))
    tiles = cells.reshape(rows, side, columns, side, 3).swapaxes(1, 2).reshape(rows * columns, side, side, 3)
    means, corners = tiles.mean((1, 2)), np.indices((rows, columns)).reshape(2, -1).T
    # The median step is large in texture, and small beside a single edge.
    texture = np.sqrt(np.median(np.abs(np.diff(tiles[..., 1])), (1, 2)))
    features = np.column_stack([means[:, 1], np.diff(means), texture])
    features = (features / (features.std(0) + 1e-9) * (2, 1, 1, 2)).round(4)
    chosen = np.random.default_rng(0).permutation(len(features))[: count // 2].tolist()
    nearest = np.square(features[:, None] - features[chosen]).sum(2).min(1)
    while len(chosen) < count and nearest.max() > 0:
        chosen.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, np.square(features - features[chosen[-1]]).sum(1))
    return [[*(CONTEXT_SIDE * corners[n]).tolist(), CONTEXT_SIDE, CONTEXT_SIDE] for n in sorted(chosen)]


def chart_windows(frame: Sample) -> Iterator[Sample]:
    """A labelled frame's regions as samples that share its capture, each with a window and its own labels."""
    regions = [(kind, region) for kind in KINDS for region in frame.labels.get(kind, [])]
    corners = np.array([around(region["outline"]) for _, region in regions])
    windows, members = _merged(np.hstack([corners[:, 0] // 2 * 2, corners[:, 2] + 1]))
    boxes = [[top, left, bottom - top, right - left] for left, top, right, bottom in windows.tolist()]
    for window, group in zip_longest(starmap(Window, boxes + frame.labels.get("context", [])), members):
        origin = window.left, window.top
        labels = {
            key: value for key, value in frame.labels.items() if key not in (*KINDS, "context", "whole")
        }
        labels["place"] = place(frame.capture, origin)
        for kind, region in (regions[n] for n in sorted(group or ())):
            labels.setdefault(kind, []).append(moved(region, origin))
        yield replace(frame, window=window, labels=labels)
