"""Wall time and peak memory of each interface, on usual inputs, 12 MP frames and ten times the count.

python benchmarks/speed.py [start] [tune] [dvc] [prefect] [memory] [charts] [driven] [tools] [--model FILE]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from isptune.chart.studio import simulated_shot
from isptune.config.yamlfile import read_yaml
from isptune.datasets.samples import photos
from isptune.io.images import read_image, write_image
from isptune.io.rawfile import write_capture
from isptune.io.tables import write_table
from isptune.sensor import simulate_raw

PYTHON_JOB = """
import numpy as np, isptune
from isptune.capture import Capture
from isptune.datasets.samples import Samples
from isptune.isps.raw import RawIsp
samples = [item.load() for item in Samples().items()[:8]]
isp, raw = RawIsp(), samples[0].capture.raw
isptune.tune(lambda image, params: isp.render(Capture(image, raw), params), isp.parameters,
             [s.capture.image[:128, :128] for s in samples], [s.target[:128, :128] for s in samples])
"""


def timed(label: str, *words: object, folder: Path, status: int = 0) -> None:
    began = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([str(word) for word in words], cwd=folder, stdout=log, stderr=log)
        _, code, usage = os.wait4(process.pid, 0)
        log.seek(0)
        assert os.waitstatus_to_exitcode(code) == status, log.read().decode()
    print(f"| {label} | {time.perf_counter() - began:.2f} s | {usage.ru_maxrss / 1024:.0f} MB |", flush=True)


def write_pairs(folder: Path, count: int, width: int, height: int) -> None:
    """Simulated DNGs and their targets: the sample photos, enlarged and each turned its own way."""
    folder.mkdir()
    readers = list(photos().values())
    for number in range(count):
        photo = np.ascontiguousarray(np.rot90(readers[number % len(readers)](), number // len(readers)))
        target = cv2.resize(photo, (width, height), interpolation=cv2.INTER_LINEAR)
        write_capture(folder / f"{number}.dng", simulate_raw(target, 1600, np.random.default_rng(number)))
        write_image(folder / f"{number}.png", target, 8)
    write_table(folder / "pairs.csv", [{"input": f"{n}.dng", "target": f"{n}.png"} for n in range(count)])


def write_charts(folder: Path, count: int) -> None:
    """Simulated DNGs of the printed charts, in six lights and at as many gains as it takes."""
    for number in range(count):
        iso, cct = 100 * (1 + number // 6), 2800 + 700 * (number % 6)
        write_capture(folder / f"{cct}k_iso{iso}.dng", simulated_shot(iso, cct))


def apart(call: str) -> None:
    """In a process of its own, because a child's peak memory starts from its parent's."""
    subprocess.run(
        [sys.executable, "-c", f"from speed import *; {call}"], cwd=Path(__file__).parent, check=True
    )


def job(folder: Path, count: int, width: int = 640, height: int = 480) -> dict[str, object]:
    data = folder / f"{count}x{width}"
    if not data.exists():
        apart(f"write_pairs(Path({str(data)!r}), {count}, {width}, {height})")
    return {"data": {"manifest": str(data / "pairs.csv")}, "isp": {"builtin": "raw"}}


def workspace(folder: Path, name: str, experiment: dict[str, object] | None) -> Path:
    subprocess.run(["isptune", "init", name], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    if experiment:
        (folder / name / "params.yaml").write_text(json.dumps({"experiments": {"job": experiment}}))
    return folder / name


def sizes(folder: Path) -> dict[str, dict[str, object]]:
    return {
        "10 frames of 0.3 MP": job(folder, 10),
        "100 frames of 0.3 MP": job(folder, 100),
        "10 frames of 12 MP": job(folder, 10, 4000, 3000),
    }


def start(folder: Path, _: Path) -> None:
    timed("`isptune --help`", "isptune", "--help", folder=folder)
    tuning = Path(__file__).parents[1] / "examples" / "own-isp" / "sensor.json"
    timed("`isptune draft`", "isptune", "draft", tuning, folder=folder)
    (folder / "bad.yaml").write_text(
        "data: {samples: raw}\nisp: {builtin: raw, parameters: {gamma: {range: [2, 1]}}}"
    )
    (folder / "typo.yaml").write_text("data: {samples: raw}\nisp: {builtin: raw}\nbudjet: 5")
    timed("A misspelt key", "isptune", "tune", "typo.yaml", "--out", "x", folder=folder, status=1)
    timed("A reversed range", "isptune", "tune", "bad.yaml", "--out", "x", folder=folder, status=1)


def tune(folder: Path, _: Path) -> None:
    timed("`isptune.tune`, 8 crops", sys.executable, "-c", PYTHON_JOB, folder=folder)
    for number, (label, keys) in enumerate(sizes(folder).items()):
        (folder / "job.yaml").write_text(json.dumps(keys))
        words = ["isptune", "tune", "job.yaml", "--out", f"out{number}"]
        timed(f"`isptune tune`, {label}", *words, folder=folder)
        timed(f"`isptune check`, {label}", "isptune", "check", "job.yaml", folder=folder)
        other = ["--set", "sharpen_fine=0", "--out", f"compared{number}"]
        timed(f"`isptune compare`, {label}", "isptune", "compare", f"out{number}", *other, folder=folder)
    timed("The same again, from its journal", *words, folder=folder)
    timed("`isptune export`", "isptune", "export", "out0", "--out", "tuning.h", folder=folder)


def pipeline(folder: Path, *words: str) -> None:
    for number, (label, keys) in enumerate({"the starter workspace": None, **sizes(folder)}.items()):
        here = workspace(folder, f"{words[0]}{number}", keys)
        timed(f"`{' '.join(words)}`, {label}", *words, folder=here)
    timed("The same again, up to date", *words, folder=here)


def dvc(folder: Path, _: Path) -> None:
    pipeline(folder, "dvc", "repro")


def prefect(folder: Path, _: Path) -> None:
    pipeline(folder, "isptune", "serve", "--once")


def memory(folder: Path, _: Path) -> None:
    for count in (10, 100):
        keys = job(folder, count)
        keys["data"] |= {"crops": 8 * count}  # type: ignore[operator]
        keys |= {"renders": 30 * count, "unet": {"crops_per_render": 8, "epochs": 2, "steps": 50}}
        here = workspace(folder, f"memory{count}", keys)
        for stage in ("crop", "render", "train"):
            label = f"`{stage}`, {count} frames, {8 * count} crops, {240 * count:,} rendered crops"
            timed(label, sys.executable, "-m", f"isptune.stages.{stage}", "job", folder=here)


def charts(folder: Path, _: Path) -> None:
    limits = read_yaml(Path(__file__).parents[1] / "examples" / "spec.yaml")["limits"]
    for count in (6, 60):
        apart(f"write_charts(Path({str(data := folder / f'charts{count}')!r}), {count})")
        keys = {"data": {"charts": data.name}, "isp": {"builtin": "raw"}, "limits": limits, "budget": 10}
        (folder / "job.yaml").write_text(json.dumps(keys))
        timed(f"`isptune measure`, {count} captures", "isptune", "measure", data, folder=folder)
        out = folder / f"spec{count}"
        timed(f"10 trials on {count} captures", "isptune", "tune", "job.yaml", "--out", out, folder=folder)
        print(f"| Its folder | | {sum(path.stat().st_size for path in out.rglob('*')) / 1e6:.0f} MB |")


def driven(folder: Path, _: Path) -> None:
    """A rig that something else drives. Its ISP is a gain."""
    keys = {"data": {"samples": "srgb"}, "isp": {"parameters": {"gain": {"range": [0.5, 2]}}}}
    (folder / "job.yaml").write_text(json.dumps(keys))
    words = ["job.yaml", "--out", "driven"]
    timed("The first `isptune ask`", "isptune", "ask", *words, folder=folder)
    for _number in range(12):
        request = json.loads(subprocess.check_output(["isptune", "ask", *words], cwd=folder))
        for source, output in zip(request["inputs"], request["outputs"], strict=True):
            write_image(Path(output), (request["params"]["gain"] * read_image(Path(source))).clip(0, 1))
        timed("`isptune tell`", "isptune", "tell", *words, folder=folder)


def tools(folder: Path, model: Path) -> None:
    for label, count, width, height in (("0.3 MP", 10, 640, 480), ("12 MP", 10, 4000, 3000)):
        job(folder, count, width, height)
        raw = folder / f"{count}x{width}" / "0.dng"
        words = ["--model", model, "--look", "warm", "--out", "developed.jpg"]
        timed(f"`isptune develop`, {label}", "isptune", "develop", raw, *words, folder=folder)
        words = [raw.with_suffix(".png"), "developed.jpg", "--out", f"aligned{width}"]
        timed(f"`isptune align`, {label}", "isptune", "align", *words, folder=folder)
    timed(
        "`isptune chart`, 1920x1080",
        "isptune",
        "chart",
        "--out",
        "chart",
        "--size",
        "1920x1080",
        folder=folder,
    )
    subprocess.run(["isptune", "chart", "--out", "rig", "--simulate", "50"], cwd=folder, check=True)
    timed("`isptune calibrate`", "isptune", "calibrate", "rig", "rig/captures", "--out", "map", folder=folder)
    timed("`isptune init`", "isptune", "init", "new", folder=folder)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, tune, dvc, prefect, memory, charts, driven, tools)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model", type=Path, default=Path("data/metaisp/model.safetensors"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.parts:
            parts[name](Path(scratch), args.model.resolve())
