"""MetaISP and look matching. docs/benchmarks/metaisp.md has the figures.

python benchmarks/metaisp.py {parts,ablations,weights,paper,real,camera,develop,matching} [--out DIR]
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from isptune.bayer import linear, pack
from isptune.capture import Capture, Sample, Window
from isptune.config.base import parse
from isptune.config.yamlfile import read_yaml
from isptune.io.files import read_json, write_json, write_text
from isptune.io.rawfile import RawLayout, read_capture, write_capture
from isptune.io.tables import write_table
from isptune.metaisp import ALIGNED, MODEL, PRETRAINED
from isptune.metaisp.aligned import open_part
from isptune.metaisp.develop import render
from isptune.metaisp.evaluate import evaluate, score
from isptune.metaisp.fit import finetune, pretrain
from isptune.metaisp.model import Model
from isptune.metaisp.network import MetaIsp
from isptune.metaisp.options import MetaIspOptions, NetworkOptions
from isptune.metaisp.prepare import align
from isptune.report import write_report

HERE = Path(__file__).parent
ABLATIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "unaligned": {"align": False},
    "channel-attention": {"network": {"attention": "channel"}},
    "no-scene": {"network": {"scene": False}},
    "no-pretraining": {"pretrain": False},
    "unfrozen": {"finetune": {"freeze_normalisation": False}},
    "illuminant": {"network": {"illuminant": True}},
    "no-illuminant": {"network": {"illuminant": False}},
    "no-guide": {"network": {"guide": False}},
    "alone": {},  # One model for each device.
}
PARTS = {
    "place": ("default", "channel-attention"),
    "scene": ("default", "no-scene"),
    "illuminant": ("illuminant", "default"),
}
"""For each look of needs.py, the network with and without the part that it needs."""
PROFILES = {"film": "Standard Film Curve - ISO Low", "pop": "Pop/Pop 1", "mono": "Pop/Pop 4 Black-and-White"}
"""Profiles that ship with RawTherapee."""
HELD_OUT, TILE = ("Outdoor2", "rose"), 384


def _merged(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Sections are merged key by key. One that is switched off stays so."""
    merged = dict(settings)
    for key, change in changes.items():
        if not isinstance(change, dict) or key not in settings or settings[key] is True:
            merged[key] = change
        elif settings[key]:
            merged[key] = (
                {"size": settings[key]} if isinstance(settings[key], str) else settings[key]
            ) | change
    return merged


def _options(settings: dict[str, Any], seed: int = 0, steps: int | None = None, folder: Path = Path()) -> Any:
    length = {stage: {"steps": steps} for stage in ("pretrain", "finetune") if steps}
    return parse(MetaIspOptions, _merged(settings, length | {"seed": seed}), "the model", folder)


def _train(options: MetaIspOptions, data: Path, folder: Path) -> Model:
    """Models with the same `data` folder share one alignment."""
    if not (data / ALIGNED).exists():
        align(options, data)
    if not (folder / "finetune.json").exists():
        shutil.rmtree(folder / ALIGNED, ignore_errors=True)
        shutil.copytree(data / ALIGNED, folder / ALIGNED, copy_function=os.link)
        pretrain(options, folder)
        finetune(options, folder)
    return Model.load(folder / MODEL)


def _evaluated(options: MetaIspOptions, data: Path, folder: Path) -> dict[str, Any]:
    if not (folder / "report.html").exists():
        _train(options, data, folder)
        evaluate(options, folder)
        write_report(folder)
    return read_json(folder / "metrics.json")


def _psnr(model: Model, samples: Any, look: str) -> float:
    return float(np.mean([score(s.cut(render(model, s.capture, look)), s)["psnr"] for s in samples]))


def _print_scores(label: str, runs: list[dict[str, Any]]) -> None:
    """PSNR, Delta E 76 and SSIM, with the best global mapping's in brackets, and each seed's PSNR."""
    for device in [*runs[0]["devices"], "mean"]:
        rows = [run["devices"].get(device, run["mean"]) for run in runs]
        cells = [
            f"{np.mean([row[key] for row in rows]):.{digits}f}"
            + (f" ({rows[0]['global'][key]:.{digits}f})" if "global" in rows[0] else "")
            for key, digits in (("psnr", 2), ("delta_e76", 2), ("ssim", 3))
        ]
        each = ", ".join(f"{row['psnr']:.2f}" for row in rows)
        print(f"| {label} | {device} | {' | '.join(cells)} | {each} |", flush=True)


