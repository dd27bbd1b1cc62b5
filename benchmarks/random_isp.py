"""An ISP of optional blocks, for benchmarks/harm.py. It runs those whose parameter it is given."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

MIXING = np.float32([[0.74, 0.19, 0.07], [0.14, 0.72, 0.14], [0.05, 0.27, 0.68]])
"""How the simulated sensor mixes colours."""
LUMA = np.float32([0.299, 0.587, 0.114])


class Block(NamedTuple):
    apply: Callable[[np.ndarray, float], np.ndarray]
    low: float
    high: float
    off: float
    sound: tuple[float, float] | None = None
    """The values that an engineer might choose. A block with none can only fool a metric."""


def blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma + 1e-3)


def grey(image: np.ndarray) -> np.ndarray:
    return (image @ LUMA)[..., None]


def in_light(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return (image**2.2 @ np.float32(matrix).T).clip(0) ** (1 / 2.2)


def toned(image: np.ndarray, inputs: list[float], outputs: list[float]) -> np.ndarray:
    return np.interp(image, inputs, outputs)


UNMIXING = np.linalg.inv(MIXING) - np.eye(3)
BLOCKS = {
    "black": Block(lambda x, v: (x - v) / (1 - v), 0, 0.15, 0),
    "gain": Block(lambda x, v: x * v, 0.6, 1.6, 1),
    "red": Block(lambda x, v: in_light(x, np.diag([v, 1, 1])), 0.7, 1.5, 1, (1.12, 1.18)),
    "denoise": Block(lambda x, v: x + v * (cv2.bilateralFilter(x, 5, 0.15, 1.5) - x), 0, 1, 0, (0.3, 0.7)),
    "smear": Block(lambda x, v: x + v * (cv2.medianBlur(cv2.medianBlur(x, 5), 5) - x), 0, 1, 0),
    "matrix": Block(lambda x, v: in_light(x, np.eye(3) + v * UNMIXING), -0.5, 2, 0, (0.7, 1)),
    "chroma": Block(lambda x, v: grey(x) + blurred(x - grey(x), v), 0, 6, 0.3, (0.7, 1.2)),
    "saturation": Block(lambda x, v: grey(x) + v * (x - grey(x)), 0, 1, 1),
    "sharpen": Block(lambda x, v: x + v * (x - blurred(x, 1)), 0, 2, 0, (0.3, 0.8)),
    "halo": Block(lambda x, v: x + v * (x - blurred(x, 3)), 0, 2, 0),
    "contrast": Block(lambda x, v: 0.46 + v * (x - 0.46), 0.3, 1.6, 1),
    "plateau": Block(lambda x, v: toned(x, [0, 0.3, 0.6, 1], [0, 0.3 + v, 0.6 - v, 1]), 0, 0.14, 0),
    "knee": Block(lambda x, v: np.minimum(x, v), 0.7, 1, 1),
    "tint": Block(lambda x, v: x + v * np.float32([1, 0, 1]) * (1 - 5 * grey(x)).clip(0), 0, 0.15, 0),
}


def render(image: np.ndarray, params: dict[str, float]) -> np.ndarray:
    for name in (name for name in BLOCKS if name in params):
        image = np.float32(BLOCKS[name].apply(image, params[name])).clip(0, 1)
    return image
