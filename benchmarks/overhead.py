"""isptune's own time and memory for each trial: scoring the images, `predict`, `tell` and `ask`.

python -m benchmarks.overhead [--objective mse|lpips] [--trials 200] [--parameters 40]
"""

import argparse
import resource
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.alexnet import alexnet_weights
from isptune.capture import Sample
from isptune.datasets.samples import photos
from isptune.isps.raw import RawIsp
from isptune.objectives.objective import Objective
from isptune.sensor import simulate_raw
from isptune.space import Space
from isptune.tuner.optimizer import Optimizer

SIDE = 128
CROPS = 16
"""0.26 megapixels in all."""
MARKS = (25, 50, 100, 200, 500, 1000)


def _samples() -> list[Sample]:
    rng = np.random.default_rng(0)
    images = [read() for read in photos().values()]
    samples = []
    for number in range(CROPS):
        image = images[number % len(images)]
        top, left = rng.integers(0, np.array(image.shape[:2]) - SIDE)
        target = image[top : top + SIDE, left : left + SIDE].copy()
        samples.append(Sample(simulate_raw(target, 3200, rng), target))
    return samples


def _timed(seconds: np.ndarray, call: Callable[..., Any], *arguments: Any) -> Any:
    """Add the call's CPU and wall time to `seconds`."""
    start = time.process_time(), time.perf_counter()
    result = call(*arguments)
    seconds += np.subtract((time.process_time(), time.perf_counter()), start)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objective", choices=["mse", "lpips"], default="mse")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--parameters", type=int, default=40, help="those beyond the ISP's own do nothing")
    arguments = parser.parse_args()

    isp, samples = RawIsp(), _samples()
    defaults = Space(isp.parameters).defaults
    spare = {f"spare_{k}": {"range": [0, 1]} for k in range(arguments.parameters)}
    optimizer = Optimizer(Space(dict(list({**isp.parameters, **spare}.items())[: arguments.parameters])))
    if arguments.objective == "mse":
        objective = Objective({"mse": 1}, samples)
    else:
        objective = Objective({"lpips": 1, "l1": 2}, samples, {"lpips": {"weights": alexnet_weights()}})

    print("| Trials | Scoring | Learning | Proposing | Total, CPU ms | Total, wall ms | Peak MB |")
    print("|---" * 7 + "|")
    seconds, first = np.zeros((3, 2)), 1
    for trial in range(1, arguments.trials + 1):
        params = _timed(seconds[2], optimizer.ask)
        images = [isp.render(sample.capture, defaults | params) for sample in samples]
        outcome = _timed(seconds[0], objective, images)
        _timed(seconds[1], optimizer.predict, params)
        _timed(seconds[1], optimizer.tell, params, outcome)
        if trial in MARKS or trial == arguments.trials:
            each = 1000 * seconds / (trial - first + 1)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            cells = " | ".join(f"{value:.0f}" for value in (*each[:, 0], *each.sum(axis=0), peak))
            print(f"| {first}-{trial} | {cells} |", flush=True)
            seconds[:], first = 0, trial + 1


if __name__ == "__main__":
    main()
