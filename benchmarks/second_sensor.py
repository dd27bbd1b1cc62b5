"""Trials to tune a second sensor. Runs what has no stored curve yet, then draws the table and plot."""

import argparse
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from benchmarks.sensors import DATA, JOBS, first_run, tuner_of
from benchmarks.trials.jobs import Job
from benchmarks.trials.optimisers import SIGMA, dfo_ls, spacings
from benchmarks.trials.recorder import Recorder, Spent, cpu_seconds
from benchmarks.trials.tables import write_page
from isptune.capture import Image
from isptune.config.parameter import Params
from isptune.io.files import read_json, write_json
from isptune.proxies.transfer.effects import read_effects
from isptune.space import Space

RESULTS = Path(__file__).with_suffix(".json")
PLOT = Path(__file__).parents[1] / "docs" / "images" / "second-sensor.png"
PAGE = PLOT.parents[1] / "benchmarks" / "second-sensor.md"
SEEDS = (0, 1, 2)
MARKS = (1, 2, 3, 5, 12, 20, 25, 50)
OURS, VALUES = "isptune, with the earlier run", "isptune, from its values alone"
Curve = dict[str, float]
"""Held-out PSNR by the count of trials."""


class Marks(Recorder):
    """Scores the recommendation after each count of trials in `marks`, and stops at the last."""

    def __init__(self, job: Job, marks: tuple[int, ...]) -> None:
        self.job, self.budget, self.trials, self._marks = job, marks[-1], 0, marks
        self.recommend, self.best, self._best_loss = lambda: self.best, job.space.defaults, np.inf
        self.scores: Curve = {}

    def render(self, params: Params) -> list[Image]:
        if self.trials in self._marks:
            self.scores[str(self.trials)] = round(self.job.quality(self.recommend()), 3)
        if self.trials == self.budget:
            raise Spent
        self.trials += 1
        return self.job.trial(params)


def isptune(guided: bool, job: Job, seed: int, first: Path) -> Curve:
    """It plans for its budget, so each run is read only up to its own end. `own` is CPU seconds a trial."""
    curve: Curve = {}
    for marks in ((1, 2, 3, 5, 12), (50,)) if guided else ((1, 5, 12, 25), (50,)):
        began, isp = cpu_seconds(), 0.0
        tuner, recorder = tuner_of(job, marks[-1], seed, first if guided else None), Marks(job, marks)
        recorder.recommend = lambda tuner=tuner: tuner.best
        with suppress(Spent):
            while True:
                params, before = tuner.ask(), cpu_seconds()
                try:
                    images = recorder.render(params)
                finally:
                    isp += cpu_seconds() - before
                tuner.tell(params, images)
        own = round((cpu_seconds() - began - isp) / marks[-1], 3)
        curve |= recorder.scores | {f"own {marks[-1]}": own, "misled": bool(tuner.notes)}
    return curve


def warm_cma_es(recorder: Recorder, seed: int, first: Path) -> None:
    """The warm start of Nomura and others (2021), from all the trials of the first run."""
    from cmaes import CMAwM, get_warm_start_mgd

    space = recorder.job.space
    trials = [(space.encode(params), loss) for params, loss in read_json(first.with_suffix(".json"))]
    mean, sigma, cov = get_warm_start_mgd(trials, alpha=SIGMA)
    cma = CMAwM(mean, sigma, np.tile([0.0, 1.0], (len(mean), 1)), spacings(space), seed=seed, cov=cov)
    recorder.evaluate(space.defaults)
    while True:
        asked = [cma.ask() for _ in range(cma.population_size)]
        cma.tell([(raw, recorder.evaluate(space.decode(rounded))[0]) for rounded, raw in asked])


def peer(run: Callable[[Recorder, int, Path], None], job: Job, seed: int, first: Path) -> Curve:
    recorder = Marks(job, (1, *MARKS[3:]))
    with warnings.catch_warnings(action="ignore"), suppress(Spent):
        run(recorder, seed, first)
    return recorder.scores


METHODS = {
    OURS: partial(isptune, True),
    VALUES: partial(isptune, False),
    "DFO-LS": partial(peer, lambda recorder, seed, _: dfo_ls(recorder, seed, steps=True)),
    "CMA-ES, warm-started": partial(peer, warm_cma_es),
}


def measure(name: str, seed: int, method: str, folder: Path, data: Path) -> Curve:
    """Every method starts from the first run's result."""
    first, job = first_run(name, seed, folder, data), JOBS[name](seed, True, data)
    values = read_effects(first).best
    space = Space(
        {key: parameter.starting_at(values[key]) for key, parameter in job.space.parameters.items()}
    )
    return METHODS[method](replace(job, space=space), seed, first)


def means(results: dict[str, Curve]) -> dict[str, dict[str, dict[int, float]]]:
    """By job, method and count of trials, where every seed has been run."""
    found: dict[str, dict[str, dict[int, float]]] = {}
    for name, method in product(JOBS, METHODS):
        if all(curves := [results.get(f"{name}, {seed}, {method}") for seed in SEEDS]):
            marks = [mark for mark in MARKS if str(mark) in curves[0]]
            found.setdefault(name, {})[method] = {m: np.mean([c[str(m)] for c in curves]) for m in marks}
    return found


def table(found: dict[str, dict[str, dict[int, float]]]) -> str:
    marks = 1, 3, 5, 12, 20, 25, 50
    rows = [["ISP", "Method", *map(str, marks)], ["---"] * (2 + len(marks))]
    for name, curves in found.items():
        for method, curve in curves.items():
            rows.append([f"`{name}`", method, *(f"{curve[m]:.2f}" if m in curve else "" for m in marks)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def plot(found: dict[str, dict[str, dict[int, float]]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3 * len(found), 3.3), layout="constrained")
    for axes, (name, curves) in zip(
        figure.subplots(1, len(found), squeeze=False)[0], found.items(), strict=True
    ):
        for (method, curve), color in zip(curves.items(), ("C3", "C0", "C2", "C7"), strict=False):
            axes.plot(
                curve.keys(), curve.values(), "o-", c=color, ms=3, lw=1 + 1.5 * (method == OURS), label=method
            )
        axes.set(title=name, xscale="log", xlabel="Trials on the second sensor")
        axes.set_xticks(ticks := [1, 2, 5, 12, 25, 50], map(str, ticks))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Held-out PSNR (dB)")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    figure.savefig(PLOT, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.second_sensor", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the first runs are kept")
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=list(JOBS))
    parser.add_argument("--data", type=Path, default=DATA, help="the folder that holds the real data")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    results = read_json(RESULTS) if RESULTS.exists() else {}
    for method, name, seed in product(METHODS, args.jobs, SEEDS):
        if (key := f"{name}, {seed}, {method}") not in results:
            results[key] = measure(name, seed, method, args.folder, args.data)
            write_json(RESULTS, results)
            print(key, results[key], flush=True)
    write_page(PAGE, table(found := means(results)))
    plot(found)


if __name__ == "__main__":
    main()
