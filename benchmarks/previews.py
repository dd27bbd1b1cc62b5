"""How well a run previews scenes that it has not seen:  python -m benchmarks.previews DIR [ISP]

DIR keeps the runs, which are the first ones of `benchmarks.second_sensor`.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.sensors import DATA, JOBS, first_run
from isptune.color import luma
from isptune.preview.preview import Preview, proxy_of
from isptune.proxies.transfer.effects import read_effects
from isptune.proxies.transfer.scenes import scenes_of

MOVE, VISIBLE = 0.15, 1 / 255
"""A parameter moves by this share of its range. A move counts if the picture changes by this RMS."""
SHARPENERS = ("sharpen", "unsharp")
DENOISERS = ("_nr_", "denoise", "luma_", "chroma", "hqdn3d", "bilateral", "impulse", "defect")


class Move(NamedTuple):
    name: str
    share: float
    sure: bool
    noise: float
    texture: float
    """How far the preview's level lies from the real render's, as a share of that."""


def levels(images, targets) -> np.ndarray:
    """The RMS of luma's detail in the flattest 40% of the targets' pixels, and in the busiest 40%."""
    detail, busy = (
        np.array([y - cv2.GaussianBlur(y, (0, 0), 2) for y in map(luma, one)]) for one in (images, targets)
    )
    busy = np.array([cv2.GaussianBlur(plane**2, (0, 0), 2) for plane in busy])
    return np.array(
        [detail[busy <= np.quantile(busy, 0.4)].std(), detail[busy >= np.quantile(busy, 0.6)].std()]
    )


def moves(name: str, seed: int, folder: Path, data: Path) -> Iterator[Move]:
    job, run = JOBS[name](seed, False, data), read_effects(first_run(name, seed, folder, data))
    space, samples = run.space, job.held_out[::2]
    best, targets = job.render(samples, run.best), [sample.target for sample in samples]
    preview, point = Preview(proxy_of(run), space, run.best, scenes_of(samples, best)), space.encode(run.best)
    for axis in np.flatnonzero(~space.unordered):
        for position in point[axis] + np.array([MOVE, -MOVE]):
            params = space.decode(np.where(np.arange(len(point)) == axis, position, point))
            if 0 <= position <= 1 and params != run.best:
                true, shown = np.array(job.render(samples, params)), preview.predict(params)
                if (change := np.mean((true - best) ** 2)) > VISIBLE**2:
                    off = np.abs(levels(shown, targets) / levels(true, targets) - 1)
                    yield Move(
                        space.owners[axis], 1 - np.mean((true - shown) ** 2) / change, shown.sure, *off
                    )


def quality(name: str, folder: Path, data: Path) -> None:
    found = sorted(
        (move for seed in range(3) for move in moves(name, seed, folder, data)), key=lambda m: m.share
    )
    worst = found[: len(found) // 10]
    print(f"{name}: {len(found)} moves, a median {np.median([move.share for move in found]):.1%} explained")
    unsure = [sum(not move.sure for move in some) for some in (found, worst)]
    print(f"  unsure: {unsure[0]}, and {unsure[1]} of the worst {len(worst)}")
    for kind, words in (("sharpening", SHARPENERS), ("denoising", DENOISERS)):
        if own := [
            m for m in found if any(w in m.name for w in words) and ("sharp" in m.name) == ("sharp" in kind)
        ]:
            share, noise, texture = np.array([(move.share, move.noise, move.texture) for move in own]).T
            print(
                f"  {kind}: {len(own)} moves, a median {np.median(share):.1%} explained; within 10%: "
                f"noise {(noise < 0.1).sum()} (at worst {noise.max():.0%}), "
                f"texture {(texture < 0.1).sum()} (at worst {texture.max():.0%})",
                flush=True,
            )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    places = Path(sys.argv[1]), DATA
    for isp in sys.argv[2:] or ("raw", "ffmpeg", "rawtherapee"):
        quality(isp, *places)
