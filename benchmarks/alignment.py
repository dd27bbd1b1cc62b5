"""Accuracy and speed of `isptune.align`, beside OpenCV's DIS flow in the same run.

python benchmarks/alignment.py [DATA] [--only flow homography large refusal check]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import skimage.data

from isptune.alignment import AlignmentError, align
from isptune.alignment.check import misalignment
from isptune.alignment.geometry import Array, blur, fit_within, grid, inside, length, project, resize, sample
from isptune.capture import Capture, Sample
from isptune.datasets.samples import photos
from isptune.io.images import read_image
from isptune.isps.raw import develop
from isptune.sensor import simulate_raw


class Pair(NamedTuple):
    name: str
    reference: Array
    image: Array
    flow: Array
    visible: Array
    occluded: Array
    """Hidden behind something. Pixels that leave the frame are easy to catch, and are not counted."""


def _eight_bits(image: Array) -> Array:
    return (np.rint(np.clip(image, 0, 1) * 255) / 255).astype(np.float32)


def bright(image: Array) -> Array:
    """Another tone curve, white balance and saturation."""
    toned = np.clip(image * (1.12, 1, 0.85), 0, 1) ** 0.7
    grey = toned.mean(2, keepdims=True)
    return _eight_bits(grey + 1.3 * (toned - grey))


def harsh(image: Array) -> Array:
    """Dark, cold and contrasty, with vignetting, sharpening and noise."""
    grey = image.mean(2, keepdims=True)
    toned = np.clip((grey + 0.6 * (image - grey)) * (0.85, 1, 1.2), 0, 1) ** 1.3
    toned = (
        toned**2
        * (3 - 2 * toned)
        * (1 - 0.8 * length(grid(image.shape) / image.shape[1::-1] - 0.5) ** 2)[..., None]
    )
    return _eight_bits(
        toned + 0.7 * (toned - blur(toned, 1.2)) + np.random.default_rng(0).normal(0, 0.012, image.shape)
    )


def middlebury(data: Path) -> Iterator[Pair]:
    for name in "RubberWhale", "Venus":
        folder = data / "flow" / name
        flow = cv2.readOpticalFlow(str(folder / "flow10.flo"))
        known = (np.abs(flow) < 1e9).all(2)
        frames = (read_image(folder / f"frame1{index}.png") for index in (0, 1))
        yield Pair(name, *frames, np.where(known[..., None], flow, 0), known, np.zeros_like(known))
    folder = data / "flow" / "cones"
    left, right = (read_image(folder / f"disp{index}.pgm") * 255 / 4 for index in (2, 6))
    flow = np.dstack([-left, np.zeros_like(left)])
    ends = grid(left.shape) + flow
    known = (left > 0) & inside(ends, left.shape)
    hidden = np.abs(sample(right, ends, cv2.INTER_NEAREST) - left) > 1
    frames = (read_image(folder / f"im{index}.png") for index in (2, 6))
    yield Pair("cones", *frames, flow, known & ~hidden, known & hidden)


def motorcycle() -> Pair:
    left, right, disparity = skimage.data.stereo_motorcycle()
    known = np.isfinite(disparity)
    disparity = np.where(known, disparity, 0).astype(np.float32)
    ends = np.arange(disparity.shape[1]) - disparity
    hidden = ends > np.minimum.accumulate(np.where(known, ends, np.inf)[:, ::-1], 1)[:, ::-1] + 0.5
    known &= ends >= 0
    flow = np.dstack([-disparity, np.zeros_like(disparity)])
    return Pair(
        "motorcycle", left / np.float32(255), right / np.float32(255), flow, known & ~hidden, known & hidden
    )


def planted(name: str, iso: float) -> Pair:
    """A smooth known flow, with the reference seen through the simulated sensor."""
    image, rng = photos()[name](), np.random.default_rng(2)
    bumps = cv2.resize(rng.normal(0, 1.5, (4, 4, 2)), image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    flow = (bumps + (grid(image.shape) - 200) @ [[0.02, 0.01], [-0.01, 0.02]] + (3, -2)).astype(np.float32)
    ends = grid(image.shape) + flow
    reference = develop(simulate_raw(sample(image, ends, cv2.INTER_LANCZOS4).clip(0, 1), iso, rng))
    visible = inside(ends, image.shape)
    return Pair(f"{name}, ISO {iso}", reference, image, flow, visible, np.zeros_like(visible))


def dis(reference: Array, image: Array) -> Array:
    planes = [
        cv2.cvtColor(np.rint(each * 255).astype(np.uint8), cv2.COLOR_RGB2GRAY) for each in (reference, image)
    ]
    return cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*planes, None)


def flow(data: Path) -> None:
    print(
        "| Pair | Look | Error | DIS | Ratio | Kept, over 1 px off | Visible kept | Occluded caught | CPU s |"
    )
    others = [motorcycle(), planted("astronaut", 100), planted("cat", 6400), planted("rocket", 400)]
    align(others[1].reference[:64, :64], others[1].reference[:64, :64])  # Loads the compiled kernels.
    for pair in *middlebury(data), *others:
        for look in bright, harsh:
            image, start = look(pair.image), time.process_time()
            aligned = align(pair.reference, image)
            seconds = time.process_time() - start
            error, mask = length(aligned.flow - pair.flow), aligned.mask
            ours, theirs = (
                error[pair.visible].mean(),
                length(dis(pair.reference, image) - pair.flow)[pair.visible].mean(),
            )
            wrong = (error[mask & (pair.visible | pair.occluded)] > 1).mean()
            caught = f"{1 - mask[pair.occluded].mean():.0%}" if pair.occluded.any() else "-"
            print(
                f"| {pair.name} | {look.__name__} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} "
                f"| {wrong:.1%} | {mask[pair.visible].mean():.0%} | {caught} | {seconds:.1f} |"
            )


def homography(data: Path) -> None:
    for folder in sorted((data / "homography").iterdir()):
        reference, image = (read_image(folder / f"img{index}.ppm") for index in (1, 2))
        aligned, places = align(reference, image), grid(reference.shape)
        truth = project(np.loadtxt(folder / "H1to2p"), places)
        error, shared = length(places + aligned.flow - truth), inside(truth, image.shape)
        print(f"{folder.name}: {error[shared].mean():.2f} px, {error[aligned.mask].mean():.2f} where kept")


def large(data: Path) -> None:
    files = [data / "two-cameras" / "wide-tele" / f"{name}.jpg" for name in ("wide", "tele")]
    for pair in files, files[::-1]:
        with tempfile.TemporaryDirectory() as out:
            start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
            subprocess.run([sys.executable, "-m", "isptune", "align", *pair, "--out", out], check=True)
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = sum(after[:2]) - sum(before[:2])
        print(f"onto {pair[0].name}: {wall:.1f} s ({cpu:.1f} CPU s), at most {after.ru_maxrss / 1e6:.1f} GB")


def refusal(data: Path) -> None:
    def refused(pairs: list[tuple[Array, Array]]) -> str:
        count = 0
        for pair in pairs:
            try:
                align(*pair)
            except AlignmentError:
                count += 1
        return f"{count} of {len(pairs)} refused"

    scenes = [
        fit_within(read_image(path), 6e4) for path in sorted((data / "detection" / "images").iterdir())[:24]
    ]
    print("unrelated photos:", refused(list(zip(scenes, scenes[1:] + scenes[:1], strict=True))))
    phones = sorted((data / "two-cameras" / "dped").rglob("phone_*"))
    pairs = [
        (read_image(path), read_image(path.with_name(path.name.replace("phone", "dslr")))) for path in phones
    ]
    print("DPED pairs:", refused(pairs))


def check(data: Path) -> None:
    noisy = sorted((data / "sidd").rglob("*NOISY*"))
    sidd = [
        (Capture(read_image(path)), read_image(path.with_name(path.name.replace("NOISY", "GT"))))
        for path in noisy
    ]
    scenes = [read_image(path) for path in sorted((data / "detection" / "images").iterdir())]
    rng = np.random.default_rng(0)
    raws = [(simulate_raw(scene, 3200, rng), bright(scene)) for scene in scenes if scene.ndim == 3]
    for name, pairs in ("SIDD", sidd), ("simulated RAW", raws):
        changes = {
            "aligned": [target for _, target in pairs],
            "2 px": [np.roll(target, 2, 1) for _, target in pairs],
            "6 px": [np.roll(target, 6, 0) for _, target in pairs],
            "upside down": [target[::-1, ::-1].copy() for _, target in pairs],
            "swapped": [resize(pairs[index - 7][1], target.shape) for index, (_, target) in enumerate(pairs)],
        }
        for change, targets in changes.items():
            fired = sum(
                bool(misalignment(Sample(pair[0], target)))
                for pair, target in zip(pairs, targets, strict=True)
            )
            print(f"{name}, {change}: {fired} of {len(pairs)} flagged")
    photo = read_image(data / "two-cameras" / "wide-tele" / "wide.jpg")
    start = time.process_time()
    cause = misalignment(Sample(Capture(photo[:, 2:]), photo[:, :-2]))
    print(f"12 MP, 2 px: {cause} ({time.process_time() - start:.2f} CPU s)")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (flow, homography, large, refusal, check)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    for name in args.only:
        parts[name](args.data)
