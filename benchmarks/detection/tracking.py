"""Run examples/tracking.yaml in three seeds, and score its tracks at two thresholds of confidence.

python -m benchmarks.detection.tracking [--job FILE] [--seeds N...] [--out DIR]
"""

import argparse
import sys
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


def show(label, job, samples, images):
    stated = [(name, job.metrics[name]) for name in ("map", *SCORES)]
    lower = [(name, options | {"confidence": 0.7}) for name, options in stated[1:]]
    figures = (metric(name, samples, options).score(images) for name, options in stated + lower)
    print(f"| {label} | {' | '.join(f'{figure:.3f}' for figure in figures)} |", flush=True)


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--job", type=Path, default=Path("examples/tracking.yaml"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/tracking-protocol"))
    args = parser.parse_args(words)
    print("| Setting | mAP | MOTA | IDF1 | Switches | The last three at a confidence of 0.7 |")
    for seed in args.seeds:
        job = parse(Job, read_yaml(args.job) | {"seed": seed}, args.job.name, args.job.parent)
        run = Run(job, args.out / str(seed), args.job.name)
        samples = [replace(i.load(), scene=i.scene) for i in job.data.dataset.items() if i.split == "test"]
        run_steps(run)
        print(read_json(run.folder / "metrics.json")["verdict"], file=sys.stderr)
        if seed == args.seeds[0]:
            show("Default", job, samples, [develop(sample.capture) for sample in samples])
        best = read_json(run.folder / "search.json")["params"]
        show(f"Seed {seed}", job, samples, [RawIsp().render(sample.capture, best) for sample in samples])


if __name__ == "__main__":
    main()
