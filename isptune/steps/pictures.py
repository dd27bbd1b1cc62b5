"""Choosing the held-out frames that a report shows, and writing their pictures."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from isptune.bayer import orient
from isptune.capture import Image, Sample, Window, shrunk
from isptune.io.images import encode_image
from isptune.steps.heldout import HeldOut, Scored, Setting

PICTURES = 10
GREY, BLOCK = 0.19, 8
"""What surrounds the scored regions of a frame: dim, and too coarse to be taken for the ISP's output."""


def write_pictures(details: Path, stem: str, images: Mapping[str, Any], orientation: int) -> dict[str, str]:
    """Write each image upright, and return its path in the run's folder."""
    (details / "pictures").mkdir(parents=True, exist_ok=True)
    paths = {name: f"pictures/{stem}-{name}.png" for name, image in images.items() if image is not None}
    for name, path in paths.items():
        (details / path).write_bytes(encode_image(orient(images[name], orientation), ".png", 8))
    return {name: f"details/{path}" for name, path in paths.items()}


def _surround(sample: Sample, size: tuple[int, ...], whole: bool) -> Image:
    """The frame's input in dim grey, where the store has all of it."""
    image = sample.capture.image
    if not whole or not image.size:
        return np.full(size, GREY, np.float32)
    coarse = np.atleast_3d(shrunk(image.clip(0, 1), tuple(-(-side // BLOCK) for side in size))).mean(axis=2)
    coarse = np.sqrt((coarse - coarse.min()) / (np.ptp(coarse) or 1))
    return np.asarray(
        cv2.resize(GREY * (0.5 + coarse), size[::-1], interpolation=cv2.INTER_NEAREST), np.float32
    )


def _place(sample: Sample, entry: dict[str, Any]) -> tuple[list[int], tuple[int, ...]]:
    """A sample's corner in its frame and the frame's size, both at the scale that is scored."""
    top, left, *frame = entry.get("frame") or (0, 0, *sample.capture.image.shape[:2])
    window = sample.window or Window(0, 0, *sample.capture.image.shape[:2])
    scaled = [round(sample.scale * x) for x in (top + window.top, left + window.left, *frame)]
    return scaled[:2], tuple(scaled[2:])


def _layers(held: HeldOut, settings: Mapping[str, Setting], number: int) -> dict[str, Any]:
    sample = held.store[number]
    images = {name: held.image(setting, number) for name, setting in settings.items()}
    known = images | {"target": sample.target, "mask": sample.mask}
    return {name: image for name, image in known.items() if image is not None}


def _assembled(held: HeldOut, settings: Mapping[str, Setting], first: dict[str, Any]) -> dict[str, Any]:
    """Each layer of a frame, with all its scored regions whose places the store knows."""
    frames: dict[str, Any] = {}
    for number, entry in enumerate(held.store.entries):
        if entry["name"] != first["name"] or not (entry.get("frame") or entry["capture"] == first["capture"]):
            continue
        (top, left), size = _place(held.store[number], entry)
        for layer, image in _layers(held, settings, number).items():
            if layer not in frames:
                around = _surround(held.store[number], size, not entry.get("frame"))
                around = np.ones_like(around) if layer == "mask" else around
                frames[layer] = np.dstack([around] * 3) if image.ndim == 3 else around
            room = frames[layer][top : top + len(image), left : left + image.shape[1]]
            room[:] = image[: len(room), : room.shape[1]]
    return frames


def frame_pictures(
    held: HeldOut, settings: Mapping[str, Setting], number: int, details: Path
) -> dict[str, Any]:
    """The `pictures` of a sample's frame, and a `view` that says so where only parts of it were scored."""
    entry, raw = held.store.entries[number], held.store[number].capture.raw
    in_parts = entry["window"] or entry.get("frame")
    images = _assembled(held, settings, entry) if in_parts else _layers(held, settings, number)
    return {
        "pictures": write_pictures(details, str(number), images, raw.orientation if raw else 1),
        "view": "grey parts were not scored" if in_parts else None,
    }


def pictured(held: HeldOut, ratios: NDArray[np.float64]) -> list[int]:
    """One sample from each frame that is shown: those whose loss rose most, then an even spread of the rest.

    A chart's small regions are left out, since its previews show the whole capture.
    """
    worst: dict[str, int] = {}
    for number in np.argsort(-np.nan_to_num(ratios), kind="stable").tolist():
        entry = held.store.entries[number]
        if entry["target"] or not (entry["labels"] and entry["window"]):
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
    rows = []
    for number, entry in enumerate(held.store.entries):
        row = {"name": entry["name"], "scene": entry["scene"], "worse": bool(after[number] > before[number])}
        for name in sides:
            scores = {key: float(values[number]) for key, values in scored[name].each.items()}
            row[name] = {key: score for key, score in scores.items() if math.isfinite(score)}
        none = {"pictures": None, "view": None}
        rows.append(row | (frame_pictures(held, sides, number, details) if number in shown else none))
    return rows
