"""Speed and accuracy of the built-in ISPs, and how well tuning recovers planted settings.

Run as `python -m benchmarks.isps [PART ...]`. The part `halide` needs `pip install halide`.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from isptune.bayer import shifted
from isptune.capture import Capture, Image, RawInfo
from isptune.cli import main as isptune
from isptune.color import delta_e2000, luma, srgb_to_lab
from isptune.config.yamlfile import yaml_text
from isptune.datasets.samples import photos
from isptune.io.files import read_json
from isptune.io.images import read_image
from isptune.isps.laplacian import LocalLaplacian, local_laplacian
from isptune.isps.raw import RawIsp, develop
from isptune.space import Space


def psnr(a: Image, b: Image) -> float:
    return float(-10 * np.log10(np.mean(np.square(a - b, dtype=np.float64)) + 1e-20))


def seconds(work: Callable[[], object]) -> float:
    """The least CPU time of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def speed(data: Path) -> None:
    from isptune.isps.bm3d import Bm3d, Bm3dCascade

    counts = np.fromfile(data / "raw/infinite-isp/Outdoor1_2592x1536_8bit_GRBG.raw", np.uint8)
    mosaic = Capture(
        counts.reshape(1536, 2592) / np.float32(255), RawInfo("GRBG", 12.5, 255, (1.769, 1, 1.641))
    )
    picture = Capture(develop(mosaic))
    hdr = Capture(np.tile(read_image(data / "hdr/venice_sunset_1k.hdr"), (3, 2, 1)))
    crop = Capture(picture.image[:128, :128])
    cases = [
        ("raw", RawIsp(), mosaic, {}),
        ("local-laplacian", LocalLaplacian(), picture, {}),
        ("local-laplacian, 16 levels", LocalLaplacian(), picture, {"levels": 16}),
        ("local-laplacian, HDR", LocalLaplacian(), hdr, {}),
        ("bm3d", Bm3d(), crop, {}),
        ("bm3d-cascade", Bm3dCascade(), crop, {}),
    ]
    for name, isp, capture, changes in cases:
        params = Space(isp.parameters).defaults | changes
        megapixels = capture.image.shape[0] * capture.image.shape[1] / 1e6
        taken = seconds(lambda isp=isp, capture=capture, params=params: isp.render(capture, params))
        print(f"{name}: {megapixels / taken:.3g} MP/s on {megapixels:.2g} MP")


def patterns(data: Path) -> None:
    colors = []
    for pattern in ("RGGB", "GRBG", "GBRG", "BGGR"):
        counts = np.fromfile(data / f"raw/rose/DSC_1339_768x512_{pattern.lower()}.raw", "<u2").reshape(
            512, 768
        )
        capture = Capture(counts / np.float32(15520), RawInfo(pattern, 600, 15520, (1.949, 1, 1.344)))
        image = develop(capture)
        colors.append(srgb_to_lab(image.reshape(16, 32, 24, 32, 3).mean(axis=(1, 3))))
        moved = develop(Capture(capture.image[1:, 1:], replace(capture.raw, pattern=shifted(pattern, 1, 1))))
        print(
            f"{pattern}: CIEDE2000 from RGGB {delta_e2000(colors[0], colors[-1]).mean():.2f} by blocks; "
            f"shifted by a pixel {psnr(moved, image[1:, 1:]):.1f} dB, "
            f"inside the margin {psnr(moved[16:, 16:], image[17:, 17:]):.1f} dB"
        )


