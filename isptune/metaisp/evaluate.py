"""The evaluate stage: the network and the best global colour mapping, on held-out scenes.

Only trusted pixels are scored, against targets that were aligned without sight of any prediction.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isptune.capture import Capture, Image, Sample
from isptune.datasets.store import Store
from isptune.io.files import replacing
from isptune.io.images import write_image
from isptune.isps import raw
from isptune.metaisp.aligned import open_part, read_summary
from isptune.metaisp.baseline import Mapping, apply, fit_mappings
from isptune.metaisp.develop import render
from isptune.metaisp.frames import UNKNOWN, raw_info
from isptune.metaisp.model import Model
from isptune.metaisp.verdict import compared, judge
from isptune.objectives.objective import metric
from isptune.progress import progress
from isptune.results import VERSION
from isptune.version import __version__

METRICS: dict[str, tuple[str, Any]] = {
    "psnr": ("psnr", None),
    "delta_e76": ("delta_e", "cie76"),
    "ssim": ("ssim", None),
}
FIT_PIXELS = 150_000
"""Training pixels of a device that its colour mappings are fitted to."""
FIT_SHOTS = 500
CHOICE_PIXELS = 300_000
"""Pixels of a held-out picture that the mappings are compared on, at most."""
PICTURED_SHOTS = 6
Scores = dict[str, float]


def score(picture: Image, sample: Sample, names: Sequence[str] = tuple(METRICS)) -> Scores:
    return {name: metric(METRICS[name][0], [sample], METRICS[name][1]).score([picture]) for name in names}


def _plain(capture: Capture) -> dict[str, Image]:
    """What a colour mapping may start from: demosaiced, denoised pictures."""
    info = raw_info(capture)
    # Dimmed and left in the camera's colours, this one clips nothing that the mosaic holds.
    unclipped = replace(info, matrix=tuple(0.5 * value for value in UNKNOWN.matrix))
    return {"the raw ISP": raw.develop(capture), "camera RGB": raw.develop(Capture(capture.image, unclipped))}


def _numbers(store: Store, looks: list[str]) -> list[int]:
    return [n for n, entry in enumerate(store.entries) if entry["labels"]["device"] in looks]


def _pairs(store: Store, wanted: list[int]) -> Iterator[tuple[Sample, dict[str, Image]]]:
    """The wanted pairs, each with the plain pictures of its window."""
    for _, shot in groupby(wanted, lambda n: store.entries[n]["capture"]):
        numbers = list(shot)
        plain = _plain(store[numbers[0]].capture)
        for sample in (store[number] for number in numbers):
            yield sample, {name: sample.cut(picture) for name, picture in plain.items()}


def _fit(train: Store, looks: list[str]) -> dict[str, dict[tuple[str, str], Mapping]]:
    """For each device, its colour mappings by (kind, the plain picture that it maps)."""
    rng = np.random.default_rng(0)
    every = {device: _numbers(train, [device]) for device in looks}
    kept = {device: numbers[:: ceil(len(numbers) / FIT_SHOTS)] for device, numbers in every.items()}
    drawn: dict[tuple[str, str], list[Image]] = defaultdict(list)
    for sample, plain in _pairs(train, sorted(chain(*kept.values()))):
        assert sample.mask is not None and sample.target is not None
        count = FIT_PIXELS // len(kept[sample.labels["device"]])
        chosen = np.unravel_index(rng.choice(np.flatnonzero(sample.mask), count), sample.mask.shape)
        for start, picture in plain.items():
            drawn[sample.labels["device"], start].append(np.hstack([picture[chosen], sample.target[chosen]]))
    mappings: dict[str, dict[tuple[str, str], Mapping]] = defaultdict(dict)
    for (device, start), colors in drawn.items():
        fitted = fit_mappings(*np.hsplit(np.concatenate(colors), 2))
        mappings[device] |= {(kind, start): mapping for kind, mapping in fitted.items()}
    return mappings


def _best(aligned: Path, looks: list[str]) -> dict[str, tuple[tuple[str, str], Mapping]]:
    """Each device's best mapping. It is chosen on the held-out scenes, which favours it over the network."""
    mappings, test = _fit(open_part(aligned, "train"), looks), open_part(aligned, "test")
    totals: dict[str, dict[tuple[str, str], float]] = {device: defaultdict(float) for device in looks}
    for sample, plain in _pairs(test, _numbers(test, looks)):
        assert sample.mask is not None and sample.target is not None
        device, trusted = sample.labels["device"], np.flatnonzero(sample.mask)
        some = np.unravel_index(trusted[:: ceil(len(trusted) / CHOICE_PIXELS)], sample.mask.shape)
        for key, mapping in mappings[device].items():
            error = np.square(apply(mapping, plain[key[1]][some]) - sample.target[some]).mean()
            totals[device][key] -= np.log(error + 1e-12)  # As the mean of PSNRs.
    chosen = {device: max(total, key=total.__getitem__) for device, total in totals.items()}
    return {device: (key, mappings[device][key]) for device, key in chosen.items()}


def assess(model: Model, aligned: Path, pictures: Path) -> dict[str, Any]:
    """Score every held-out pair, and write pictures of the first few shots."""
    summary, looks, test = read_summary(aligned), model.about.looks, open_part(aligned, "test")
    best = _best(aligned, looks)
    rows: list[dict[str, Any]] = []
    shown = list(dict.fromkeys(entry["name"] for entry in test.entries))[:PICTURED_SHOTS]
    with replacing(pictures) as partial, progress("evaluate", len(test), "pair") as bar:
        for number, (sample, plain) in enumerate(_pairs(test, _numbers(test, looks))):
            device = sample.labels["device"]
            (_, start), mapping = best[device]
            images: dict[str, Any] = {
                "network": sample.cut(render(model, sample.capture, device)),
                "global": apply(mapping, plain[start]),
            }
            rows.append({"name": sample.name, "scene": sample.scene, "device": device, "pictures": None})
            rows[-1] |= {kind: score(image, sample) for kind, image in images.items()}
            if sample.name in shown:
                images |= {"plain": plain["the raw ISP"], "target": sample.target, "mask": sample.mask}
                for kind, image in images.items():
                    write_image(partial / f"{number}-{kind}.png", image, bits=8)
                paths = {kind: f"{pictures.name}/{number}-{kind}.png" for kind in images}
                rows[-1] |= {"pictures": paths, "shrunk": False}
            bar.update()
    devices = {
        device: compared([row for row in rows if row["device"] == device])
        | {"mapping": " of ".join(best[device][0])}
        for device in looks
    }
    return {
        "version": VERSION,
        "kind": "metaisp",
        **judge(devices, summary["simulated"]),
        "simulated": summary["simulated"],
        "devices": devices,
        "samples": rows,
        "pairs": summary["pairs"],
        "left_out": summary["left_out"],
        "network": model.about.network.model_dump()
        | {"weights": sum(w.numel() for w in model.network.parameters())},
        "code_version": __version__,
    }


def headline(evaluation: dict[str, Any]) -> dict[str, Any]:
    """metrics.json: the network's scores by device, with their mean and the global mapping's beside them."""
    devices = evaluation["devices"]
    ours = {name: scores["network"] | {"gain_db": scores["gain_db"]} for name, scores in devices.items()}
    return {
        "devices": {name: ours[name] | {"global": scores["global"]} for name, scores in devices.items()},
        "mean": pd.DataFrame(ours).mean(axis=1).to_dict(),
        "simulated": evaluation["simulated"],
    }
