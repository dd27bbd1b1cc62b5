"""The tuning and held-out crops of the jobs. A seed draws the split by scene, the crops and the noise."""

from dataclasses import replace
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.trials import libraw
from isptune.bayer import linear, mosaic, pack, shifted
from isptune.capture import Capture, Image, Sample, Window, shrunk
from isptune.datasets.noise_profile import with_noise
from isptune.datasets.samples import photos
from isptune.errors import IsptuneError
from isptune.io.images import read_image
from isptune.io.libraw import embedded_jpeg
from isptune.io.rawfile import RawLayout, read_capture
from isptune.sensor import PHONE, Sensor, simulate_raw

SIDE = 64
TUNING = 8
BINS = (8, 8, 8)
ISO = 1600
LIGHT = 0.7
MODULE = Sensor(gains=(2.2, 1.0, 1.45), matrix=(1.8, -0.65, -0.15, -0.3, 1.6, -0.3, 0.05, -0.7, 1.65))
"""A camera module that differs from what its metadata says, so that colour and tone need tuning too."""
SHRINK = 4
"""Sensor pixels along one pixel of a target that is made from the camera's JPEG."""
JPEG_AREA = Window(8, 19, 1704, 2272)
"""The sensor pixels that the PowerShot S40's JPEG shows, found by fitting a homography to each file."""
JPEG_SCENES = (("0101", "0104"), ("0112",), ("0117",), ("0118",))
LAYOUTS = {
    "lab/edges*": {"width": 1920, "height": 1080, "pattern": "RGGB", "bits": 10},
    "lab/booth*": {"width": 1920, "height": 1080, "pattern": "BGGR", "bits": 12, "black": 112},
    "infinite-isp/*.raw": {"width": 2592, "height": 1536, "pattern": "GRBG", "bits": 8, "black": 12},
}

Split = tuple[list[Sample], list[Sample]]


def _window(image: Image, seen: Image, rng: np.random.Generator, side: int = SIDE) -> tuple[slice, slice]:
    """Of 24 random crops, the one that adds most to `seen`, a histogram of colours, which is updated.

    Eight crops that missed some colours would let any optimiser wreck them, and luck would decide.
    """
    corners = rng.integers(0, np.array(image.shape[:2]) - side, (24, 2))
    windows = [Window(top, left, side, side).slices for top, left in corners]
    counts = [np.histogramdd(image[window].reshape(-1, 3), BINS, [(0, 1)] * 3)[0] for window in windows]
    best = np.argmax([np.sqrt(seen + count).sum() for count in counts])
    seen += counts[best]
    return windows[best]


def _enlarged(window: tuple[slice, slice], factor: int) -> tuple[slice, ...]:
    return tuple(slice(factor * side.start, factor * side.stop) for side in window)


def _files(data: Path, pattern: str) -> list[Path]:
    if not (paths := sorted(data.glob(pattern))):
        raise IsptuneError(f"{data / pattern}: no such files; pass the data folder as --data")
    return paths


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
    instances = _files(data, "sidd/Data/*_*")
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


@cache
def _jpeg_pairs(data: Path) -> dict[str, tuple[Capture, Image]]:
    """Each file's mosaic and JPEG. Red and blue are scaled to one white balance, which a sheet needs."""
    paths = _files(data, "camera-jpeg/CRW_*.CRW")
    captures = list(map(read_capture, paths))
    gains = np.min([capture.raw.gains for capture in captures], axis=0)
    pairs = {}
    for path, capture in zip(paths, captures, strict=True):
        info = replace(capture.raw, gains=tuple(gains), pattern=shifted(capture.raw.pattern, *JPEG_AREA[:2]))
        black, image = info.black / info.white, capture.image[JPEG_AREA.slices]
        scale = mosaic(
            np.broadcast_to(np.float32(capture.raw.gains / gains), (*image.shape, 3)), info.pattern
        )
        jpeg = cv2.imdecode(np.frombuffer(embedded_jpeg(path), np.uint8), cv2.IMREAD_COLOR_RGB)
        jpeg = cv2.resize(jpeg, np.array(image.shape[::-1]) // SHRINK, interpolation=cv2.INTER_LANCZOS4)
        balanced = np.clip(black + (image - black) * scale, 0, 1)
        pairs[path.stem[-4:]] = Capture(balanced, info), jpeg / np.float32(255)
    return pairs


def camera_jpeg(data: Path, seed: int, counts: tuple[int, int] = (16, 32), side: int = SIDE) -> Split:
    """Real RAW crops of three scenes and of a fourth, with the camera's JPEG at a quarter of their size."""
    rng = np.random.default_rng([3, seed])
    pairs, left_out = _jpeg_pairs(data), JPEG_SCENES[seed % len(JPEG_SCENES)]
    split: Split = [], []
    for held_out, count in enumerate(counts):
        names, seen = [name for name in pairs if (name in left_out) == held_out], np.zeros(BINS)
        for name in islice(cycle(names), count):
            capture, jpeg = pairs[name]
            window = _window(jpeg, seen, rng, side // SHRINK)
            crop = Capture(capture.image[_enlarged(window, SHRINK)].copy(), capture.raw)
            split[held_out].append(Sample(crop, jpeg[window].copy(), scene=name))
    return split


def developed_jpeg(data: Path, seed: int) -> Split:
    """LibRaw's pictures of those files, at the size of the JPEG's crops."""

    def developed(sample: Sample) -> Sample:
        return replace(sample, capture=Capture(shrunk(libraw.develop(sample.capture), (SIDE, SIDE))))

    tuning, held_out = camera_jpeg(data, seed, (TUNING, 15), SHRINK * SIDE)
    return list(map(developed, tuning)), list(map(developed, held_out))


def real_raw(data: Path, seed: int) -> Split:
    """Crops of three real RAW files and of two others, with simulated noise added. The target is LibRaw's
    picture of the file as it was. These files have no metadata, so the white balance is grey world's.
    """
    rng = np.random.default_rng([4, seed])
    files = [(path, keys) for pattern, keys in LAYOUTS.items() for path in _files(data, f"raw/{pattern}")]
    split: Split = [], []
    seen = np.zeros((2, *BINS))
    for number, count in zip(rng.permutation(len(files)), (3, 3, 2, 8, 7), strict=True):
        path, keys = files[number]
        held_out = int(len(split[0]) == TUNING)
        capture = read_capture(path, RawLayout(**keys, iso=100))
        # The outermost pixels of some files are not picture.
        capture = Capture(capture.image[8:-8, 32:-32], capture.raw)
        rgb = pack(linear(capture), capture.raw.pattern)[..., [0, 1, 3]].clip(0)
        gains = rgb[..., 1].mean() / rgb.mean(axis=(0, 1))
        info, picture = replace(capture.raw, gains=tuple(gains.tolist())), np.sqrt(rgb * gains).clip(0, 1)
        for _ in range(count):
            window = _enlarged(_window(picture, seen[held_out], rng, SIDE // 2), 2)
            clean = Capture(capture.image[window], info)
            noisy = with_noise(clean, (0, 0), PHONE.noise(ISO), ISO, rng)
            split[held_out].append(Sample(noisy, libraw.develop(clean), scene=path.name))
    return split
