"""Recover a planted tone curve, matrix and shading grid together.

python benchmarks/tuning_files.py [--seeds N]
"""

import argparse

import cv2
import numpy as np
from skimage import data

from isptune.capture import Image
from isptune.config.parameter import Params
from isptune.tuner.tuner import Tuner

X = np.linspace(0, 1, 256)
PARAMETERS = {
    "curve": {"range": [0, 1023], "type": "int", "shape": "rising", "default": np.rint(1023 * X)},
    "matrix": {"range": [-2, 3], "shape": "matrix", "default": np.eye(3)},
    "shading": {"range": [1, 4], "shape": "smooth", "default": np.ones((12, 16))},
}


def render(image: Image, params: Params) -> Image:
    gain = cv2.resize(np.float32(params["shading"]), image.shape[1::-1])[..., None]
    return np.float32(np.interp(image * gain @ np.transpose(params["matrix"]), X, params["curve"]) / 1023)


def planted(rng: np.random.Generator) -> Params:
    """Tables from other families than those that are searched: an S on a power law, and cos^4 off centre."""
    y, x = np.meshgrid(np.linspace(-0.6, 0.6, 12), np.linspace(-0.8, 0.8, 16), indexing="ij")
    radius = np.hypot(x - rng.uniform(-0.1, 0.1), y - rng.uniform(-0.1, 0.1))
    matrix = -rng.uniform(0, 0.5, (3, 3))
    curve = X ** rng.uniform(0.4, 0.8)
    curve += rng.uniform(0, 0.6) * (curve**2 * (3 - 2 * curve) - curve)
    shading = (1 + rng.uniform(0.2, 0.6) * radius**2) ** 2
    return {"curve": np.rint(1023 * curve), "matrix": matrix + np.diag(1 - matrix.sum(1)), "shading": shading}


def recover(seed: int) -> list[float]:
    """PSNR on two held-out photographs at the start, and after 50 and 100 trials on three others."""
    photos = (data.astronaut, data.coffee, data.chelsea, data.rocket, data.immunohistochemistry)
    small = [cv2.resize(photo(), (64, 48), interpolation=cv2.INTER_AREA) for photo in photos]
    images = [np.float32(0.5 * (image / 255) ** 2.2) for image in small]
    truth = planted(np.random.default_rng(seed))
    targets = [render(image, truth) for image in images]
    tuner, scores = Tuner(PARAMETERS, targets[:3], budget=100, seed=seed, noisy=False), []
    while params := tuner.ask():
        tuner.tell(params, [render(image, params) for image in images[:3]])
        if len(tuner.trials) in (1, 50, 100):
            errors = [render(images[n], tuner.best) - targets[n] for n in (3, 4)]
            scores.append(float(-10 * np.log10(np.mean(np.square(errors)))))
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    table = np.array([recover(seed) for seed in range(arguments.seeds)])
    for trials, scores in zip((1, 50, 100), table.T, strict=False):
        print(f"{trials} trials: median {np.median(scores):.1f} dB, worst {scores.min():.1f} dB")
