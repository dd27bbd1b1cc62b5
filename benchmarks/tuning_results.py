"""Held-out results of whole jobs: BM3D on SIDD, a gain table against one setting, and `raw`.

python benchmarks/tuning_results.py sidd [../shared/data/sidd]
python benchmarks/tuning_results.py table
python benchmarks/tuning_results.py raw
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from isptune.config.base import parse
from isptune.config.yamlfile import read_yaml
from isptune.evaluation.comparison import compare_settings
from isptune.evaluation.heldout import HeldOut, fixed
from isptune.io.files import read_json
from isptune.job.run import Run
from isptune.job.tuning import Job
from isptune.search.result import read_search
from isptune.steps.sequence import run_steps

ROOT = Path(__file__).parent.parent
SEEDS = (0, 1, 2)


def sidd(folder: Path, data: str = "../shared/data/sidd") -> None:
    """examples/sidd.yaml, beside a sweep over `cff`."""
    job = read_yaml(ROOT / "examples" / "sidd.yaml") | {"data": {"sidd": str(Path(data).resolve())}}
    for seed in SEEDS:
        run_steps(Run(parse(Job, job | {"seed": seed}, "sidd"), folder, "sidd"))
        metrics = read_json(folder / "metrics.json")
        print({key: round(metrics[key]["psnr"], 2) for key in ("default", "unet", "tuned")}, flush=True)
    run = Run(parse(Job, job, "sidd"), folder, "sidd")
    sweep = {
        str(cff): run.space.defaults | {"cff": float(cff)} for cff in (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20)
    }
    print("sweep over cff", {cff: round(s["psnr"], 2) for cff, s in held_out_scores(run, sweep).items()})


def held_out_scores(run: Run, settings: dict[str, dict]) -> dict[str, dict[str, float]]:
    """Further settings, scored as a finished run's own were."""
    with run:
        held = HeldOut(run, read_search(run.folder).profile, run.folder / "compare")
        compared = compare_settings(held, {name: fixed(one) for name, one in settings.items()}, run.job)
    return {name: scored.overall for name, scored in compared.settings.items()}


def _by_iso(job: dict, folder: Path, side: str = "tuned") -> np.ndarray:
    """Held-out PSNR at each ISO."""
    run_steps(Run(parse(Job, job, folder.name), folder, folder.name))
    samples = read_json(folder / "evaluation.json")["samples"]
    isos = job["data"]["samples"]["iso"]
    return np.array(
        [np.mean([s[side]["psnr"] for s in samples if s["name"].endswith(f"iso{i}")]) for i in isos]
    )


def _row(label: str, rows: list[np.ndarray]) -> None:
    cells = " | ".join(f"{psnr:.2f}" for psnr in [*np.mean(rows, axis=0), np.mean(rows)])
    print(f"| {label} | {cells} | {', '.join(f'{row.mean():.2f}' for row in rows)} |", flush=True)


def table(folder: Path) -> None:
    """examples/gain-table.yaml, and the same job with the same budget and as many crops for one setting."""
    job = read_yaml(ROOT / "examples" / "gain-table.yaml")
    single = job | {
        "table": None,
        "data": job["data"] | {"crop": 32, "crops": 64 * len(job["table"]["knots"])},
    }
    for name, keys in (("Table", job), ("One setting", single)):
        _row(name, [_by_iso(keys | {"seed": seed}, folder / name) for seed in SEEDS])
    _row("Default", [_by_iso(keys | {"seed": SEEDS[-1]}, folder / name, "default")])


def raw(folder: Path) -> None:
    """`raw` at ISO 3200, with every key but the budget at its default."""
    job = {"data": {"samples": {"iso": [3200]}}, "isp": {"builtin": "raw"}}
    for budget in (100, 1000):
        keys = [job | {"budget": budget, "seed": seed} for seed in SEEDS]
        _row(f"{budget} trials", [_by_iso(one, folder / str(budget)) for one in keys])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"sidd": sidd, "table": table, "raw": raw}[sys.argv[1]](Path(scratch), *sys.argv[2:])
