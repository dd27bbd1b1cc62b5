"""The tuning and held-out crops of the jobs. A seed draws the split by scene, the crops and the noise."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from isptune.capture import Capture, Image, Sample, Window
from isptune.datasets.samples import photos
from isptune.errors import IsptuneError
from isptune.io.images import read_image
from isptune.sensor import PHONE, Sensor, simulate_raw

SIDE = 64
TUNING = 8
BINS = (8, 8, 8)
ISO = 1600
LIGHT = 0.7
MODULE = Sensor(gains=(2.2, 1.0, 1.45), matrix=(1.8, -0.65, -0.15, -0.3, 1.6, -0.3, 0.05, -0.7, 1.65))
"""A camera module that differs from what its metadata says, so that colour and tone need tuning too."""

Split = tuple[list[Sample], list[Sample]]


def _window(image: Image, seen: Image, rng: np.random.Generator) -> tuple[slice, slice]:
    """Of 24 random crops, the one that adds most to `seen`, a histogram of colours, which is updated.

    Eight crops that missed some colours would let any optimiser wreck them, and luck would decide.
    """
    corners = rng.integers(0, np.array(image.shape[:2]) - SIDE, (24, 2))
    windows = [Window(top, left, SIDE, SIDE).slices for top, left in corners]
    counts = [np.histogramdd(image[window].reshape(-1, 3), BINS, [(0, 1)] * 3)[0] for window in windows]
    best = np.argmax([np.sqrt(seen + count).sum() for count in counts])
    seen += counts[best]
    return windows[best]


def shoot(photo: Image, rng: np.random.Generator) -> Capture:
    capture = simulate_raw(photo, ISO, rng, light=LIGHT, sensor=MODULE)
    return Capture(capture.image, replace(capture.raw, gains=PHONE.gains, matrix=PHONE.matrix))


def simulated(seed: int, calibrated: bool = False) -> Split:
    """One RAW crop of each of 8 half-size photos to tune on, and three of each of the other 5."""
    rng = np.random.default_rng([0, seed])
    readers = photos()
    split: Split = [], []
    seen = np.zeros((2, *BINS))
    for number, name in enumerate(rng.permutation(sorted(readers))):
        photo = cv2.resize(readers[name](), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        held_out = int(number >= TUNING)
        for _ in range(3 if held_out else 1):
            target = photo[_window(photo, seen[held_out], rng)].copy()
            capture = simulate_raw(target, ISO, rng) if calibrated else shoot(target, rng)
            split[held_out].append(Sample(capture, target, scene=str(name)))
    return split


def sidd(data: Path, seed: int) -> Split:
    """One real sRGB crop of each of 8 instances of half the scenes, and of every instance of the others."""
    rng = np.random.default_rng([1, seed])
    instances = sorted((data / "sidd" / "Data").glob("*_*"))
    if not instances:
        raise IsptuneError(f"{data / 'sidd' / 'Data'}: no SIDD instances; pass the data folder as --data")
    scenes = rng.permutation(sorted({instance.name.split("_")[1] for instance in instances}))
    split: Split = [], []
    seen = np.zeros((2, *BINS))
    for instance in rng.permutation(instances):
        path, scene = rng.choice(sorted(instance.glob("*NOISY*"))), instance.name.split("_")[1]
        noisy, clean = read_image(path), read_image(path.with_name(path.name.replace("NOISY", "GT")))
        held_out = int(scene in scenes[len(scenes) // 2 :])
        window = _window(clean, seen[held_out], rng)
        sample = Sample(Capture(noisy[window].copy()), clean[window].copy(), scene=scene)
        split[held_out].append(sample)
    return split[0][:TUNING], split[1]
