"""Held-out results of whole jobs: BM3D on SIDD under DVC, and a gain table against one setting.

python benchmarks/tuning_results.py sidd [../shared/data/sidd]
python benchmarks/tuning_results.py table [OBJECTIVE]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from isptune.config.base import parse
from isptune.config.yamlfile import read_yaml
from isptune.io.files import read_json
from isptune.job.tuning import Job
from isptune.steps.heldout import HeldOut
from isptune.steps.run import Run
from isptune.steps.sequence import run_steps
from isptune.workspace import create

ROOT = Path(__file__).parent.parent


def sidd(folder: Path, data: str = "../shared/data/sidd") -> None:
    """The shipped BM3D experiments with only their data changed, beside a sweep over `cff`."""
    shipped = read_yaml(ROOT / "params.yaml")["experiments"]
    experiments = {
        name: shipped[name] | {"data": {"sidd": str(Path(data).resolve())}}
        for name in ("bm3d", "bm3d-cascade")
    }
    create(folder)
    (folder / "params.yaml").write_text(json.dumps({"experiments": experiments}))
    subprocess.run(["dvc", "repro", "--quiet"], cwd=folder, check=True)
    for name in experiments:
        metrics = read_json(folder / "data" / name / "metrics.json")
        print(
            name,
            {key: round(metrics[key]["psnr"], 2) for key in ("default", "unet", "tuned") if key in metrics},
        )
    with Run(parse(Job, experiments["bm3d"], "bm3d"), folder / "data" / "bm3d", "bm3d") as run:
        held = HeldOut(run)
        sweep = {
            str(cff): lambda _, cff=cff: run.space.defaults | {"cff": float(cff)}
            for cff in (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20)
        }
        held.render(sweep)
        print("sweep over cff", {cff: round(s.overall["psnr"], 2) for cff, s in held.score(sweep).items()})


def table(folder: Path, objective: str = "") -> None:
    """examples/gain-table.yaml, and the same job with the same budget for one setting."""
    job = read_yaml(ROOT / "examples" / "gain-table.yaml")
    job |= {"objective": objective} if objective else {}
    crops = job["data"]["crops"] * len(job["table"]["knots"])
    single = job | {"table": None, "data": job["data"] | {"crops": crops}}
    for name, keys in (("table", job), ("single", single)):
        run_steps(Run(parse(Job, keys, name), folder / name, name))
        samples = read_json(folder / name / "evaluation.json")["samples"]
        for side in ("default", "tuned") if name == "table" else ("tuned",):
            row = {
                iso: np.mean([s[side]["psnr"] for s in samples if s["name"].endswith(f"iso{iso}")])
                for iso in job["data"]["samples"]["iso"]
            }
            cells = " | ".join(f"{psnr:.2f}" for psnr in [*row.values(), np.mean([*row.values()])])
            print(f"| {name if side == 'tuned' else side} | {cells} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"sidd": sidd, "table": table}[sys.argv[1]](Path(scratch), *sys.argv[2:])
