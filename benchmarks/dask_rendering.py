"""BM3D on one Dask worker and on two, each a process with one thread.

python benchmarks/dask_rendering.py [--crops 16] [--size 96] [--repeats 3]
"""

import argparse
import time

import numpy as np
from distributed import LocalCluster

from isptune.capture import Capture, Image, Sample
from isptune.config.base import parse
from isptune.datasets.samples import photos
from isptune.isps.build import build_isp
from isptune.isps.options import IspOptions
from isptune.isps.parameters import build_space
from isptune.rig.rig import Rig
from isptune.sensor import simulate_srgb


def crops(count: int, size: int) -> list[Sample]:
    rng = np.random.default_rng(0)
    photo = next(iter(photos().values()))()
    corners = rng.integers(0, min(photo.shape[:2]) - size, (count, 2))
    targets = [photo[y : y + size, x : x + size] for y, x in corners]
    return [Sample(Capture(simulate_srgb(target, 1600, rng)), target) for target in targets]


def render(address: str, workers: int, samples: list[Sample], repeats: int) -> tuple[float, list[Image]]:
    """The median time of a trial, and its images."""
    options = parse(IspOptions, {"builtin": "bm3d", "dask": address, "workers": workers}, "isp")
    params, seconds = build_space(options).defaults, []
    with Rig(build_isp(options), options) as rig:
        assert rig.width == workers
        rig.render(params, samples[: 2 * workers])  # Each worker imports BM3D.
        for _ in range(repeats):
            began = time.perf_counter()
            images = rig.render(params, samples).images
            seconds.append(time.perf_counter() - began)
    return float(np.median(seconds)), images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--crops", type=int, default=16)
    parser.add_argument("--size", type=int, default=96)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    samples = crops(args.crops, args.size)
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        one, first = render(cluster.scheduler_address, 1, samples, args.repeats)
        cluster.scale(2)
        two, second = render(cluster.scheduler_address, 2, samples, args.repeats)
    same = len(first) == len(samples) and np.array_equal(first, second)
    print(f"one worker {one:.2f} s, two workers {two:.2f} s, {one / two:.2f} times as fast; same: {same}")


if __name__ == "__main__":
    main()
