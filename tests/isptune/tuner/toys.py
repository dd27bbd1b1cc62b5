"""A small ISP with a planted setting."""

import cv2
import numpy as np
from skimage import data

PHOTO = data.astronaut()[::16, ::16].astype(np.float32) / 300 + 0.02
GRAIN = np.random.default_rng(0).normal(0, 0.01, PHOTO.shape).astype(np.float32)
TONE = {
    "gain": {"range": [0.25, 4], "log": True, "default": 1},
    "gamma": {"range": [0.5, 2], "default": 1},
    "blur": {"range": [0, 1], "default": 0},
    "lift": {"range": [-16, 16], "type": "int", "default": 0},
}
PLANTED = {"gain": 0.7, "gamma": 1.4, "blur": 0.6, "lift": 5}


def tone(params, image=PHOTO):
    image = image + params["blur"] * (cv2.blur(image, (3, 3)) - image)
    return params["gain"] * np.abs(image) ** params["gamma"] + params["lift"] / 128


def spend(tuner, render, workers=1):
    """Use up the budget. `render` returns None for a failure."""
    flying = []
    while True:
        while len(flying) < workers and (params := tuner.ask(flying)):
            flying.append(params)
        if not flying:
            return tuner
        image = render(params := flying.pop(0))
        tuner.tell(params, None if image is None else [image])