def ablations(args: argparse.Namespace) -> None:
    """Variants of the first model in `--job`, or of the default one. Each leaves its report."""
    base = next(iter(read_yaml(args.job)["models"].values())) if args.job else {}
    home = args.job.parent if args.job else Path()
    for name in args.only or ABLATIONS:
        variants = {name: ABLATIONS[name]}
        if name == "alone":
            devices = _options(base, folder=home).source.devices()
            variants = {f"{device}-alone": {"devices": [device]} for device in devices}
        data = args.out / ("data-unaligned" if name == "unaligned" else "data")
        if not (data / ALIGNED).exists():
            align(_options(_merged(base, ABLATIONS[name]), folder=home), data)
        for label, changes in variants.items():
            each = (_options(_merged(base, changes), seed, args.steps, home) for seed in range(args.seeds))
            _print_scores(label, [_evaluated(one, data, args.out / f"{label}-{one.seed}") for one in each])


def parts(args: argparse.Namespace) -> None:
    """Held-out PSNR with and without each part, on the look that needs it. A row comes with each seed."""
    for seed, need in product(range(args.seeds), args.only or PARTS):
        shots = {"need": need, "size": 128, "test": min(args.shots, 18)}
        shots |= {"monitor": args.shots // 2, "train": args.shots}
        base = {"data": {"needs:Needing": shots}, "patch": 32, "thumbnail": 32}
        data, psnrs = args.out / f"{need}-data", []
        for name in PARTS[need]:
            options = _options(_merged(base, ABLATIONS[name]), seed, args.steps or 25, HERE)
            model = _train(options, data, args.out / f"{need}-{name}-{seed}")
            psnrs.append(_psnr(model, open_part(data, "test"), need))
        print(
            f"| {need} | seed {seed} | {psnrs[0]:.2f} | {psnrs[1]:.2f} | {psnrs[0] - psnrs[1]:+.2f} |",
            flush=True,
        )


def weights(args: argparse.Namespace) -> None:
    network = MetaIsp(NetworkOptions(size="paper", illuminant=True, guide=False), 3)
    print(f"{sum(tensor.numel() for tensor in network.parameters()) / 1e6:.2f} M weights")


def paper(args: argparse.Namespace) -> None:
    """Three epochs of the paper's network on a few simulated patches, one a step, without the VGG term."""
    import resource

    (model,) = read_yaml(HERE.parent / "examples" / "paper-metaisp.yaml")["models"].values()
    count, side = args.steps or 4, args.patch
    shots = {"need": "illuminant", "size": max(side, 128), "monitor": 0, "train": count, "test": 1}
    changes = {"crop": side, "patch": side, "thumbnail": side, "loss": {"vgg": 0}, "pretrain": False}
    changes["finetune"] = {"epochs": 3, "batch": 1, "rate": model["pretrain"]["rate"], "schedule": "constant"}
    settings = _merged(model | {"data": {"needs:Needing": shots}}, changes)
    start = time.process_time()
    _train(_options(settings, 0, count, HERE), args.out / "paper-data", args.out / "paper")
    losses = [round(epoch["loss"], 4) for epoch in read_json(args.out / "paper" / "finetune.json")["epochs"]]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"Loss by epoch: {losses}; {time.process_time() - start:.0f} s of CPU, {peak:.2f} GB")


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
    manifest = args.out / "shots" / "shots.csv"
    if not manifest.exists():
        write_real_looks(args.data, manifest.parent, args.profiles)
    settings = {"data": {"manifest": str(manifest)}, "align": False}
    data, each = args.out / "real-data", [_options(settings, seed, args.steps) for seed in range(args.seeds)]
    _print_scores("real", [_evaluated(one, data, args.out / f"real-{one.seed}") for one in each])
    model, test = Model.load(args.out / "real-0" / MODEL), open_part(data, "test")
    for look in PROFILES:
        targets = {device: [s for s in test if s.labels["device"] == device] for device in PROFILES}
        print(
            f"{look} against each target:",
            {d: round(_psnr(model, own, look), 1) for d, own in targets.items()},
        )


