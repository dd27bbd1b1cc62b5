"""The monitor's chart: its calibration and its metrics.

python benchmarks/chart.py [--only maps large tuning]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from alexnet import alexnet_weights

from isptune.chart.rig import Rig
from isptune.chart.session import new_session, simulated_source, write_session, write_simulated_captures
from isptune.config.yamlfile import read_yaml, yaml_text
from isptune.datasets.samples import Samples
from isptune.io.files import read_json
from isptune.isps.raw import RawIsp, develop
from isptune.objectives.objective import metric


def map_error(positions: np.ndarray, truth: np.ndarray, valid: np.ndarray) -> float:
    """RMS in sensor pixels: the error on the display, taken back through the true map's local scale."""
    slopes = np.stack(np.gradient(truth, axis=(1, 0)), -1)[valid]
    errors = np.linalg.solve(slopes, (positions - truth)[valid][..., None])
    return float(np.sqrt(np.square(errors).sum((1, 2)).mean()))


def maps() -> None:
    print("| Lens | Screens | Patterns' ISO | Blur | RMS, sensor px | Screen decoded |")
    cases = [
        (50, 1, 100, 0.5),
        (150, 1, 100, 0.5),
        (180, 1, 100, 0.5),
        (180, 2, 100, 0.5),
        (180, 1, 1600, 1.5),
    ]
    for lens, screens, iso, blur in cases:
        rig = Rig(lens, screens, blur=blur)
        decoded = new_session([rig.display] * screens, 0).decode(simulated_source(rig, iso))
        truths = [rig.positions(screen) for screen in range(screens)]
        error = max(
            map_error(each.positions, truth, each.valid) for each, truth in zip(decoded, truths, strict=True)
        )
        share = sum(each.valid.sum() for each in decoded) / sum(
            (truth[..., 0] > -0.5).sum() for truth in truths
        )
        print(f"| {lens} | {screens} | {iso} | {blur} | {error:.3f} | {share:.0%} |")


def isptune(*words: object) -> tuple[float, float]:
    """Run a command, and give its wall and CPU seconds."""
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "isptune", *map(str, words)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2])


def large() -> None:
    rig = Rig(150, sensor=(4032, 3024), display=(1920, 1080), blur=1.2)
    with tempfile.TemporaryDirectory() as name:
        chart, captures, out = (Path(name) / part for part in ("chart", "captures", "out"))
        session = new_session([rig.display], 0)
        write_session(session, chart)
        write_simulated_captures(session, rig, captures)
        wall, cpu = isptune("calibrate", chart, captures, "--out", out)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
        stored = np.load(out / "map.npz")
        error = map_error(stored["positions"], rig.positions(0), stored["screen"] > 0)
    print(f"12 MP: {wall:.1f} s ({cpu:.1f} CPU s), at most {peak:.1f} GB, map within {error:.3f} px RMS")


def tune(job: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The held-out scores and the best setting."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.yaml").write_text(yaml_text(job))
        isptune("tune", folder / "job.yaml", "--out", folder / "out")
        return read_json(folder / "out" / "metrics.json"), read_yaml(folder / "out" / "best.yaml")


def tuning() -> None:
    lpips = {"weights": str(alexnet_weights())}
    job = read_yaml(Path(__file__).parent.parent / "examples" / "chart.yaml")
    names = ["psnr", "lpips", *job["metrics"]]
    job |= {"metrics": dict.fromkeys(job["metrics"]) | {"lpips": lpips}, "limits": {}}
    photos = [item.load() for item in Samples(iso=job["data"]["chart"]["iso"]).items()]
    judges = {
        name: metric(name, photos, lpips if name == "lpips" else {})
        for name in ("psnr", "ssim", "lpips", "delta_e")
    }

    def row(label: str, scores: dict[str, float], images: list[np.ndarray]) -> None:
        figures = [*(scores[name] for name in names), *(judge.score(images) for judge in judges.values())]
        print(f"| {label} | " + " | ".join(f"{figure:.3f}" for figure in figures) + " |", flush=True)

    print(f"| Objective | {' | '.join(names)} | photos: {' | '.join(judges)} |")
    for objective in {"lpips": 1, "l1": 2}, {"mse": 1}:
        scores, best = tune(job | {"objective": objective})
        if "lpips" in objective:
            row("defaults", scores["default"], [develop(photo.capture) for photo in photos])
        row(str(objective), scores["tuned"], [RawIsp().render(photo.capture, best) for photo in photos])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (maps, large, tuning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    for part in args.only:
        parts[part]()
