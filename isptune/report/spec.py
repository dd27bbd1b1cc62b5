"""What was measured on each chart capture: its regions, MTF curve, edge profile and colour patches."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from isptune.io.images import image_size
from isptune.report.charts import BOTTOM, LEFT, RIGHT, TOP, Axis, Chart, Series, chart
from isptune.report.pictures import overview
from isptune.report.words import label
from isptune.results import Evaluation

MOST_CAPTURES, WORST_NAMED, TALLER = 24, 3, 170
KINDS = {
    "edge": ("Slanted edges", "#ff5d5d"),
    "patch": ("Colour patches", "#35d0ff"),
    "grey": ("Grey patches", "#ffd23f"),
    "texture": ("Texture", "#57e389"),
    "flat": ("Flat field", "#d98cff"),
}
Figure = tuple[Chart | None, str]
"""A chart and its caption."""
Versions = dict[str, dict[str, Any]]
"""What a metric found in one capture, at the default and the tuned setting."""
SIDES = "default", "tuned"
MTF = "Cycles per pixel", "Contrast kept"
CURVES = {
    "mtf50": ("MTF of the edges", *MTF, "MTF50 is where a curve falls to 0.5."),
    "overshoot": ("Edge profile", "Pixels from the edge", "Share of the step", "Beyond 0 and 1 is a halo."),
    "texture": ("MTF of the texture", *MTF, "Noise is not counted as texture."),
}
BESIDE = {
    "greys": ("Tone of both cameras", "Reflectance", "L*"),
    "edges": ("Sharpness of both cameras", "Cycles per pixel of the smaller picture", "Contrast kept"),
    "texture": ("Texture of both cameras", "Cycles per pixel of the smaller picture", "Contrast kept"),
}


def _curve(metric: str, versions: Versions, limits: list[float]) -> Figure:
    title, x, y, caption = CURVES.get(metric.partition("_")[0], (label(metric), "", "", ""))
    default, tuned = (np.c_[one["curve"]["x"], one["curve"]["y"]].tolist() for one in versions.values())
    series = [Series("Default", default, "dashed", "muted"), Series("Tuned", tuned)]
    across = [tuned[0][0], tuned[-1][0]]
    if metric.startswith("mtf50"):
        series.append(Series("0.5", [(at, 0.5) for at in across], "links", "ink"))
        series += [Series(f"Limit {limit:g}", [(limit, 0), (limit, 1)], "dashed", "bad") for limit in limits]
    elif metric.startswith("overshoot"):
        for top in limits:
            series.append(Series(f"Limit {top:g}%", [(at, 1 + top / 100) for at in across], "dashed", "bad"))
    return chart(title, Axis(x), Axis(y, holds=[0, 1]), series), caption


def _patches(metric: str, versions: Versions) -> Figure:
    """a* and b* are drawn to one scale, so that a line's length is the error in them."""
    patches = versions["tuned"]["patches"]
    reference = np.array([patch["reference"][1:] for patch in patches])
    default, tuned = (np.array([patch["lab"][1:] for patch in one["patches"]]) for one in versions.values())
    every = np.vstack([reference, default, tuned])
    sides = np.array([RIGHT - LEFT, BOTTOM + TALLER - TOP])
    middle, half = (every.min(0) + every.max(0)) / 2, sides * (np.ptp(every, axis=0) / sides).max() / 2
    x, y = (Axis(name, holds=[c - h, c + h]) for name, c, h in zip(("a*", "b*"), middle, half, strict=True))
    colours = ["lab({:.1f} {:.1f} {:.1f})".format(*patch["reference"]) for patch in patches]
    series = [
        Series("", np.hstack([reference, default]).reshape(-1, 2).tolist(), "links", "muted"),
        Series("", np.hstack([reference, tuned]).reshape(-1, 2).tolist(), "links"),
        Series("", reference.tolist(), "dots", swatches=colours),
        Series("Default", default.tolist(), "dots", "muted"),
        Series("Tuned", tuned.tolist(), "dots"),
    ]
    worst = sorted(patches, key=lambda patch: -patch["error"])[:WORST_NAMED]
    named = ", ".join(f"{patch['name']} ({patch['error']:.1f})" for patch in worst)
    caption = f"A square is a patch's true colour. Largest errors: {named}."
    return chart(label(metric), x, y, series, TALLER), caption


def _beside_reference(versions: Versions) -> Iterator[Figure]:
    """Both cameras' colours, tone, sharpness and texture, with their noise under the tone."""
    default, tuned = (one["traits"] for one in versions.values())
    noise = "Visual noise: reference {2[0]:.2f}, default {0:.2f}, tuned {1[0]:.2f}."
    caption = noise.format(default["noise"][1][0], *tuned["noise"][1:]) if "noise" in tuned else ""
    for trait, (at, own, other) in tuned.items():
        start = default[trait][1]
        sides = ("Reference", other, "second"), ("Default", start, "muted"), ("Tuned", own, "accent")
        if trait == "colors":
            shown = [Series("", np.hstack([other, own])[:, [1, 2, 4, 5]].reshape(-1, 2).tolist(), "links")]
            shown += [Series(name, [lab[1:] for lab in labs], "dots", colour) for name, labs, colour in sides]
            yield chart("Colours of both cameras", Axis("a*"), Axis("b*"), shown, TALLER), ""
        elif trait in BESIDE:
            title, x, y = BESIDE[trait]
            shown = [Series(name, np.c_[at, ys][:, :2].tolist(), colour=ink) for name, ys, ink in sides]
            yield chart(title, Axis(x, log=trait == "greys"), Axis(y), shown), caption * (trait == "greys")


def _figures(e: Evaluation, name: str, metrics: dict[str, Versions]) -> Iterator[Figure]:
    for metric, versions in metrics.items():
        lines = (line for line in e["limits"] if line["metric"] == metric and line["where"] in ("", name))
        limits = [bound for line in lines for bound in (line["min"], line["max"]) if bound is not None]
        if all(one.get("curve") for one in versions.values()):
            yield _curve(metric, versions, limits)
        if all(one.get("patches") for one in versions.values()):
            yield _patches(metric, versions)
    if "reference" in metrics:
        yield from _beside_reference(metrics["reference"])


def captures(e: Evaluation, folder: Path) -> list[dict[str, Any]]:
    """For each held-out capture: its picture, the regions on it as shares of its sides, and the charts."""
    found: dict[str, dict[str, Versions]] = {}
    for metric, sides in e["figures"].items():
        default, tuned = ({one["shot"]: one for one in sides.get(side) or []} for side in SIDES)
        for name in (name for name in default if name in tuned):
            found.setdefault(name, {})[metric] = {"default": default[name], "tuned": tuned[name]}
    whole = (one for one in e["samples"] + e["previews"] if one["pictures"] and not one.get("view"))
    pictures, shown = {one["name"]: folder / one["pictures"]["tuned"] for one in whole}, []
    for name, metrics in list(found.items())[:MOST_CAPTURES]:
        regions = [region for versions in metrics.values() for region in versions["tuned"].get("regions", [])]
        picture = pictures.get(name)
        other = Path(metrics["reference"]["tuned"]["reference"]) if "reference" in metrics else None
        capture = {
            "name": name,
            "picture": picture and {"url": overview(picture), "size": image_size(picture)},
            "reference": overview(other) if other and other.is_file() else None,
            "regions": regions,
            "kinds": {region["kind"]: KINDS[region["kind"]] for region in regions},
            "charts": list(_figures(e, name, metrics)),
        }
        shown.append(capture)
    return shown
