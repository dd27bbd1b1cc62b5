"""An sRGB denoiser of 19 parameters, made of OpenCV's filters. Its output is far from linear in them."""

import cv2
import numpy as np

from isptune.capture import Image
from isptune.color import RGB_TO_YCBCR, transform
from isptune.config.parameter import Params

PARAMETERS = {
    "median_size": {"choices": [3, 5], "default": 3},
    "median_mix": {"range": [0, 1], "default": 0.2},
    "shrinkage": {"choices": ["soft", "garrote", "hard"], "default": "soft"},
    "luma_threshold_0": {"range": [0, 0.2], "default": 0.02},
    "luma_threshold_1": {"range": [0, 0.1], "default": 0.005},
    "luma_threshold_2": {"range": [0, 0.05], "default": 0.002},
    "chroma_threshold_0": {"range": [0, 0.2], "default": 0.02},
    "chroma_threshold_1": {"range": [0, 0.1], "default": 0.005},
    "chroma_threshold_2": {"range": [0, 0.05], "default": 0.002},
    "shadow_boost": {"range": [0, 3], "default": 0.5},
    "bilateral_radius": {"range": [1, 5], "type": "int", "default": 2},
    "bilateral_range": {"range": [0.003, 0.3], "log": True, "default": 0.02},
    "bilateral_space": {"range": [0.5, 5], "default": 1.5},
    "guided_radius": {"range": [1, 8], "type": "int", "default": 2},
    "guided_epsilon": {"range": [1e-5, 0.1], "log": True, "default": 1e-3},
    "guided_mix": {"range": [0, 1], "default": 0.5},
    "sharpen_amount": {"range": [0, 2], "default": 0.3},
    "sharpen_sigma": {"range": [0.5, 3], "default": 1.0},
    "grain": {"range": [0, 0.5], "default": 0.1},
}
TO_RGB = np.linalg.inv(RGB_TO_YCBCR)


def _shrink(band: Image, threshold: Image, rule: str) -> Image:
    ratio = threshold / (np.abs(band) + 1e-9)
    return band * {"soft": 1 - ratio, "garrote": 1 - ratio**2, "hard": ratio < 1}[rule].clip(0, 1)


def _wavelets(plane: Image, boost: Image, kind: str, params: Params) -> Image:
    """Shrink three octaves of an undecimated Gaussian pyramid."""
    detail = np.zeros_like(plane)
    for level in range(3):
        coarser = cv2.GaussianBlur(plane, (0, 0), 2**level)
        detail += _shrink(plane - coarser, boost * params[f"{kind}_threshold_{level}"], params["shrinkage"])
        plane = coarser
    return (plane + detail).astype(np.float32)


def _guided(plane: Image, guide: Image, radius: int, epsilon: float) -> Image:
    def mean(values: Image) -> Image:
        return cv2.blur(values, (2 * radius + 1, 2 * radius + 1))

    level, guide_level = mean(plane), mean(guide)
    slope = (mean(guide * plane) - guide_level * level) / (mean(guide**2) - guide_level**2 + epsilon)
    return mean(slope) * guide + mean(level - slope * guide_level)


def denoise(image: Image, params: Params) -> Image:
    smoothed = image + params["median_mix"] * (cv2.medianBlur(image, params["median_size"]) - image)
    luma, *chroma = cv2.split(transform(smoothed, RGB_TO_YCBCR))
    boost = 1 + params["shadow_boost"] * (1 - cv2.blur(luma, (5, 5))) ** 2
    luma = _wavelets(luma, boost, "luma", params)
    size = 2 * params["bilateral_radius"] + 1
    luma = cv2.bilateralFilter(luma, size, params["bilateral_range"], params["bilateral_space"])
    chroma = [_wavelets(plane, boost, "chroma", params) for plane in chroma]
    for plane in chroma:
        guided = _guided(plane, luma, params["guided_radius"], params["guided_epsilon"])
        plane += params["guided_mix"] * (guided - plane)
    luma += params["sharpen_amount"] * (luma - cv2.GaussianBlur(luma, (0, 0), params["sharpen_sigma"]))
    result = transform(cv2.merge([luma, *chroma]), TO_RGB)
    return np.clip(result + params["grain"] * (image - result), 0, 1)
