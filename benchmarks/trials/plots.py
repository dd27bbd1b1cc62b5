"""Held-out quality against trials and against seconds, one panel a job."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from benchmarks.trials.optimisers import STEPS
from benchmarks.trials.runs import OURS, SEEDS
from benchmarks.trials.tables import Results, mean
from isptune.io.files import replacing

TITLES = {
    "libraw": "LibRaw, 16 parameters\nreal RAW files, to the camera's JPEG",
    "magick": "GraphicsMagick, 19 parameters\nreal RAW files, to the camera's JPEG",
    "ffmpeg": "FFmpeg's filters, 22 parameters\nreal SIDD pairs",
    "chain": "OpenCV's filters, 19 parameters\nreal SIDD pairs",
    "bm3d": "BM3D, 5 parameters\nreal SIDD pairs",
    "raw-real": "raw ISP, 39 registers\nreal RAW files, simulated noise",
    "rawtherapee": "RawTherapee, 23 parameters\nsimulated",
    "raw": "raw ISP, 39 registers\nsimulated",
    "raw-calibrated": "raw ISP, colour already right\nsimulated",
    "raw-noisy": "raw ISP, fresh noise in every trial\nsimulated",
    "raw-150": "raw ISP, 150 registers\nsimulated",
    "raw-lpips": "raw ISP, LPIPS + 2 L1\nsimulated",
}
STYLES = {
    OURS: ("#000000", "-"),
    "CMA-ES": ("#D55E00", "-"),
    "DFO-LS": ("#0072B2", "-"),
    "BoTorch": ("#7B3294", "-"),
    "GP": ("#009E73", "-"),
    "TPE": ("#009E73", ":"),
    "COBYQA": ("#CC79A7", "--"),
    "Powell": ("#E69F00", "--"),
    "Nelder-Mead": ("#56B4E9", "-."),
    "U-Net": ("#666666", "D"),
}
AXES = {"trials": "Trials", "seconds": "CPU seconds, ISP included"}


def plot(found: Results, column: str, path: Path) -> None:
    """A panel shows the optimisers that have every seed. Of a peer's two variants, it shows the stronger."""
    figure = Figure((14, 10), layout="constrained")
    lines = {}
    for axes, (name, title) in zip(figure.subplots(3, 4).flat, TITLES.items(), strict=True):
        axes.set_title(title, fontsize=10)
        for optimiser, (color, style) in STYLES.items():
            variants = (found[name].get(optimiser + suffix, {}) for suffix in ("", STEPS))
            if not (complete := [curves for curves in variants if len(curves) == len(SEEDS)]):
                continue
            curves = max(complete, key=lambda curves: [*mean(curves).values()][-1])
            x, y = (
                np.array([v for n, v in mean(curves, key).items() if n > 1]) for key in (column, "held_out")
            )
            ours = optimiser == OURS
            (lines[optimiser],) = axes.plot(x, y, style, color=color, lw=1.4 + 1.4 * ours, zorder=2 + ours)
        axes.set(xscale="log", xlabel=AXES[column])
        axes.set_ylabel("Held-out -10 log10(loss)" if name == "raw-lpips" else "Held-out PSNR (dB)")
        axes.xaxis.set(major_formatter=FuncFormatter(lambda x, _: f"{x:,g}"), minor_formatter=NullFormatter())
        if (name, column) == ("bm3d", "trials"):
            axes.set_xticks([10, 25, 50])
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
    shown = [name for name in STYLES if name in lines]
    figure.legend(
        [lines[name] for name in shown], shown, loc="outside upper center", ncols=len(shown), frameon=False
    )
    with replacing(path) as partial:
        figure.savefig(partial, format="png", dpi=100)
