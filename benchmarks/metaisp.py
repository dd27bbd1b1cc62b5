"""MetaISP and look matching. docs/benchmarks/metaisp.md has the figures.

python benchmarks/metaisp.py {ablations,real,camera,develop,matching} [--out DIR] [--data DIR]
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from isptune.bayer import linear, pack
from isptune.capture import Capture, Sample, Window
from isptune.config.base import parse
from isptune.io.files import read_json, write_json, write_text
from isptune.io.rawfile import RawLayout, read_capture, write_capture
from isptune.io.tables import write_table
from isptune.metaisp import pipeline
from isptune.metaisp.options import MetaIspOptions

ABLATIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "unaligned": {"align": False},
    "channel-attention": {"network": {"attention": "channel"}},
    "no-pretraining": {"pretrain": False},
    "unfrozen": {"finetune": {"freeze_normalisation": False}},
    "illuminant": {"network": {"illuminant": True}},
    "no-guide": {"network": {"guide": False}},
    **{f"{device}-alone": {"devices": [device]} for device in ("neutral", "warm", "vivid")},
}
PROFILES = {"film": "Standard Film Curve - ISO Low", "pop": "Pop/Pop 1", "mono": "Pop/Pop 4 Black-and-White"}
"""Profiles that ship with RawTherapee."""
HELD_OUT, TILE = ("Outdoor2", "rose"), 384


def _settings(changes: dict[str, Any], seed: int, steps: int) -> dict[str, Any]:
    settings = changes | {"seed": seed}
    for stage in ("pretrain", "finetune"):
        if settings.get(stage) is not False:
            settings[stage] = settings.get(stage, {}) | {"steps": steps}
    return settings


def _train(settings: dict[str, Any], aligned: Path, folder: Path) -> dict[str, Any]:
    if not (folder / "metrics.json").exists():
        options = parse(MetaIspOptions, settings, folder.name)
        shutil.copytree(aligned / pipeline.ALIGNED, folder / pipeline.ALIGNED, dirs_exist_ok=True)
        for stage in (pipeline.pretrain, pipeline.finetune, pipeline.evaluate):
            stage(options, folder)
    return read_json(folder / "metrics.json")


def _aligned(settings: dict[str, Any], folder: Path) -> Path:
    if not (folder / pipeline.ALIGNED).exists():
        pipeline.align(parse(MetaIspOptions, settings, folder.name), folder)
    return folder


def _print_scores(label: str, runs: list[dict[str, Any]]) -> None:
    for device in runs[0]["devices"]:
        rows = [run["devices"][device] for run in runs]
        cells = [
            f"{np.mean([row[key] for row in rows]):.{digits}f} ({rows[0]['global'][key]:.{digits}f})"
            for key, digits in (("psnr", 2), ("delta_e76", 2), ("ssim", 3))
        ]
        each = ", ".join(f"{row['psnr']:.2f}" for row in rows)
        print(f"| {label} | {device} | {' | '.join(cells)} | {each} |", flush=True)


def ablations(args: argparse.Namespace) -> None:
    """PSNR, Delta E 76 and SSIM, with the best global mapping's in brackets, and each seed's PSNR."""
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        runs = {}
        for name in args.only or ABLATIONS:
            align = ABLATIONS[name].get("align", True)
            data = _aligned({"align": align, "workers": 2 * args.jobs}, args.out / f"data-{align}")
            runs[name] = [
                pool.submit(
                    _train, _settings(ABLATIONS[name], seed, args.steps), data, args.out / f"{name}-{seed}"
                )
                for seed in range(args.seeds)
            ]
        for name, futures in runs.items():
            _print_scores(name, [future.result() for future in futures])


def _real_captures(data: Path) -> dict[str, Capture]:
    rose = RawLayout(
        pattern="RGGB", width=768, height=512, black=600, white=15520, gains=(1.949, 1, 1.344), bits=14
    )
    captures = {
        "rose": read_capture(data / "raw/rose/DSC_1339_768x512_rggb.raw", rose),
        "chart": read_capture(data / "raw/colorchart.dng"),
    }
    for path in sorted((data / "raw/infinite-isp").glob("*.raw")):
        capture = read_capture(path, RawLayout(pattern="GRBG", width=2592, height=1536, bits=8, black=12.5))
        assert capture.raw
        red, green, _, blue = pack(linear(capture), "GRBG").mean((0, 1)).tolist()
        balanced = replace(capture.raw, gains=(green / red, 1, green / blue))
        captures[path.name.split("_")[0]] = Capture(capture.image, balanced)
    return captures


def write_real_looks(data: Path, folder: Path, profiles: Path, stride: int = 2 * TILE) -> Path:
    """Cut the real RAW files into shots, have RawTherapee develop each three ways, and list them."""
    rows = []
    for scene, capture in _real_captures(data).items():
        step = min(stride, TILE) if min(capture.image.shape) < 3 * TILE else stride
        for y, x in product(
            *(range(side % TILE // 4 * 2, side - TILE + 1, step) for side in capture.image.shape)
        ):
            name = f"{scene}-{y}-{x}"
            tile = Capture(capture.image[Window(y, x, TILE, TILE).slices], capture.raw)
            write_capture(folder / "raw" / f"{name}.dng", tile)
            shot = {
                "input": f"raw/{name}.dng",
                "scene": scene,
                "split": "test" if scene in HELD_OUT else "train",
            }
            rows += [shot | {"device": look, "target": f"{look}/{name}.jpg"} for look in PROFILES]
    # Leaves the frame whole, and keeps a lens that is not there from being corrected.
    write_text(folder / "whole.pp3", "[RAW Bayer]\nBorder=0\n[LensProfile]\nLcMode=none\n")
    for look, profile in PROFILES.items():
        (folder / look).mkdir(exist_ok=True)
        chosen = ["-p", profiles / f"{profile}.pp3", "-p", folder / "whole.pp3"]
        command = [
            "rawtherapee-cli",
            "-q",
            "-Y",
            "-o",
            folder / look,
            *chosen,
            "-j98",
            "-js3",
            "-c",
            folder / "raw",
        ]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
    write_table(folder / "shots.csv", rows)
    return folder / "shots.csv"


def real(args: argparse.Namespace) -> None:
    """Learn RawTherapee's looks on three real scenes, and score two others."""
    from isptune.metaisp.aligned import open_part
    from isptune.metaisp.develop import render
    from isptune.metaisp.evaluate import score
    from isptune.metaisp.model import Model

    manifest = args.out / "shots" / "shots.csv"
    if not manifest.exists():
        write_real_looks(args.data, manifest.parent, args.profiles)
    settings = {"data": {"manifest": str(manifest)}, "align": False}
    data = _aligned(settings, args.out / "real-data")
    _print_scores(
        "real",
        [_train(_settings(settings, n, args.steps), data, args.out / f"real-{n}") for n in range(args.seeds)],
    )
    model, test = Model.load(args.out / "real-0" / pipeline.MODEL), open_part(data / pipeline.ALIGNED, "test")
    for look in PROFILES:
        psnrs: dict[str, list[float]] = {device: [] for device in PROFILES}
        for sample in test:
            picture = sample.cut(render(model, sample.capture, look))
            psnrs[sample.labels["device"]].append(score(picture, sample, ["psnr"])["psnr"])
        print(
            f"{look} against each target:",
            {device: round(float(np.mean(v)), 1) for device, v in psnrs.items()},
        )


