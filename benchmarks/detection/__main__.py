"""Tune `raw` for DETR by each method, and score the settings on the photos that they never saw.

    python -m benchmarks.detection [METHOD...] [--seeds N...] [--out DIR]

Tuned settings are kept in results.json, and detections under --out, so a second call does only what is
missing. Delete a run's line in results.json to tune it again. With no method, it only scores.
"""

import argparse
import json
import time
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.detection.bootstrap import resampled_maps
from benchmarks.detection.methods import METHODS, held_out, render, tune
from isptune.detection.boxes import Detections
from isptune.digest import digest
from isptune.isps.raw import RawIsp
from isptune.objectives.objective import metric
from isptune.space import Space

RESULTS = Path(__file__).with_name("results.json")
FOLDS, SEEDS, CAPTURES = (0, 1), [0, 1, 2], (1, 2, 3, 4)
"""A capture is a seed of the sensor's noise. Tuning has capture 0."""
DETECTOR = {"size": "frame", "precision": "float32"}
RESAMPLINGS = 2000


def detections(out, fold, capture, params):
    """What is found in each held-out photo. With no `params`, in the clean photos."""
    path = out / f"{digest(fold, capture, params)}.npz"
    if not path.exists():
        samples = held_out(fold, capture)
        images = render(samples, params) if params else [sample.target for sample in samples]
        np.savez(path, *zip(*metric("map", samples, DETECTOR).detect(images), strict=True))
    with np.load(path) as file:
        return list(map(Detections, *file.values()))


@cache
def resamplings():
    """The labels, and how often each photo is drawn. The first row is all the photos, and the next two are
    the folds."""
    first, second = (metric("map", held_out(fold, 0), DETECTOR).truths for fold in FOLDS)
    count, in_first = len(first + second), np.arange(len(first + second)) < len(first)
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLINGS)
    return first + second, np.vstack([np.ones(count, int), in_first, ~in_first, drawn])


def maps(out, settings, captures=CAPTURES):
    """The mAP of each resampling, with a setting for each fold, averaged over the captures."""
    truths, counts = resamplings()
    found = ([x for fold in FOLDS for x in detections(out, fold, n, settings[fold])] for n in captures)
    return np.mean([resampled_maps(truths, each, counts) for each in found], axis=0)


def interval(values):
    """The value on all the photos, and its 95% interval."""
    return np.round([values[0], *np.percentile(values[3:], [2.5, 97.5])], 4).tolist()


def scores(out, runs):
    default = maps(out, [Space(RawIsp.parameters).defaults] * 2)
    seeds = {"default": [default], "clean photos": [maps(out, [None] * 2, [0])]}
    for method in METHODS:
        for seed in SEEDS:
            if all(pair := [runs.get(f"{method}, seed {seed}, fold {fold}") for fold in FOLDS]):
                seeds.setdefault(method, []).append(maps(out, [run["params"] for run in pair]))
    means = {method: np.mean(each, axis=0) for method, each in seeds.items()}
    return {
        method: {
            "map": interval(mean),
            "gain": interval(mean - default),
            "behind features": interval(means["features"] - mean) if "features" in means else None,
            "by seed: all, fold 0, fold 1": np.round(seeds[method], 4)[:, :3].tolist(),
        }
        for method, mean in means.items()
    }


def save(results):
    """One line for each run and each method."""
    parts = (
        f'"{part}": {{\n' + ",\n".join(f' "{k}": {json.dumps(v)}' for k, v in rows.items()) + "\n}"
        for part, rows in results.items()
    )
    RESULTS.write_text("{" + ",\n".join(parts) + "}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("methods", nargs="*", metavar="METHOD", help=", ".join(METHODS))
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS, choices=SEEDS)
    parser.add_argument("--out", type=Path, default=Path("runs/detection-protocol"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {"runs": {}}
    for seed in args.seeds:
        for method in args.methods:
            for fold in FOLDS:
                if (name := f"{method}, seed {seed}, fold {fold}") not in results["runs"]:
                    start = time.process_time()
                    params = tune(method, fold, seed, args.out / name)
                    results["runs"][name] = {"seconds": round(time.process_time() - start), "params": params}
                    save(results)
    results["scores"] = scores(args.out, results["runs"])
    save(results)
    for method, row in results["scores"].items():
        print(method, row)


if __name__ == "__main__":
    main()
