"""Run examples/tracking.yaml in three seeds, and score its tracks at two thresholds of confidence.

python -m benchmarks.detection.tracking [--job FILE] [--seeds N...] [--out DIR]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

from isptune.config.base import parse
from isptune.config.yamlfile import read_yaml
from isptune.io.files import read_json
from isptune.isps.raw import RawIsp, develop
from isptune.job.run import Run
from isptune.job.tuning import Job
from isptune.objectives.objective import metric
from isptune.steps.sequence import run_steps

SCORES = "mota", "idf1", "id_switches"


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--job", type=Path, default=Path("examples/tracking.yaml"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/tracking-protocol"))
    args = parser.parse_args(words)
    for seed in args.seeds:
        job = parse(Job, read_yaml(args.job) | {"seed": seed}, args.job.name, args.job.parent)
        folder, start = args.out / str(seed), time.process_time()
        run_steps(Run(job, folder, args.job.name))
        metrics = read_json(folder / "metrics.json")
        print(f"Seed {seed}, {time.process_time() - start:.0f} s: {metrics['status']}. {metrics['verdict']}")
        samples = [replace(i.load(), scene=i.scene) for i in job.data.dataset.items() if i.split == "test"]
        best = read_json(folder / "search.json")["params"]
        for side in ("default", "tuned"):
            images = [
                RawIsp().render(s.capture, best) if side == "tuned" else develop(s.capture) for s in samples
            ]
            lower = [
                metric(n, samples, job.metrics["mota"] | {"confidence": 0.7}).score(images) for n in SCORES
            ]
            figures = [metrics[side][name] for name in ("map", *SCORES)] + lower
            print(f"| {side} | {' | '.join(f'{figure:.3f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