def camera(args: argparse.Namespace) -> None:
    """Learn a camera's own look, leaving out one scene at a time. RawTherapee sees each scene's own JPEG."""
    from isptune.alignment.pairs import align_sample
    from isptune.io.images import read_image

    rows = {}
    for path in sorted((args.data / "camera-jpeg").iterdir()):
        settings = {"data": {"camera_jpeg": {"folder": str(path.parent), "test": path.name}}}
        data = args.out / f"{path.stem}-data"
        folders = [args.out / f"{path.stem}-{seed}" for seed in range(args.seeds)]
        ours = [
            _evaluated(_options(settings, seed, args.steps), data, folder)["devices"]["camera"]
            for seed, folder in enumerate(folders)
        ]
        matched = ["-p", args.profiles / "Auto-Matched Curve - ISO Low.pp3", "-t", "-b16", "-c", path]
        command = ["rawtherapee-cli", "-q", "-Y", "-o", data / "matched.tif", *matched]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        (sample,) = open_part(data, "test")
        theirs = align_sample(Sample(sample.capture, read_image(data / "matched.tif")))
        both = replace(sample, mask=sample.mask & sample.cut(theirs.mask))
        start = sample.cut(render(Model.load(folders[0] / PRETRAINED), sample.capture, "camera"))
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
    runs = [(str(size), ours, {12: 1, 48: 2}[size]) for size in args.megapixels]
    runs += [("12-against", args.against, 1)] if args.against else []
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
    from isptune.datasets.looks import Looks
    from isptune.datasets.split import split_items
    from isptune.isps import raw

    data = Looks(phone=args.phone)
    held_out = [align_sample(item.load()) for item in split_items(data.items(), 0.3).test]

    def show(label: str, pictures: list[Any]) -> None:
        rows = [score(picture, sample) for picture, sample in zip(pictures, held_out, strict=True)]
        print(
            label, {key: round(float(np.mean([row[key] for row in rows])), 3) for key in rows[0]}, flush=True
        )

    show("default", [raw.develop(sample.capture) for sample in held_out])
    for seed, aligned in product(range(args.seeds), (True, False)):
        folder = args.out / f"{args.phone}-{'aligned' if aligned else 'unaligned'}-{seed}"
        source = {"looks": args.phone, "align": aligned, "check_alignment": False, "test_share": 0.3}
        job = {"data": source, "isp": {"builtin": "raw"}, "objective": "delta_e", "budget": 100, "seed": seed}
        write_json(folder / "job.yaml", job)
        command = [sys.executable, "-m", "isptune", "tune", folder / "job.yaml", "--out", folder]
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        best = read_yaml(folder / "best.yaml")
        show(folder.name, [raw.RawIsp().render(sample.capture, best) for sample in held_out])


def main(words: list[str] | None = None) -> None:
    known = {run.__name__: run for run in (parts, ablations, weights, paper, real, camera, develop, matching)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=known)
    parser.add_argument(
        "--out", type=Path, default=Path("runs/metaisp"), help="finished runs here are reused"
    )
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--model", type=Path, default=Path("data/metaisp/model.safetensors"))
    parser.add_argument("--profiles", type=Path, default=Path("/usr/share/rawtherapee/profiles"))
    parser.add_argument("--against", type=Path, help="the `isptune` program of another release")
    parser.add_argument("--phone", default="warm")
    parser.add_argument("--megapixels", type=int, nargs="+", choices=(12, 48), default=[12, 48])
    parser.add_argument("--job", type=Path, help="a file with `models:`, such as examples/paper-metaisp.yaml")
    parser.add_argument(
        "--only", nargs="+", choices=ABLATIONS | PARTS, help="ablations, or looks for `parts`"
    )
    parser.add_argument("--steps", type=int, help="in each epoch")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--shots", type=int, default=200, help="to train on, for `parts`")
    parser.add_argument("--patch", type=int, default=448, help="for `paper`")
    args = parser.parse_args(words)
    if stray := set(args.only or ()) - set(PARTS if args.part == "parts" else ABLATIONS):
        parser.error(f"--only: {args.part} has no {min(stray)}")
    known[args.part](args)


if __name__ == "__main__":
    main()
