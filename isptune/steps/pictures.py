"""Choosing the held-out frames that a report shows, and writing their pictures."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.bayer import orient
from isptune.capture import Image, Window
from isptune.datasets.sheets import layout
from isptune.datasets.store import Entry, Store
from isptune.io.images import encode_image
from isptune.steps.heldout import HeldOut, Scored, Setting

PICTURES = 10
GAP, GREY = 4, 0.19
"""What lies between the crops of a frame."""


def write_pictures(details: Path, stem: str, images: Mapping[str, Any], orientation: int) -> dict[str, str]:
    """Write each image upright, and return its path in the run's folder."""
    (details / "pictures").mkdir(parents=True, exist_ok=True)
    paths = {name: f"pictures/{stem}-{name}.png" for name, image in images.items() if image is not None}
    for name, path in paths.items():
        (details / path).write_bytes(encode_image(orient(images[name], orientation), ".png", 8))
    return {name: f"details/{path}" for name, path in paths.items()}


def _layers(held: HeldOut, settings: Mapping[str, Setting], number: int) -> dict[str, Any]:
    sample = held.store[number]
    images = {name: held.image(setting, number) for name, setting in settings.items()}
    known = images | {"target": sample.target, "mask": sample.mask}
    return {name: image for name, image in known.items() if image is not None}


def side_by_side(regions: list[Image], fill: float = GREY) -> Image:
    if len(regions) == 1:
        return regions[0]
    sizes = [(len(region) + GAP, region.shape[1] + GAP) for region in regions]
    corners = layout(sizes)
    height, width = np.add(corners, sizes).max(0) - GAP
    picture = np.full((height, width, *regions[0].shape[2:]), fill, np.float32)
    for region, corner in zip(regions, corners, strict=True):
        picture[Window(*corner, *region.shape[:2]).slices] = region
    return picture


def frame_pictures(
    held: HeldOut, settings: Mapping[str, Setting], number: int, details: Path
) -> dict[str, Any]:
    """The `pictures` of a sample's frame, and a `view` that says so where only crops of it were scored."""
    raw = held.store[number].capture.raw
    shown = shown_in(held.store, held.store.entries[number]["name"])
    each = [_layers(held, settings, other) for other in shown]
    images = {
        name: side_by_side([layers[name] for layers in each], 1 if name == "mask" else GREY)
        for name in each[0]
        if all(name in layers for layers in each)
    }
    crops = f"{len(each)} crops side by side" if len(each) > 1 else "a crop"
    return {
        "pictures": write_pictures(details, str(number), images, raw.orientation if raw else 1),
        "view": crops if held.store.entries[number]["window"] else None,
    }


def _shows(entry: Entry) -> bool:
    """A chart's small regions are left out, since its previews show the whole capture."""
    return bool(entry["target"] or not (entry["labels"] and entry["window"]))


def shown_in(store: Store, name: str) -> list[int]:
    """The samples in the picture of a frame."""
    return [number for number, entry in enumerate(store.entries) if entry["name"] == name and _shows(entry)]


def pictured(held: HeldOut, ratios: NDArray[np.float64]) -> list[int]:
    """One sample from each frame that is shown: those whose loss rose most, then an even spread."""
    worst: dict[str, int] = {}
    for number in np.argsort(-np.nan_to_num(ratios), kind="stable").tolist():
        entry = held.store.entries[number]
        if _shows(entry):
            worst.setdefault(entry["name"], number)
    order = list(worst.values())
    first = min(int((ratios[order] > 1).sum()), PICTURES // 2)
    spread = np.linspace(first, len(order) - 1, min(PICTURES, len(order)) - first, dtype=int)
    return order[:first] + [order[n] for n in spread]


def sample_rows(
    held: HeldOut, settings: dict[str, Setting], scored: dict[str, Scored], details: Path
) -> list[Any]:
    """Each sample's scores, and for some the pictures of its frame."""
    sides = {name: settings[name] for name in ("default", "tuned")}
    before, after = (scored[name].each["loss"] for name in sides)
    shown = pictured(held, after / (before + 1e-12))
    (details / "pictures").mkdir(parents=True, exist_ok=True)
    rows: list[dict[str, Any]] = []
    for number, entry in enumerate(held.store.entries):
        if held.store.summary.get("pooled") and rows and rows[-1]["name"] == entry["name"]:
            continue  # The first crop has its frame's scores.
        row = {"name": entry["name"], "scene": entry["scene"], "worse": bool(after[number] > before[number])}
        for name in sides:
            scores = {key: float(values[number]) for key, values in scored[name].each.items()}
            row[name] = {key: score for key, score in scores.items() if math.isfinite(score)}
        none = {"pictures": None, "view": None}
        rows.append(row | (frame_pictures(held, sides, number, details) if number in shown else none))
    return rows