def camera(args: argparse.Namespace) -> None:
    """Learn a camera's own look, leaving out one scene at a time. RawTherapee sees each scene's own JPEG."""
    from isptune.alignment.pairs import align_sample
    from isptune.io.images import read_image
    from isptune.metaisp.aligned import open_part
    from isptune.metaisp.develop import render
    from isptune.metaisp.evaluate import score
    from isptune.metaisp.model import Model

    rows = {}
    for path in sorted((args.data / "camera-jpeg").iterdir()):
        settings = {"data": {"camera_jpeg": {"folder": str(path.parent), "test": path.name}}}
        data = _aligned(settings, args.out / f"{path.stem}-data")
        folders = [args.out / f"{path.stem}-{seed}" for seed in range(args.seeds)]
        ours = [
            _train(_settings(settings, seed, args.steps), data, folder)["devices"]["camera"]
            for seed, folder in enumerate(folders)
        ]
        matched = ["-p", args.profiles / "Auto-Matched Curve - ISO Low.pp3", "-t", "-b16", "-c", path]
        command = ["rawtherapee-cli", "-q", "-Y", "-o", data / "matched.tif", *matched]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        (sample,) = open_part(data / pipeline.ALIGNED, "test")
        theirs = align_sample(Sample(sample.capture, read_image(data / "matched.tif")))
        both = replace(sample, mask=sample.mask & sample.cut(theirs.mask))
        start = sample.cut(render(Model.load(folders[0] / pipeline.PRETRAINED), sample.capture, "camera"))
        sides = *ours, score(start, sample), ours[0]["global"], score(sample.cut(theirs.target), both)
        rows[path.stem] = [side[key] for key in ("delta_e76", "psnr") for side in sides]
    print("Delta E 76, then PSNR: each seed's network, its table alone, best global mapping, RawTherapee")
    for name, row in (rows | {"Mean": np.mean([*rows.values()], axis=0)}).items():
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in row)} |")


