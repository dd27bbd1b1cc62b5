"""Held-out quality against trials and against seconds, one panel a job."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from benchmarks.trials.tables import OURS, Results, counted, mean
from isptune.io.files import replacing

TITLES = {
    "libraw": "LibRaw to a camera's JPEG, 16 parameters",
    "magick": "GraphicsMagick to a camera's JPEG, 19 parameters",
    "ffmpeg": "FFmpeg on SIDD, 22 parameters",
    "raw-real": "raw on real RAW files, noise added",
    "raw": "raw ISP, 39 registers",
    "raw-calibrated": "raw, colour already right",
    "raw-noisy": "raw, fresh noise in every trial",
    "raw-150": "raw, 150 registers",
    "raw-lpips": "raw, LPIPS + 2 L1",
    "rawtherapee": "RawTherapee, 23 parameters",
    "chain": "Denoiser on SIDD, 19 parameters",
    "bm3d": "BM3D on SIDD, 5 parameters",
}
STYLES = {
    OURS: ("#000000", "-"),
    "CMA-ES": ("#D55E00", "-"),
    "DFO-LS": ("#0072B2", "-"),
    "GP": ("#009E73", "-"),
    "TPE": ("#009E73", ":"),
    "COBYQA": ("#CC79A7", "--"),
    "Powell": ("#E69F00", "--"),
    "Nelder-Mead": ("#56B4E9", "-."),
    "U-Net": ("#666666", "D"),
}
AXES = {"trials": "Trials", "seconds": "CPU seconds, ISP included"}


def plot(found: Results, column: str, path: Path) -> None:
    """A panel shows the optimisers that have all the seeds of isptune and CMA-ES: each has other crops."""
    figure = Figure((14, 10), layout="constrained")
    lines = {}
    for axes, (name, title) in zip(figure.subplots(3, 4).flat, TITLES.items(), strict=True):
        seeds = found[name][OURS].keys() & found[name]["CMA-ES"]
        axes.set_title(counted(title, seeds), fontsize=9)
        if not seeds:
            axes.set_axis_off()
            continue
        for optimiser, (color, style) in STYLES.items():
            if seeds - (curves := found[name].get(optimiser, {})).keys():
                continue
            x, y = (
                np.array([v for n, v in mean(curves, key, seeds).items() if n > 1])
                for key in (column, "held_out")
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
    figure.legend([lines[name] for name in shown], shown, loc="outside upper center", ncols=9, frameon=False)
    with replacing(path) as partial:
        figure.savefig(partial, format="png", dpi=100)
