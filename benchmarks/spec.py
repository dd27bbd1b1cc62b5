"""Finding printed charts, measuring edges, and tuning to a spec on real captures.

python benchmarks/spec.py [DATA] [--only finding edges lab rawtherapee lights reference pictures] [--seeds 3]

`edges` needs `pip install --no-deps rpi-ctt`.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.special import ndtr

import isptune
from isptune.bayer import mosaic
from isptune.capture import Capture, Sample
from isptune.chart.cards import is_grey
from isptune.chart.colorchecker import find_checker
from isptune.chart.edges import find_edges
from isptune.chart.flats import flat_patches
from isptune.chart.view import View, luminance
from isptune.color import delta_e2000, linear_to_lab, linear_to_srgb, srgb_to_lab, srgb_to_linear
from isptune.config.yamlfile import read_yaml, yaml_text
from isptune.datasets.charts import Charts
from isptune.io.rawfile import RawLayout, read_capture
from isptune.isps.raw import RawIsp, develop
from isptune.objectives.color_accuracy import exposure
from isptune.objectives.edges import half_frequency

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
LAB = "raw/lab/edges_1920x1080.raw"
LAB_LAYOUT = {"pattern": "RGGB", "width": 1920, "height": 1080, "bits": 10}
INFINITE_LAYOUT = {"pattern": "GRBG", "width": 2592, "height": 1536, "bits": 8, "black": 12.5}


def timed(function: Any, *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def finding(data: Path, seeds: int) -> None:
    def ours(picture: np.ndarray) -> bool:
        view = View(Capture(picture))
        return find_checker(view, flat_patches(view)) is not None

    def opencv(picture: np.ndarray) -> bool:
        return cv2.mcc.CCheckerDetector.create().process(np.rint(picture[..., ::-1] * 255).astype(np.uint8))

    print("| Finder | Whole charts found | Partial charts taken for whole | Median CPU seconds |")
    for finder in (ours, opencv):
        whole, other = (
            np.array(
                [timed(finder, read_capture(path).image) for path in (data / "colorchecker" / kind).iterdir()]
            )
            for kind in ("whole", "other")
        )
        counts = " | ".join(f"{each[:, 0].sum():.0f} of {len(each)}" for each in (whole, other))
        print(f"| {finder.__name__} | {counts} | {np.median(whole[:, 1]):.3f} |")


def _square(sigma: float, slant: float) -> np.ndarray:
    y, x = np.indices((300, 300)) - 149.7
    turned = (x + 1j * y) * np.exp(1j * np.radians(slant))
    return 0.6 - 0.45 * ndtr((100 - abs(turned.real)) / sigma) * ndtr((100 - abs(turned.imag)) / sigma)


def edges(data: Path, seeds: int) -> None:
    from ctt_server.mtf import analyse_edge

    def theirs(plane: np.ndarray, line: np.ndarray, half: tuple[int, int]) -> float:
        """In cycles for each pixel of `plane`, which it takes for a mosaic's half-size green plane."""
        x, y = np.rint(line.mean(0)).astype(int)
        run, rise = np.abs(line[1] - line[0])
        width, height = half[:: 1 if rise > run else -1]
        box = plane[max(y - height, 0) : y + height, max(x - width, 0) : x + width]
        return 2 * (analyse_edge(box).get("mtf50") or np.nan)

    def errors(light: np.ndarray, sigma: float) -> np.ndarray:
        found = find_edges(View(Capture(linear_to_srgb(light).astype(np.float32))), []).usable
        return np.array([half_frequency(edge.profile.mtf()) for edge in found]) * sigma / 0.1874 - 1

    print(
        "| Blur | Worst edge | Worst square at 30 dB | Worst edge at 30 dB | rpi-ctt | rpi-ctt, green plane |"
    )
    line = np.array([[250.0, 100], [250, 200]])
    for sigma in (0.5, 0.8, 1, 2):
        clean = np.array([errors(_square(sigma, slant), sigma) for slant in (3, 5, 7, 10)])
        noisy = np.array(
            [
                errors(
                    _square(sigma, slant) + np.random.default_rng(seed).normal(0, 0.019, (300, 300)), sigma
                )
                for slant, seed in product((3, 5, 7, 10), range(seeds))
            ]
        )
        light = _square(sigma, 5)
        peer = theirs(light, line, (20, 60)), theirs(light[::2, ::2], line / 2, (16, 32)) / 2
        worst = [f"{np.abs(each).max():.1%}" for each in (clean, noisy.mean(1), noisy)]
        print(f"| {sigma} | {' | '.join(worst + [f'{each * sigma / 0.1874 - 1:+.1%}' for each in peer])} |")

    lab = read_capture(data / LAB, RawLayout(**LAB_LAYOUT))
    chart = read_capture(data / "edges" / "iso-12233-2023.jpg").image
    pictures = {
        "lab chart, rendered": develop(lab),
        "test-edge.tif": read_capture(data / "edges" / "test-edge.tif").image,
        "2023 chart, blurred": linear_to_srgb(cv2.GaussianBlur(srgb_to_linear(chart), (0, 0), 0.8)),
    }
    print("| Edges | Mean MTF50 | rpi-ctt | Largest difference |")
    for name, picture in pictures.items():
        # rpi-ctt takes only edges near an axis, in a box of fixed size.
        found = [
            e for e in find_edges(View(Capture(picture)), []).usable if 3 < e.slant < 12 and e.length > 90
        ]
        own = [half_frequency(edge.profile.mtf()) for edge in found]
        peer = [theirs(luminance(picture), edge.line, (20, 45)) for edge in found]
        own, peer = np.array([own, peer])[:, np.isfinite(peer)]
        largest = np.abs(own / peer - 1).max()
        print(f"| {len(own)}, {name} | {own.mean():.4f} | {peer.mean():.4f} | {largest:.1%} |")
    found = find_edges(View(lab), []).usable
    print(f"The lab chart's mosaic: {np.mean([half_frequency(edge.profile.mtf()) for edge in found]):.4f}")


