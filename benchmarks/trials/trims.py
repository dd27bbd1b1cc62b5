"""111 table entries of the kind that follow a hardware ISP's main blocks. Each does little, none nothing."""

import cv2
import numpy as np

from isptune.capture import Image
from isptune.config.parameter import Params

SIZES = {"red": 17, "green": 17, "blue": 17, "hue": 12, "sat": 12, "value": 12, "detail": 12, "shade": 12}
PARAMETERS = {
    f"{table}_{entry}": {"range": [-15, 15], "type": "int", "default": 0}
    for table, size in SIZES.items()
    for entry in range(size)
}
STEPS = np.linspace(0, 1, 256)


def _look_up(table: str, params: Params, index: Image, scale: float) -> Image:
    """A table's entries, in [-scale, scale], interpolated at an index in [0, 1]."""
    entries = [params[f"{table}_{entry}"] * scale / 15 for entry in range(SIZES[table])]
    curve = np.interp(STEPS, np.linspace(0, 1, len(entries)), entries).astype(np.float32)
    return cv2.LUT(cv2.convertScaleAbs(index, alpha=255), curve)


def trim(images: list[Image], params: Params) -> list[Image]:
    """Apply a curve per channel, three tables by hue, and two by brightness."""
    stack = np.vstack(images)
    detail = stack - np.vstack([cv2.blur(image, (3, 3)) for image in images])
    hue, saturation, value = cv2.split(cv2.cvtColor(stack, cv2.COLOR_RGB2HSV))
    sector = hue / 360
    hsv = [
        (hue + _look_up("hue", params, sector, 4)) % 360,
        saturation * (1 + _look_up("sat", params, sector, 0.06) + _look_up("shade", params, value, 0.06)),
        value * (1 + saturation * _look_up("value", params, sector, 0.05)),
    ]
    stack = cv2.cvtColor(cv2.merge(hsv), cv2.COLOR_HSV2RGB)
    stack += detail * _look_up("detail", params, value, 0.25)[..., None]
    tables = zip(("red", "green", "blue"), cv2.split(stack), strict=True)
    stack = cv2.merge([plane + _look_up(table, params, plane, 0.015) for table, plane in tables])
    return np.split(np.clip(stack, 0, 1), len(images))