def halide_filter(grey: Image, levels: int, alpha: float, beta: float) -> Image:
    """The same filter on an unbounded plane, of which Halide works out what each level needs."""
    import halide as hl

    x, y, k = hl.Var(), hl.Var(), hl.Var()

    def stage(value: hl.Expr) -> hl.Func:
        func = hl.Func()
        func[x, y, k] = value
        return func.compute_root()

    def down(f: hl.Func) -> hl.Func:
        taps = list(zip((-1, 0, 1, 2), (0.125, 0.375, 0.375, 0.125), strict=True))
        rows = stage(sum(weight * f[2 * x + offset, y, k] for offset, weight in taps))
        return stage(sum(weight * rows[x, 2 * y + offset, k] for offset, weight in taps))

    def up(f: hl.Func) -> hl.Func:
        rows = stage(0.75 * f[x / 2, y, k] + 0.25 * f[x / 2 - 1 + 2 * (x % 2), y, k])
        return stage(0.75 * rows[x, y / 2, k] + 0.25 * rows[x, y / 2 - 1 + 2 * (y % 2), k])

    source = hl.Buffer(np.ascontiguousarray(grey))
    pixel, g = hl.BoundaryConditions.repeat_edge(source)[x, y], hl.f32(k) / (levels - 1)
    t = (pixel - g) * (levels - 1)
    guides, remapped = (
        [stage(pixel)],
        [stage(g + hl.f32(beta) * (pixel - g) + hl.f32(alpha) * t * hl.exp(-t * t / 2))],
    )
    for _ in range(7):
        guides.append(down(guides[-1]))
        remapped.append(down(remapped[-1]))
    result = None
    for j in reversed(range(8)):
        band = remapped[j] if j == 7 else stage(remapped[j][x, y, k] - up(remapped[j + 1])[x, y, k])
        position = guides[j][x, y, 0] * (levels - 1)
        below = hl.clamp(hl.i32(position), 0, levels - 2)
        value = hl.lerp(band[x, y, below], band[x, y, below + 1], position - below)
        result = stage(value if result is None else value + up(result)[x, y, k])
    return np.array(result.realize([*grey.shape[::-1], 1]))[0]


def halide(data: Path) -> None:
    grey = luma(photos()["coffee"]())[:399]
    for setting in [(8, 0.15, 1.0), (5, 0.4, 0.4)]:
        agreement = psnr(local_laplacian(grey, *setting), halide_filter(grey, *setting))
        print(f"levels, alpha, beta = {setting}: {agreement:.0f} dB from Halide")


def recover(label: str, builtin: str, setting: dict, data: dict, **keys: object) -> None:
    planted = {"builtin": builtin, "setting": setting} | data.pop("planted", {})
    job = {
        "data": {"planted": planted, **data},
        "isp": {"builtin": builtin},
        **keys,
    }
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "job.yaml").write_text(yaml_text(job))
        isptune(["tune", f"{name}/job.yaml", "--out", f"{name}/out"])
        scores = read_json(Path(name) / "out" / "metrics.json")
    print(f"{label}: held-out PSNR {scores['default']['psnr']:.1f} -> {scores['tuned']['psnr']:.1f} dB")


def planted_raw(data: Path) -> None:
    space = Space(RawIsp.parameters)
    for seed in range(10):
        rng = np.random.default_rng(seed)
        near = space.decode(space.encode(space.defaults) + rng.uniform(-0.2, 0.2, len(space.free)))
        if seed < 3:
            recover(f"raw, within 20% of each range, seed {seed}", "raw", near, {}, budget=100, seed=seed)
        recover(f"raw, anywhere, seed {seed}", "raw", space.sample(rng), {}, budget=100, seed=seed)


def _tonemap(label: str, seed: int, **keys: object) -> None:
    setting = Space(LocalLaplacian.parameters).sample(np.random.default_rng(seed))
    data = {"planted": {"iso": 25}, "frames": 3}
    recover(f"{label}, {setting}", "local-laplacian", setting, data, seed=seed, **keys)


def planted_tonemap(data: Path) -> None:
    for seed in range(3):
        _tonemap("30 trials", seed, budget=30)


def planted_unet(data: Path) -> None:
    _tonemap("U-Net on 30 renders", 0, method="unet", renders=30, budget=0)


PARTS = {
    part.__name__: part for part in (speed, patterns, halide, planted_raw, planted_tonemap, planted_unet)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    args = parser.parse_args()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        for part in args.parts:
            PARTS[part](args.data)
