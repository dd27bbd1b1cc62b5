"""The U-Net's answer against the best of its renders, on held-out data.

python -m benchmarks.unet_tuning [raw chart bm3d] [--seeds N ...] [--crops N SIDE] [--sidd DIR] [--trend]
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
from isptune.objectives.objective import metric
from isptune.proxies.unet import PROXY_FILE, optimize_proxy
from isptune.proxies.unet.model import Proxy, save_proxy
from isptune.regions.frames import Frames
from isptune.regions.unet import unet_crops
from isptune.search.unet_proxy import proxy_samples
from isptune.search.unet_renders import CURRENT
from isptune.steps.sequence import run_steps

ROOT = Path(__file__).parents[1]
COLUMNS = "default", "best", "unet", "trend"
WITH_TREND = {"renders": 300, "unet": {"epochs": 2, "steps": 150}}


def job_for(name, sidd):
    if name == "chart":
        job = read_yaml(ROOT / "examples" / "paper-chart.yaml")
        return job | {"metrics": {"lpips": {"weights": str(alexnet_weights())}}} | WITH_TREND
    if name == "raw":
        data = {"samples": {"iso": 3200}, "crop": 64, "crops": 12}
        return {"data": data, "isp": {"builtin": "raw"}} | WITH_TREND
    data = {"sidd": str(sidd.resolve()), "crop": 32, "crops": 12, "test_crops": 24}
    return {"data": data, "isp": {"builtin": "bm3d"}, "renders": 32, "unet": {"epochs": 3}}


def best_render(run, losses):
    """Of all the settings that were rendered, the best on the tuning crops. `losses` keeps their scores."""
    job, current = run.job, read_json(run.folder / CURRENT)
    cache, views = cache_of(run.folder, current["state"], run.folder / RENDERS), current["views"]
    crops = [*unet_crops(Frames(run, "train"))]
    terms = [(weight, metric(name, crops, job.metrics.get(name))) for name, weight in job.objective.items()]

    def loss(params):
        if (key := (run.source, repr(params))) not in losses:
            images = cache.get(params, views).images
            losses[key] = sum(weight * term.score(images) for weight, term in terms)
        return losses[key]

    return min((params for params, _ in current["rendered"] if not cache.lacks(params, views)), key=loss)


def trend_alone(run):
    """The same descent, with the network's correction taken out."""
    job, path = run.job, run.folder / "trend.safetensors"
    proxy = Proxy(run.folder / "proxy" / PROXY_FILE, run.space)
    if not proxy.trend:
        return {}
    proxy.network.silence()
    save_proxy(path, proxy.network, run.space, proxy.ranges, proxy.trend)
    samples = proxy_samples(run)
    found = optimize_proxy(path, samples, run.space, job.objective, job.metrics, job.unet, job.seed)
    return {"trend": found["params"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["raw", "chart", "bm3d"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--crops", type=int, nargs=2, metavar=("N", "SIDE"), help="other tuning crops")
    parser.add_argument("--sidd", type=Path, default=Path("../shared/data/sidd"))
    parser.add_argument("--out", type=Path, default=Path("runs/unet"))
    parser.add_argument("--trend", action="store_true", help="also descend without the network")
    args, losses = parser.parse_args(), {}
    print("| Job | Seed | Default | Best render | U-Net | Trend alone | U-Net / best, in tuning | CPU |")
    for seed in args.seeds:
        for name in args.jobs:
            keys = {"method": "unet", "budget": 0, "seed": seed}
            keys |= job_for(name, args.sidd)
            keys["data"] |= dict(zip(("crops", "crop"), args.crops or (), strict=False))
            job, start = parse(Job, keys, name), time.process_time()
            run_steps(Run(job, args.out / name, name))  # The seeds share the renders that find the ranges.
            seconds, run = time.process_time() - start, Run(job, args.out / name, name)
            scores = read_json(run.folder / "metrics.json")
            best = best_render(run, losses)
            scores |= held_out_scores(run, {"best": best} | (trend_alone(run) if args.trend else {}))
            cells = " | ".join(f"{scores[key]['loss']:.5g}" if key in scores else "" for key in COLUMNS)
            delivered = read_json(run.folder / "evaluation.json")["promises"][0]["delivered"]
            ratio = delivered / losses[name, repr(best)]
            print(f"| {name} | {seed} | {cells} | {ratio:.3f} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
