"""Choosing the held-out samples that the report shows, and writing their pictures."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from isptune.bayer import orient
from isptune.capture import Image
from isptune.io.images import encode_image
from isptune.steps.heldout import HeldOut, Scored, Setting

PICTURES, PICTURE_SIDE = 10, 640


def write_pictures(details: Path, stem: str, images: Mapping[str, Any], orientation: int) -> dict[str, str]:
    """Write each image upright, and return its path in the run's folder."""
    (details / "pictures").mkdir(parents=True, exist_ok=True)
    paths = {name: f"pictures/{stem}-{name}.png" for name, image in images.items() if image is not None}
    for name, path in paths.items():
        (details / path).write_bytes(
            encode_image(orient(images[name].astype(np.float32), orientation), ".png", 8)
        )
    return {name: f"details/{path}" for name, path in paths.items()}


def _middle(image: Image) -> Image:
    top, left = (max(side - PICTURE_SIDE, 0) // 2 for side in image.shape[:2])
    return image[top : top + PICTURE_SIDE, left : left + PICTURE_SIDE]


def sample_rows(
    held: HeldOut, settings: dict[str, Setting], scored: dict[str, Scored], details: Path
) -> list[Any]:
    """Each sample's scores. Pictures go to those that got worse first, then to an even spread of the rest."""
    before, after = (scored[name].each["loss"] for name in ("default", "tuned"))
    worse = after > before
    order = np.argsort(-np.nan_to_num(after / (before + 1e-12)), kind="stable")
    first = min(int(worse.sum()), PICTURES // 2)
    shown = {
        *order[:first],
        *order[np.linspace(min(first, len(order) - 1), len(order) - 1, PICTURES - first, dtype=int)],
    }
    rows = []
    for number, entry in enumerate(held.store.entries):
        row = {"name": entry["name"], "scene": entry["scene"], "worse": bool(worse[number]), "pictures": None}
        for name in ("default", "tuned"):
            scores = {key: float(values[number]) for key, values in scored[name].each.items()}
            row[name] = {key: score for key, score in scores.items() if math.isfinite(score)}
        if number in shown:
            sample = held.store[number]
            images: dict[str, Any] = {
                name: held.image(settings[name], number) for name in ("default", "tuned")
            }
            images |= {"target": sample.target, "mask": sample.mask}
            middles = {name: _middle(image) for name, image in images.items() if image is not None}
            turn = sample.capture.raw.orientation if sample.capture.raw else 1
            row["pictures"] = write_pictures(details, str(number), middles, turn)
        rows.append(row)
    return rows
