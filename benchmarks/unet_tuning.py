"""The U-Net's gain beside the closed loop's. docs/benchmarks/networks.md has the figures.

python -m benchmarks.unet_tuning {raw,dark,chart,rawtherapee} [--seeds N ...] [--methods ...] [--renders N]
"""

import argparse
import time
from pathlib import Path

from benchmarks.alexnet import alexnet_weights
from benchmarks.tuning_results import held_out_scores
from isptune.checks.states import RENDERS, cache_of
from isptune.config.base import parse
from isptune.config.yamlfile import read_yaml
from isptune.io.files import read_json
from isptune.job.run import Run
from isptune.job.tuning import Job
from isptune.objectives.objective import Objective
from isptune.regions.frames import Frames
from isptune.regions.unet import unet_crops
from isptune.search.unet_renders import CURRENT
from isptune.steps.sequence import run_steps

EXAMPLES = Path(__file__).parents[1] / "examples"


def job_for(name):
    if name == "rawtherapee":
        return read_yaml(EXAMPLES / "rawtherapee.yaml")
    if name == "chart":
        job = read_yaml(EXAMPLES / "paper-chart.yaml")
        return job | {"metrics": {"lpips": {"weights": str(alexnet_weights())}}}
    light = 0.25 if name == "dark" else 1
    return {"data": {"samples": {"iso": 3200 * light, "light": light}}, "isp": {"builtin": "raw"}}


def best_render(run):
    """The held-out loss of the best setting that was rendered: what the renders give without a network."""
    job, current = run.job, read_json(run.folder / CURRENT)
    cache, views = cache_of(run.folder, current["state"], run.folder / RENDERS), current["views"]
    tuning = Objective(job.objective, [*unet_crops(Frames(run, "train"))], job.metrics)
    whole = [params for params, _ in current["rendered"] if not cache.lacks(params, views)]
    sound = [params for params in whole if not cache.get(params, views, pixels=False).error]
    best = min(sound, key=lambda params: tuning(cache.get(params, views).images).loss)
    return held_out_scores(run, {"best": best})["best"]["loss"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["raw", "dark", "chart", "rawtherapee"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument(
        "--methods", nargs="+", choices=["loop", "focused", "uniform"], default=["loop", "focused"]
    )
    parser.add_argument("--renders", type=int, default=400)
    parser.add_argument("--out", type=Path, default=Path("runs/unet"))
    args = parser.parse_args()
    paper = {"method": "unet", "renders": args.renders, "budget": 0}
    methods = {
        "loop": {"method": "kernel", "renders": 0, "budget": 100},
        "focused": paper,
        "uniform": paper | {"unet": {"sampling": "uniform"}},
    }
    for seed in args.seeds:
        for method in args.methods:
            job = parse(Job, job_for(args.job) | methods[method] | {"seed": seed}, args.job, EXAMPLES)
            folder, start = args.out / f"{args.job}-{method}-{seed}", time.process_time()
            run_steps(Run(job, folder, args.job))
            seconds, scores = time.process_time() - start, read_json(folder / "metrics.json")
            cells = [f"{scores['default'][k]:.4g} to {scores['tuned'][k]:.4g}" for k in ("loss", "psnr")]
            if job.renders:
                cells.append(f"best render {best_render(Run(job, folder, args.job)):.4g}")
            print(f"| {folder.name} | {' | '.join(cells)} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