def tune(job: dict[str, Any], table: str = "") -> Any:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.yaml").write_text(yaml_text(job))
        (folder / "shots.csv").write_text(table)
        result = isptune.run(folder / "job.yaml", folder / "out")
        return result.metrics, result.params


def _spec(data: Path, isp: dict[str, Any], snr: float, seeds: int) -> None:
    limits = {"mtf50": {"min": 0.27}, "overshoot": {"max": 5}, "snr": {"min": snr}}
    job = {"data": {"charts": {"file": str((data / LAB).resolve()), "raw": LAB_LAYOUT}}, "isp": isp}
    names = [*limits]
    print(f"{limits}\n| Setting | {' | '.join(names)} |")
    for seed in range(seeds):
        scores, _ = tune(job | {"limits": limits, "budget": 50, "seed": seed})
        for setting in ("tuned",) if seed else ("default", "tuned"):
            print(
                f"| {setting}, seed {seed} | "
                + " | ".join(f"{scores[setting][n]:.3f}" for n in names)
                + " |",
                flush=True,
            )


def lab(data: Path, seeds: int) -> None:
    _spec(data, {"builtin": "raw"}, 45, seeds)


def rawtherapee(data: Path, seeds: int) -> None:
    isp = read_yaml(EXAMPLES / "rawtherapee.yaml")["isp"]
    _spec(data, isp | {"config": str(EXAMPLES / isp["config"])}, 40, seeds)


