"""Run whatever has no stored result yet, then refresh the table in docs/benchmarks/spec-trials.md."""

import argparse
import warnings
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import cv2
from threadpoolctl import threadpool_limits

from benchmarks.trials.specs.jobs import JOBS
from benchmarks.trials.specs.optimisers import OPTIMISERS, race
from benchmarks.trials.tables import markdown, write_page
from isptune.io.files import read_json, write_json

RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parents[3] / "docs" / "benchmarks" / "spec-trials.md"


def _cell(results: dict[str, Any], job: str, optimiser: str) -> str:
    runs = [results[key] for key in sorted(results) if key.startswith(f"{job} {optimiser} ")]
    texts = [
        f"{run['trials']:,}" if run["worst"] <= 1 else f"over {run['trials']:,} ({run['worst'] - 1:+.0%})"
        for run in runs
    ]
    return ", ".join(texts) or "not run"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.trials.specs", description=__doc__)
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=list(JOBS))
    parser.add_argument("--optimisers", nargs="+", choices=OPTIMISERS, default=list(OPTIMISERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--again", action="store_true", help="replace stored results")
    args = parser.parse_args()

    cv2.setNumThreads(1)
    results = read_json(RESULTS) if RESULTS.exists() else {}
    for seed, name, job in product(args.seeds, args.optimisers, args.jobs):
        if (key := f"{job} {name} {seed}") not in results or args.again:
            optimiser = OPTIMISERS[name]
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                run = race(JOBS[job](seed), optimiser, seed)
            library = f"{optimiser.package} {version(optimiser.package)}"
            results[key] = {"library": library, "trials": run.trials, "worst": round(run.worst, 4)}
            write_json(RESULTS, results)
            print(key, results[key], flush=True)
    rows = ([name, *(_cell(results, job, name) for job in JOBS)] for name in OPTIMISERS)
    write_page(PAGE, markdown("Trials until the spec is met", ["", *(f"`{job}`" for job in JOBS)], rows))


if __name__ == "__main__":
    main()
