"""The evaluate stage: the network and the best global colour mapping, on held-out scenes.

Only trusted pixels are scored, against targets that were aligned without sight of any prediction.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isptune.capture import Capture, Image, Sample
from isptune.datasets.store import Store
from isptune.io.files import read_json, replacing, write_json
from isptune.io.images import write_image
from isptune.isps import raw
from isptune.metaisp import MODEL
from isptune.metaisp.aligned import open_part, read_summary
from isptune.metaisp.baseline import Mapping, apply, fit_mappings
from isptune.metaisp.develop import render
from isptune.metaisp.frames import UNKNOWN, raw_info
from isptune.metaisp.model import Model
from isptune.metaisp.options import MetaIspOptions
from isptune.metaisp.verdict import compared, judge
from isptune.objectives.objective import metric
from isptune.progress import progress
from isptune.results import EVALUATION, VERSION
from isptune.version import __version__

METRICS = {"psnr": ("psnr", None), "delta_e76": ("delta_e", "cie76"), "ssim": ("ssim", None)}
PIXELS, SHOTS = 150_000, 500
"""How much of a device's data its colour mappings are fitted to, and how much they are compared on."""
PICTURED_SHOTS = 6


def score(picture: Image, sample: Sample) -> dict[str, float]:
    return {name: metric(kind, [sample], given).score([picture]) for name, (kind, given) in METRICS.items()}


def _plain(capture: Capture) -> dict[str, Image]:
    """What a colour mapping may start from: demosaiced, denoised pictures."""
    info = raw_info(capture)
    # Dimmed and left in the camera's colours, this one clips nothing that the mosaic holds.
    unclipped = replace(info, matrix=tuple(0.5 * value for value in UNKNOWN.matrix))
    return {"the raw ISP": raw.develop(capture), "camera RGB": raw.develop(Capture(capture.image, unclipped))}


def _numbers(store: Store, looks: list[str]) -> list[int]:
    return [n for n, entry in enumerate(store.entries) if entry["labels"]["device"] in looks]


def _pairs(store: Store, numbers: list[int]) -> Iterator[tuple[Sample, dict[str, Image]]]:
    """These pairs, each with the plain pictures of its window."""
    plain = lru_cache(1)(_plain)  # The pairs of a shot are neighbours, and share its capture.
    for sample in (store[number] for number in numbers):
        yield sample, {name: sample.cut(picture) for name, picture in plain(sample.capture).items()}


def _drawn(store: Store, looks: list[str]) -> dict[str, dict[str, Image]]:
    """By device and plain picture, shots x pixels x 6: trusted colours of that picture and of the target."""
    rng = np.random.default_rng(0)
    every = {device: _numbers(store, [device]) for device in looks}
    kept = {device: numbers[:: ceil(len(numbers) / SHOTS)] for device, numbers in every.items()}
    drawn: dict[str, dict[str, list[Image]]] = {device: defaultdict(list) for device in looks}
    for sample, plain in _pairs(store, sorted(chain(*kept.values()))):
        assert sample.mask is not None and sample.target is not None
        count = PIXELS // len(kept[sample.labels["device"]])
        chosen = np.unravel_index(rng.choice(np.flatnonzero(sample.mask), count), sample.mask.shape)
        for start, picture in plain.items():
            drawn[sample.labels["device"]][start].append(np.hstack([picture[chosen], sample.target[chosen]]))
    return {device: {start: np.stack(shots) for start, shots in own.items()} for device, own in drawn.items()}


def _best(train: dict[str, Image], test: dict[str, Image]) -> tuple[str, str, Mapping]:
    """A device's best mapping, after its kind and its plain picture. Held-out scenes choose it."""

    def error(candidate: tuple[str, str, Mapping]) -> float:
        source, target = np.split(test[candidate[1]], 2, axis=2)
        errors = np.square(apply(candidate[2], source) - target).mean((1, 2))
        return float(np.log(errors + 1e-12).sum())  # As the mean of PSNRs.

    fitted = {start: fit_mappings(*np.hsplit(colors.reshape(-1, 6), 2)) for start, colors in train.items()}
    return min(((kind, start, fitted[start][kind]) for start in fitted for kind in fitted[start]), key=error)


def _rows(model: Model, test: Store, best: dict[str, tuple[str, str, Mapping]], pictures: Path) -> list[Any]:
    """Score every held-out pair, and write pictures of the first few shots."""
    rows: list[dict[str, Any]] = []
    shown = list(dict.fromkeys(entry["name"] for entry in test.entries))[:PICTURED_SHOTS]
    with replacing(pictures) as partial, progress("evaluate", len(test), "pair") as bar:
        for number, (sample, plain) in enumerate(_pairs(test, _numbers(test, model.about.looks))):
            device = sample.labels["device"]
            _, start, mapping = best[device]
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
    return rows


def evaluate(options: MetaIspOptions, folder: Path) -> None:
    """Write evaluation.json and pictures/; and metrics.json, with each device's scores and their mean."""
    model, summary, test = Model.load(folder / MODEL), read_summary(folder), open_part(folder, "test")
    looks, simulated = model.about.looks, summary["simulated"]
    fitted_to, chosen_on = _drawn(open_part(folder, "train"), looks), _drawn(test, looks)
    best = {device: _best(fitted_to[device], chosen_on[device]) for device in looks}
    rows = _rows(model, test, best, folder / "pictures")
    devices: dict[str, dict[str, Any]] = {
        device: compared([row for row in rows if row["device"] == device]) | {"mapping": f"{kind} of {start}"}
        for device, (kind, start, _) in best.items()
    }
    weights = sum(tensor.numel() for tensor in model.network.parameters())
    evaluation = {
        "version": VERSION,
        "kind": "metaisp",
        "name": folder.name,
        **judge(devices, simulated),
        **{key: summary[key] for key in ("simulated", "pairs", "left_out")},
        "devices": devices,
        "samples": rows,
        "network": model.about.network.model_dump() | {"weights": weights},
        "history": {name: read_json(folder / f"{name}.json")["epochs"] for name in ("pretrain", "finetune")},
        "code_version": __version__,
        "seed": options.seed,
    }
    write_json(folder / EVALUATION, evaluation)
    ours = {name: scores["network"] | {"gain_db": scores["gain_db"]} for name, scores in devices.items()}
    both = {name: ours[name] | {"global": scores["global"]} for name, scores in devices.items()}
    mean = pd.DataFrame(ours).mean(axis=1).to_dict()
    write_json(folder / "metrics.json", {"devices": both, "mean": mean, "simulated": simulated})
    print(evaluation["verdict"], file=sys.stderr)
