"""How a report writes numbers and names. Each function is a template filter."""

import re

import numpy as np
from markupsafe import Markup, escape

LABELS = {
    "psnr": "PSNR",
    "ssim": "SSIM",
    "mse": "MSE",
    "l1": "L1",
    "lpips": "LPIPS",
    "delta_e": "Delta E",
    "delta_e76": "Delta E 76",
    "map": "mAP",
    "soft_map": "Soft mAP",
    "detector_loss": "Detector's loss",
    "detector_features": "Feature distance",
    "mota": "MOTA",
    "idf1": "IDF1",
    "id_switches": "ID switches",
    "mtf50": "MTF50",
    "mtf50_centre": "MTF50 at the centre",
    "mtf50_corners": "MTF50 in the corners",
    "snr": "SNR",
    "iso": "ISO",
    "cct": "CCT",
    "loss": "Objective",
}
UNITS = {"psnr": "dB", "snr": "dB", "mtf50": "cy/px", "overshoot": "%", "shading": "%"}
MISSING = "\N{EN DASH}"


def label(metric: str) -> str:
    """A metric's one name, on pages and in verdicts. A user's own keeps its `module:name`."""
    return metric if ":" in metric else LABELS.get(metric, metric.replace("_", " ").capitalize())


def unit(metric: str) -> str:
    return f"\N{NO-BREAK SPACE}{UNITS[metric]}" if metric in UNITS else ""


def score(number: float | None, metric: str = "", sign: str = "") -> str:
    if number is None:
        return MISSING
    if UNITS.get(metric) == "dB":
        digits = ".2f"
    elif abs(number) >= 1000 or number == round(number):
        digits = ",.0f"
    else:
        digits = "#.3g" if sign and abs(number) < 99 else "#.4g"
    return format(number, f"{sign}z{digits}").replace("-", "\N{MINUS SIGN}")


def change(number: float | None, metric: str = "") -> str:
    return score(number, metric, "+")


def value(setting: object) -> str:
    """A parameter's value, to five digits. An array gives only its size."""
    if isinstance(setting, list):
        return "\N{MULTIPLICATION SIGN}".join(map(str, np.shape(setting))) + " values"
    if isinstance(setting, float):
        return f"{setting:.0f}" if abs(setting) >= 1e4 else f"{setting:.5g}"
    return str(setting).lower() if isinstance(setting, bool) else str(setting)


def breakable(name: str) -> Markup:
    """A parameter's name, which may wrap after each of its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[_./])", name))


def prose(text: str) -> Markup:
    """Sentences that were written for the terminal, with what they have in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def for_terminal(text: str) -> str:
    """Consoles and logs need not have a page's signs."""
    signs = {"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", MISSING: "-", "≥": ">=", "≤": "<="}
    return text.translate(str.maketrans(signs))


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: list[str], most: int = 6) -> str:
    names = [*names[:most], f"{len(names) - most} more"] if len(names) > most else names
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


FILTERS = {f.__name__: f for f in (label, unit, score, change, value, breakable, prose, count)}
