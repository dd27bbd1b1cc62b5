"""The Python ISPs of checks.py, which copies this file beside each job."""

from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from isptune.capture import Capture
from isptune.io.rawfile import read_capture
from isptune.isps.raw import RawIsp

HERE = Path(__file__).parent
DENOISE = {
    "gain": {"range": [0.5, 2], "default": 1},
    "gamma": {"range": [0.5, 2], "default": 1},
    "threshold": {"range": [0.02, 0.6], "default": 0.1},
    "radius": {"range": [0.5, 3], "default": 1},
    "sharpen": {"range": [0, 1], "default": 0.3},
    "grain": {"range": [0, 1], "default": 0.3},
    "saturation": {"range": [0.5, 1.5], "default": 0.9},
}
WHOLE_FRAME = {
    "level": {"range": [0.2, 0.8], "default": 0.4},
    "exposure": {"range": [0, 1], "default": 0.5},
    "shading": {"range": [0, 0.6], "default": 0},
}


def whole_frame(image: Any, p: dict[str, Any]) -> Any:
    """Automatic exposure and lens shading correction, where the setting has them."""
    if "level" not in p:
        return image.clip(0, 1)
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) ** 2 for side in image.shape[:2])
    gain = (p["level"] / (float(image.mean()) + 1e-3)) ** p["exposure"] * (
        1 + p["shading"] * (y[:, None] + x) / 2
    )
    return (image * gain[..., None]).clip(0, 1)


def _count() -> None:
    with (HERE / "calls").open("a") as file:
        file.write("\n")


def denoise(image: Any, p: dict[str, Any]) -> Any:
    _count()
    x = cv2.bilateralFilter(image, 5, p["threshold"], p["radius"])
    x += p["sharpen"] * (x - cv2.GaussianBlur(x, (0, 0), 1.2)) + p["grain"] * (image - x)
    x = cv2.transform(x, p["saturation"] * np.eye(3) + (1 - p["saturation"]) / 3)
    return whole_frame(p["gain"] * x.clip(0) ** p["gamma"], p)


@cache
def _sensor() -> Any:
    return read_capture(next(HERE.glob("*.dng")), None).raw


def raw(image: Any, p: dict[str, Any]) -> Any:
    _count()
    return whole_frame(RawIsp().render(Capture(image, _sensor()), p).clip(0), p)
