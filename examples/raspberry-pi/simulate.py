"""Write simulated captures of a new sensor into captures/, and a tuning file that knows nothing of it."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from isptune.capture import shrunk
from isptune.chart.studio import scene
from isptune.color import linear_to_srgb
from isptune.io.rawfile import write_capture
from isptune.sensor import Sensor, expose

WIDTH, HEIGHT = 448, 336
BLACK, STATED_BLACK = 243, 256
"""In 12 bits. The DNGs state the tuning file's, as rpicam-still's do."""
LIGHTS = {
    2800: ((1.2, 1, 2.6), (1.75, -0.45, -0.3, -0.45, 1.65, -0.2, -0.05, -0.8, 1.85), (0.14, 0.0)),
    4000: ((1.6, 1, 2.0), (1.7, -0.5, -0.2, -0.35, 1.55, -0.2, 0.0, -0.6, 1.6), (0.1, 0.04)),
    6500: ((2.0, 1, 1.5), (1.6, -0.5, -0.1, -0.25, 1.5, -0.25, 0.05, -0.5, 1.45), (0.06, 0.08)),
}
"""For each colour temperature: the white balance, the matrix, and the corners' loss of red and of blue."""


def vignetting(ct):
    """HxWx3: the share of the light that reaches each pixel."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    radius = np.hypot(x - 0.52 * WIDTH, y - 0.49 * HEIGHT)[..., None] / np.hypot(WIDTH / 2, HEIGHT / 2)
    red, blue = LIGHTS[ct][2]
    return np.float32((1 - np.array([red, 0, blue]) * radius**2) / (1 + 0.25 * radius**2) ** 2)


def capture(light, ct, iso, seed):
    """Of HxWx3 linear sRGB, or of one level."""
    gains, matrix, _ = LIGHTS[ct]
    sensor = Sensor(black=BLACK, gains=gains, matrix=matrix)
    seen = np.broadcast_to(np.float32(light), (HEIGHT, WIDTH, 3)) @ np.linalg.inv(sensor.to_linear_srgb).T
    shaded = (seen * vignetting(ct)) @ sensor.to_linear_srgb.T
    shot = expose(shaded, iso, np.random.default_rng([ct, iso, seed]), sensor=sensor)
    unknown = Sensor(matrix=(1, 0, 0, 0, 1, 0, 0, 0, 1))
    return replace(
        shot, raw=replace(shot.raw, black=STATED_BLACK, gains=unknown.gains, matrix=unknown.matrix)
    )


def starting_file():
    x = np.rint(np.linspace(0, 1, 49) ** 2.4 * 65535)
    gamma = np.column_stack([x, np.rint(linear_to_srgb(x / 65535) * 65535)]).astype(int)
    even = [{"ct": 4000, "table": [1.0] * 192}]
    blocks = {
        "rpi.black_level": {"black_level": 16 * STATED_BLACK},
        "rpi.noise": {"reference_constant": 0, "reference_slope": 3.3},
        "rpi.sdn": {"deviation": 1.0, "strength": 0.5},
        "rpi.alsc": {
            "luminance_strength": 0.8,
            "calibrations_Cr": even,
            "calibrations_Cb": even,
            "luminance_lut": [1.0] * 192,
        },
        "rpi.contrast": {"ce_enable": 0, "gamma_curve": gamma.ravel().tolist()},
        "rpi.ccm": {"ccms": [{"ct": 4000, "ccm": [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]}]},
        "rpi.sharpen": {"threshold": 1.0, "strength": 0.2, "limit": 1.0},
    }
    return {"version": 2.0, "target": "bcm2835", "algorithms": [{name: own} for name, own in blocks.items()]}


def main(folder):
    card = np.full((HEIGHT, WIDTH, 3), 0.3, np.float32)
    card[48:288, 50:398] = shrunk(np.rot90(scene()[24:452, 888:1184], -1), (240, 348))
    page = cv2.GaussianBlur(shrunk(scene()[45:675, 30:870], (HEIGHT, WIDTH)), (0, 0), 0.6)
    scenes = {"dark": 0, "flat": 0.45, "card": 0.9 * card, "page": page}
    for seed, (name, ct, iso) in enumerate(product(scenes, LIGHTS, (100, 400))):
        if name == "card" or (iso == 100 if name == "flat" else ct == 4000):
            path = folder / "captures" / name / f"{name}_{ct}k_iso{iso}.dng"
            write_capture(path, capture(scenes[name], ct, iso, seed))
    (folder / "start.json").write_text(json.dumps(starting_file()))


if __name__ == "__main__":
    main(Path(__file__).parent)
