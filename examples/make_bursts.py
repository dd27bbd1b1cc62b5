"""Write simulated tripod bursts for burst.yaml: python make_bursts.py FOLDER"""

import sys
from pathlib import Path

import numpy as np

from isptune.datasets.samples import photos
from isptune.io.rawfile import write_capture
from isptune.sensor import simulate_raw

rng = np.random.default_rng(0)
for name in "astronaut", "cat", "coffee", "rocket":
    photo = photos()[name]()
    for number in range(16):
        scene = photo.copy()
        scene[40:60, 20 + 6 * number : 40 + 6 * number] = 0.9  # Something drifts past, and is masked.
        write_capture(Path(sys.argv[1]) / name / f"frame{number}.dng", simulate_raw(scene, 3200, rng))
