"""Tune `raw` for DETR by each method, and score the settings on the photos that they never saw.

    python -m benchmarks.detection [METHOD...] [--seeds N...] [--out DIR]

Tuned settings are kept in results.json, and detections under --out, so a second call does only what is
missing. Delete a method's entry in results.json to tune it again.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from benchmarks.detection.methods import METHODS, held_out, render, tune
from isptune.digest import digest
from isptune.isps.raw import RawIsp
from isptune.objectives.objective import metric
from isptune.space import Space

RESULTS = Path(__file__).with_name("results.json")
CAPTURES = 1, 2, 3, 4
"""The noise of the held-out photos. Tuning has that of 0."""
DETECTOR = {"size": "frame", "precision": "float32"}


def detections(out, fold, capture, params):
    """Boxes, classes and confidences for each held-out photo. With no `params`, on the clean photos."""
    path = out / f"{digest(fold, capture, params)}.npz"
    if not path.exists():
        samples = held_out(fold, capture)
        images = render(samples, params) if params else [sample.target for sample in samples]
        np.savez(path, *zip(*metric("map", samples, DETECTOR).detect(images), strict=True))
    with np.load(path) as file:
        return list(zip(*file.values(), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("methods", nargs="*", metavar="METHOD", help=", ".join(METHODS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/detection-protocol"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {"runs": {}}
    for seed in args.seeds:
        for method in args.methods:
            for fold in (0, 1):
                if (name := f"{method}, seed {seed}, fold {fold}") not in results["runs"]:
                    start = time.process_time()
                    params = tune(method, fold, seed, args.out / name)
                    results["runs"][name] = {"params": params, "seconds": round(time.process_time() - start)}
                    RESULTS.write_text(json.dumps(results))
                for capture in CAPTURES:
                    detections(args.out, fold, capture, results["runs"][name]["params"])
                    detections(args.out, fold, capture, Space(RawIsp.parameters).defaults)
                detections(args.out, fold, 0, None)


if __name__ == "__main__":
    main()
