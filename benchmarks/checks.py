"""What the checks cost, how often they raise a false alarm, and how large a run's folder is.

python benchmarks/checks.py alarms [--runs 100]
python benchmarks/checks.py cost [--isptune PROGRAM] [--seeds 0 1 2] [--isp function --whole] [--raw]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from check_isps import DENOISE, WHOLE_FRAME, whole_frame

from isptune.capture import Image
from isptune.checks import timing, watch
from isptune.config.parameter import Params
from isptune.datasets.samples import photos
from isptune.errors import IsptuneError
from isptune.evaluation.comparison import compare_settings
from isptune.evaluation.heldout import HeldOut, settings_of
from isptune.io.images import write_image
from isptune.io.rawfile import write_capture
from isptune.isps.function import FunctionIsp, Render
from isptune.isps.raw import RawIsp
from isptune.job.run import Run
from isptune.job.tuning import read_job
from isptune.regions.cut import cuts_to_try
from isptune.rig.rig import Rig
from isptune.search.result import read_search
from isptune.sensor import simulate_raw
from isptune.steps.crop import crop
from isptune.steps.refine import refine

COMMAND = """
import json, sys, time
began = time.monotonic()
import cv2, numpy as np
print(file=open("calls", "a"))
p, x = json.load(open(sys.argv[3])), cv2.imread(sys.argv[1], -1)
x = cv2.cvtColor(x << 4, cv2.COLOR_BayerRGGB2BGR) if x.ndim == 2 else x
white = np.iinfo(x.dtype).max
x = x / np.float32(white)
x += p["mix"] * (cv2.GaussianBlur(x, (0, 0), p["blur"]) - x)
time.sleep(max(0, began + float(sys.argv[4]) - time.monotonic()))
codes = np.rint((p["gain"] * x ** p["gamma"]).clip(0, 1) * white)
cv2.imwrite(sys.argv[2], codes.astype("u1" if white == 255 else "u2"))
"""
SPACE = {
    "gain": {"range": [0.5, 2], "default": 1},
    "gamma": {"range": [0.5, 2], "default": 1},
    "blur": {"range": [0.3, 2], "default": 0.5},
    "mix": {"range": [0, 1], "default": 0.2},
}

WIDE = {"blur": {"range": [0.3, 12], "default": 0.5}}


def sound_rig(rng: np.random.Generator, scene: Image) -> tuple[Render, str]:
    """A simulated camera with fresh noise in each frame, and perhaps a flickering lamp or a shaky mount."""
    sigma, flicker, shake = 10 ** rng.uniform(-2.7, -1), rng.choice([0, 0.005, 0.02]), rng.choice([0, 0, 0.1])

    def render(image: Image | None, p: Params) -> Image:
        x: Any = (scene if image is None else image) * np.float32(1 + rng.normal(0, flicker))
        if shake:
            moved = np.hstack([np.eye(2), rng.normal(0, shake, (2, 1))])
            x = cv2.warpAffine(x, moved, x.shape[1::-1], borderMode=cv2.BORDER_REFLECT_101)
        x = x + sigma * np.sqrt(x + 0.1) * rng.standard_normal(x.shape, np.float32)
        x += p["mix"] * (cv2.GaussianBlur(x, (0, 0), p["blur"]) - x)
        return (p.get("gain", 1) * x.clip(0, 1) ** p.get("gamma", 1)).clip(0, 1)

    return render, f"noise {sigma:.3f}, flicker {flicker}, shake {shake}"


def _alarm(folder: Path, render: Render) -> tuple[str, int]:
    """What one run and its resumption said that they should not have, and the calls of its first checks."""
    job, notes, calls = read_job(folder / "job.yaml"), list[str](), list[int]()
    for _ in range(2):
        with Run(job, folder / "run", "job") as run, Rig(FunctionIsp(render), job.isp, True) as rig:
            vars(run)["rig"] = rig  # In this process, and with this seed's noise.
            if not calls:
                crop(run)
            refine(run)
            search = read_search(run.folder)
            held = HeldOut(run, search.profile, run.folder / "heldout")
            notes += [*search.profile.notes, *compare_settings(held, settings_of(run, search), job).notes]
            notes += ["a wider margin"] * (search.profile.cut != cuts_to_try(run)[0])
            calls.append(rig.calls)
    return " ".join(dict.fromkeys(notes)), calls[0]


def alarms(folder: Path, runs: range) -> None:
    """Each run has 4 trials with a repeat after every other one: as many repeats as at the default budget."""
    watch.EVERY, timing.PAUSES = 2, (0, 0, 0)
    pictures = [cv2.resize(read(), (96, 96), interpolation=cv2.INTER_AREA) for read in photos().values()]
    false, calls = 0, Counter[int]()
    for seed in runs:
        rng = np.random.default_rng(seed)
        scenes = [pictures[i] for i in rng.permutation(len(pictures))[:3]]
        live = seed % 2
        for n, scene in enumerate(scenes):
            write_image(folder / f"in{n}.png", 0.8 * scene)
            write_image(folder / f"target{n}.png", scene)
        rows = (
            ["target", "target0.png"]
            if live
            else ["input,target", *(f"in{n}.png,target{n}.png" for n in range(3))]
        )
        (folder / "pairs.csv").write_text("\n".join(rows))
        space = SPACE if seed % 4 < 2 else {name: SPACE[name] for name in ("blur", "mix")}
        job = {"data": {"manifest": "pairs.csv", "crop": 32}, "isp": {"python": "a:b", "parameters": space}}
        (folder / "job.yaml").write_text(json.dumps(job | {"budget": 4, "seed": seed}))
        render, rig = sound_rig(rng, 0.8 * scenes[0])
        try:
            said, count = _alarm(folder, render)
            calls[count] += 1
        except IsptuneError as error:
            said = str(error)
        if said:
            false += 1
            print(f"seed {seed} ({rig}): {said}")
        shutil.rmtree(folder / "run")
    print(f"{false} false alarms in {len(runs)} runs; calls of a run: {sorted(calls.items())}")


def _tune(folder: Path, job: dict[str, Any], args: argparse.Namespace) -> None:
    """Run a job whose ISP adds a byte to the file `calls` at each call, and print what it took."""
    (folder / "job.yaml").write_text(json.dumps(job | {"budget": args.budget}))
    began, words = time.perf_counter(), [args.isptune, "tune", "job.yaml", "--out", "run"]
    with (folder / "log").open("w") as log:
        _, status, usage = os.wait4(subprocess.Popen(words, cwd=folder, stdout=log, stderr=log).pid, 0)
    seconds = time.perf_counter() - began
    assert not status, (folder / "log").read_text()
    psnr = json.loads((folder / "run" / "metrics.json").read_text())["tuned"]["psnr"]
    sizes = Counter[str]()
    for path in filter(Path.is_file, (folder / "run").rglob("*")):
        sizes[path.relative_to(folder).parts[1]] += path.stat().st_size
    parts = ", ".join(f"{name} {size / 1e6:.1f}" for name, size in sizes.most_common(5))
    print(
        f"seed {job['seed']}: {(folder / 'calls').stat().st_size} calls, {seconds:.0f} s "
        f"({usage.ru_utime + usage.ru_stime:.0f} s of CPU), {usage.ru_maxrss / 1e6:.2f} GB of memory, "
        f"{psnr:.2f} dB held out, {sizes.total() / 1e6:.1f} MB: {parts}",
        flush=True,
    )


def _pairs(folder: Path, seed: int, args: argparse.Namespace) -> None:
    """Noisy photos and their targets. A seed draws the noise, and all but seed 0 also the split."""
    rng, readers = np.random.default_rng(seed), list(photos().items())
    held_out = np.random.default_rng(seed).permutation(args.images) < 0.3 * args.images
    rows = ["input,target,split"]
    for number in range(args.images):
        turn, place = divmod(number, len(readers))
        name, read = readers[place]
        name, photo = name + str(turn or ""), np.roll(np.rot90(read(), turn), 16 * (turn // 4), axis=0)
        photo = cv2.resize(photo, args.size) if args.size else np.ascontiguousarray(photo)
        capture = f"{name}-in.{'dng' if args.raw else 'png'}"
        if args.raw:
            write_capture(folder / capture, simulate_raw(photo, 3200, rng))
        else:
            noisy = 0.8 * photo + 0.04 * rng.standard_normal(photo.shape, np.float32)
            write_image(folder / capture, noisy, args.bits)
        wanted = (
            whole_frame(photo, {"level": 0.45, "exposure": 0.3, "shading": 0.15}) if args.whole else photo
        )
        wanted = cv2.GaussianBlur(wanted, (0, 0), 8) if args.wide else wanted
        write_image(folder / f"{name}.png", wanted, args.bits)
        rows.append(f"{capture},{name}.png,{('test' if held_out[number] else 'train') if seed else ''}")
    (folder / "pairs.csv").write_text("\n".join(rows))


def cost(folder: Path, seed: int, args: argparse.Namespace) -> None:
    """A whole job with default settings."""
    # In a process of its own, because a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(_pairs, folder, seed, args).result()
    shutil.copy(Path(__file__).with_name("check_isps.py"), folder)
    if args.isp == "command":
        (folder / "isp.py").write_text(COMMAND)
        command = [sys.executable, "isp.py", "{input}", "{output}", "{params}", str(args.start)]
        isp: dict[str, Any] = {"command": command, "parameters": SPACE | WIDE if args.wide else SPACE}
    elif args.isp == "function":
        name, space = ("raw", RawIsp.parameters) if args.raw else ("denoise", DENOISE)
        isp = {"python": f"check_isps:{name}", "parameters": {**space, **(WHOLE_FRAME if args.whole else {})}}
    else:
        isp = {"builtin": "raw"}
        (folder / "calls").touch()
    job = {"data": {"manifest": "pairs.csv"}, "isp": isp, "seed": seed}
    _tune(folder, job | ({"limits": {"psnr": {"min": 0}}} if args.all_frames else {}), args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["alarms", "cost"])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--isptune", default="isptune", help="the program to time")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--isp", choices=["command", "function", "builtin"], default="command")
    parser.add_argument("--whole", action="store_true", help="give the function auto exposure and shading")
    parser.add_argument("--all-frames", action="store_true", help="add a limit, which keeps every frame")
    parser.add_argument("--wide", action="store_true", help="the command's best blur is 16 times its default")
    parser.add_argument("--raw", action="store_true", help="DNG inputs")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the runs")
    parser.add_argument("--start", type=float, default=0.3, help="seconds that the ISP takes to start")
    parser.add_argument("--budget", type=int, default=100)
    parser.add_argument("--bits", type=int, default=8)
    parser.add_argument("--images", type=int, default=13)
    parser.add_argument("--size", type=int, nargs=2, metavar=("WIDTH", "HEIGHT"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.what == "alarms":
            alarms(Path(folder), range(args.first, args.first + args.runs))
        else:
            for seed in args.seeds:
                (own := Path(args.keep or folder, str(seed))).mkdir(parents=True)
                cost(own, seed, args)


if __name__ == "__main__":
    main()
