"""Run whatever has no stored curve yet, then refresh the tables and plots in the docs."""

import argparse
from pathlib import Path

from benchmarks.trials import plots, runs, tables
from benchmarks.trials.jobs import DATA, JOBS
from benchmarks.trials.optimisers import OPTIMISERS
from isptune.errors import plain_errors


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.trials", description=__doc__)
    parser.add_argument("step", nargs="?", choices=["run", "table", "plot"], help="only this step")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--optimisers", nargs="+", choices=OPTIMISERS, default=list(OPTIMISERS))
    parser.add_argument("--seeds", nargs="+", type=int, choices=runs.SEEDS, default=runs.SEEDS)
    parser.add_argument("--again", action="store_true", help="replace stored curves")
    parser.add_argument("--data", type=Path, default=DATA, help="the folder that holds the real data")
    parser.add_argument("--curves", type=Path, default=runs.CURVES)
    parser.add_argument("--docs", type=Path, default=Path(__file__).parents[2] / "docs")
    args = parser.parse_args()

    if args.step in (None, "run"):
        chosen = [run for run in runs.plan() if run.job in args.jobs and run.optimiser in args.optimisers]
        chosen = [run for run in chosen if run.seed in args.seeds]
        for run, curve in runs.perform(chosen, args.curves, args.data, args.again):
            result = f"{curve['held_out'][-1]:.2f} dB after {curve['trials'][-1]} trials"
            print(
                f"{run.job}, {run.optimiser}, seed {run.seed}: {result}, {curve['seconds'][-1]} s", flush=True
            )
    found = tables.results(args.curves)
    if args.step in (None, "table"):
        print(text := tables.tables(found))
        tables.write_page(args.docs / "benchmarks" / "trials.md", text)
    if args.step in (None, "plot"):
        plots.plot(found, "trials", args.docs / "images" / "trials.png")
        plots.plot(found, "seconds", args.docs / "images" / "trials-seconds.png")


if __name__ == "__main__":
    with plain_errors():
        main()
