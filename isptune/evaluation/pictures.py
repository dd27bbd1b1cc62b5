"""Choosing the held-out frames that a report shows, and writing their pictures."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.bayer import orient
from isptune.capture import Image, Window
from isptune.evaluation.heldout import Batch, HeldOut, Settings
from isptune.io.images import encode_image
from isptune.regions.sheets import layout

PICTURES, LEAST_PICTURES, PIXELS = 10, 2, 25_000_000
"""A report shows so many frames, or as few as have these pixels."""
GAP, GREY = 4, 0.19
"""What lies between the crops of a frame."""


def write_upright(details: Path, stem: str, images: Mapping[str, Any], orientation: int) -> dict[str, str]:
    """Write each image upright, and return its path in the run's folder."""
    (details / "pictures").mkdir(parents=True, exist_ok=True)
    paths = {name: f"pictures/{stem}-{name}.png" for name, image in images.items() if image is not None}
    for name, path in paths.items():
        (details / path).write_bytes(encode_image(orient(images[name], orientation), ".png", 8))
    return {name: f"details/{path}" for name, path in paths.items()}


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


def write_pictures(batch: Batch, settings: Settings, details: Path, stem: str) -> dict[str, Any]:
    """The `pictures` of a batch's one frame, and a `view` that says so where the ISP got only crops of it."""
    (picture,) = batch.pictures
    shown = picture.shown
    rendered = {name: batch.images(0, setting) for name, setting in settings.items()}
    if not all(rendered.values()):
        return {"pictures": None, "view": None}
    layers: dict[str, list[Any]] = {name: [images[one] for one in shown] for name, images in rendered.items()}
    layers |= {"target": [one.target for one in shown], "mask": [one.mask for one in shown]}
    whole = {name: each for name, each in layers.items() if all(image is not None for image in each)}
    images = {name: side_by_side(each, 1 if name == "mask" else GREY) for name, each in whole.items()}
    raw, crops = shown[0].capture.raw, f"{len(shown)} crops side by side" if len(shown) > 1 else "a crop"
    paths = write_upright(details, stem, images, raw.orientation if raw else 1)
    return {"pictures": paths, "view": None if picture.whole else crops, "columns": picture.columns}


def pictured(held: HeldOut, ratios: NDArray[np.float64]) -> list[int]:
    """The frames that are shown: those whose loss has the highest `ratios`, then an even spread."""
    order = np.argsort(-np.nan_to_num(ratios), kind="stable").tolist()
    fitting = PIXELS // math.prod(held.listed[0].size) if held.on_frames else PICTURES
    count = min(max(fitting, LEAST_PICTURES), PICTURES, len(order))
    first = min(int((ratios > 1).sum()), count // 2)
    return order[:first] + [order[n] for n in np.linspace(first, len(order) - 1, count - first, dtype=int)]