def develop(args: argparse.Namespace) -> None:
    """Time and memory of the whole command. With `--against`, also another release's, and the difference."""
    from isptune.io.images import read_image

    capture = _real_captures(args.data)["Outdoor1"]
    ours = Path(sys.executable).with_name("isptune")
    runs = [("12", ours, 1), *([("12-against", args.against, 1)] if args.against else []), ("48", ours, 2)]
    for name, program, scale in runs:
        large = np.tile(capture.image, (2 * scale, 2 * scale))[: 3024 * scale, : 4032 * scale]
        write_capture(args.out / "large.dng", Capture(large, capture.raw))
        options = ["--model", args.model, "--look", args.phone, "--out", args.out / f"{name}.png"]
        start = time.perf_counter()
        _, failed, used = os.wait4(
            subprocess.Popen([program, "develop", args.out / "large.dng", *options]).pid, 0
        )
        if failed:
            raise SystemExit(f"{program} failed")
        times = f"{time.perf_counter() - start:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of CPU"
        print(f"{name}: {times}, {used.ru_maxrss / 1e6:.2f} GB", flush=True)
    if args.against:
        error = np.square(read_image(args.out / "12.png") - read_image(args.out / "12-against.png")).mean()
        print(f"PSNR between the two: {-10 * np.log10(max(error, 1e-20)):.0f} dB")


def matching(args: argparse.Namespace) -> None:
    """Tune `raw` on aligned and on unaligned pairs. Score both on the aligned held-out scenes."""
    from isptune.alignment.pairs import align_sample
    from isptune.config.yamlfile import read_yaml
    from isptune.datasets.looks import Looks
    from isptune.datasets.split import split_items
    from isptune.isps import raw
    from isptune.metaisp.evaluate import score

    data = Looks(phone=args.phone)
    held_out = [align_sample(item.load()) for item in split_items(data.items(), 0.3).test]

    def show(label: str, pictures: list[Any]) -> None:
        rows = [score(picture, sample) for picture, sample in zip(pictures, held_out, strict=True)]
        print(
            label, {key: round(float(np.mean([row[key] for row in rows])), 3) for key in rows[0]}, flush=True
        )

    show("default", [raw.develop(sample.capture) for sample in held_out])
    for seed, align in product(range(args.seeds), (True, False)):
        folder = args.out / f"{args.phone}-{'aligned' if align else 'unaligned'}-{seed}"
        source = {"looks": args.phone, "align": align, "check_alignment": False, "test_share": 0.3}
        job = {"data": source, "isp": {"builtin": "raw"}, "objective": "delta_e", "budget": 100, "seed": seed}
        write_json(folder / "job.yaml", job)
        command = [sys.executable, "-m", "isptune", "tune", folder / "job.yaml", "--out", folder]
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        best = read_yaml(folder / "best.yaml")
        show(folder.name, [raw.RawIsp().render(sample.capture, best) for sample in held_out])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ablations, real, camera, develop, matching)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument(
        "--out", type=Path, default=Path("runs/metaisp"), help="finished runs here are reused"
    )
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--model", type=Path, default=Path("data/metaisp/model.safetensors"))
    parser.add_argument("--profiles", type=Path, default=Path("/usr/share/rawtherapee/profiles"))
    parser.add_argument("--against", type=Path, help="the `isptune` program of another release")
    parser.add_argument("--phone", default="warm")
    parser.add_argument("--only", nargs="+", choices=ABLATIONS)
    parser.add_argument("--steps", type=int, default=100, help="in each epoch")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1, help="trainings at a time")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