def _patches(frame: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The patches' white-balanced camera colours, and their true ones."""
    view, patches = View(frame.capture), frame.labels["patches"]
    seen = np.array([view.color(patch["outline"]) for patch in patches]) * frame.capture.raw.gains
    return seen, np.array([patch["color"] for patch in patches])


def _matrix_errors(tuning: list[Sample], held: Sample) -> list[float]:
    """Mean CIEDE2000 of a 3x3 matrix fitted by least squares: in linear light, and in CIELAB."""
    seen, wanted = (np.concatenate(each) for each in zip(*map(_patches, tuning), strict=True))

    def lab(matrix: np.ndarray, colors: np.ndarray) -> np.ndarray:
        return linear_to_lab((colors @ matrix.reshape(3, 3)).clip(0, 1))

    linear = np.linalg.lstsq(seen, wanted)[0]
    perceptual = least_squares(lambda x: (lab(x, seen) - linear_to_lab(wanted)).ravel(), linear.ravel()).x
    seen, wanted = _patches(held)
    greys = [n for n, color in enumerate(wanted) if is_grey(color) and 0.06 < color[1] < 0.45]
    exposed = (m / exposure(seen[greys] @ m.reshape(3, 3), wanted[greys, 1]) for m in (linear, perceptual))
    return [float(delta_e2000(lab(m, seen), linear_to_lab(wanted)).mean()) for m in exposed]


def _near_black(capture: Capture, params: dict[str, Any]) -> float:
    """The worst chroma of greys from 0 to 1% of white."""
    black, chromas = capture.raw.black / capture.raw.white, []
    for level in (0, 0.001, 0.003, 0.01):
        grey = mosaic(np.full((32, 32, 3), level) / capture.raw.gains, capture.raw.pattern)
        flat = replace(capture, image=(black + grey * (1 - black)).astype(np.float32))
        chromas.append(np.hypot(*srgb_to_lab(RawIsp().render(flat, params)[16, 16])[1:]))
    return float(max(chromas))


def lights(data: Path, seeds: int) -> None:
    paths = sorted((data / "raw" / "infinite-isp").resolve().glob("*.raw"))
    frames = [Charts(file=path, raw=INFINITE_LAYOUT).items()[0].load() for path in paths]
    job = {"data": {"charts": {"file": "shots.csv", "raw": INFINITE_LAYOUT}}, "isp": {"builtin": "raw"}}
    job |= {"objective": "color_accuracy", "metrics": {"color_accuracy": {"norm": 1}}}
    print("| Held out | Default | Tuned, by seed | Matrix | Matrix in CIELAB | Near-black chroma, by seed |")
    for held, frame in zip(paths, frames, strict=True):
        table = "input,split\n" + "".join(f"{path},{'test' if path == held else 'train'}\n" for path in paths)
        runs = [tune(job | {"seed": seed}, table) for seed in range(seeds)]
        cells = [
            [runs[0][0]["default"]["color_accuracy"]],
            [scores["tuned"]["color_accuracy"] for scores, _ in runs],
            *np.transpose([_matrix_errors([other for other in frames if other is not frame], frame)]),
            [_near_black(frame.capture, params) for _, params in runs],
        ]
        text = " | ".join(", ".join(f"{value:.2f}" for value in cell) for cell in cells)
        print(f"| {held.stem.partition('_')[0]} | {text} |", flush=True)


def reference(data: Path, seeds: int) -> None:
    capture = next((data / "raw" / "infinite-isp").resolve().glob("Outdoor1*"))
    job = {"data": {"charts": {"file": str(capture), "raw": INFINITE_LAYOUT}}, "isp": {"builtin": "raw"}}
    print("| Reference | Default | Tuned, by seed |")
    for name in ("apple-iphone-xr", "kodak-dc280"):
        job["reference"] = str((data / "colorchecker" / "whole" / f"{name}.jpg").resolve())
        runs = [tune(job | {"budget": 60, "seed": seed})[0] for seed in range(seeds)]
        tuned = ", ".join(f"{run['tuned']['reference']:.2f}" for run in runs)
        print(f"| {name} | {runs[0]['default']['reference']:.2f} | {tuned} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (finding, edges, lab, rawtherapee, lights, reference)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    for part in args.only:
        parts[part](args.data, args.seeds)
