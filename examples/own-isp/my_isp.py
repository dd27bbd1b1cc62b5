"""A small ISP that stands in for yours:  python my_isp.py TUNING.json MOSAIC.png OUTPUT.png"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np


def render(counts, tuning):
    """An RGGB mosaic of 12-bit counts to HxWx3 sRGB in [0, 1]."""
    black, wb, denoise = tuning["black_level"], tuning["wb"], tuning["denoise"]
    rgb = (cv2.cvtColor(counts, cv2.COLOR_BayerRGGB2RGB).astype(np.float32) - black) / (4095 - black)
    rgb = np.minimum(rgb * np.float32([wb["red"], 1, wb["blue"]]), 1) @ np.float32(tuning["ccm"]).T
    rgb = rgb.clip(0, 1)
    rgb = np.where(rgb < 0.0031308, 12.92 * rgb, 1.055 * rgb ** (1 / 2.4) - 0.055)

    yuv = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)
    luma = cv2.bilateralFilter(yuv[..., 0], 7, denoise["luma"] / 255, 2)
    yuv[..., 0] = luma + tuning["sharpen"]["strength"] * (luma - cv2.GaussianBlur(luma, (7, 7), 1))
    yuv[..., 1:] = cv2.GaussianBlur(yuv[..., 1:], (13, 13), denoise["chroma"])
    return cv2.cvtColor(yuv, cv2.COLOR_YCrCb2RGB).clip(0, 1)


if __name__ == "__main__":
    tuning, source, output = sys.argv[1:]
    picture = render(cv2.imread(source, cv2.IMREAD_UNCHANGED), json.loads(Path(tuning).read_text()))
    cv2.imwrite(output, np.rint(picture[..., ::-1] * 65535).astype(np.uint16))
