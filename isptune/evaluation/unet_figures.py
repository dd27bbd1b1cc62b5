"""The figures of Tseng and others (2019): the U-Net beside the ISP, its descent and its losses."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from isptune.capture import Image
from isptune.evaluation.heldout import HeldOut
from isptune.evaluation.pictures import write_upright
from isptune.io.files import read_json
from isptune.objectives.objective import metric
from isptune.proxies.unet.inputs import developed
from isptune.proxies.unet.model import Proxy
from isptune.regions.unet import unet_crops
from isptune.renders.journal import Journal
from isptune.renders.renderer import Renders, Request
from isptune.search.unet_proxy import HISTORY, PROXY, SHOWN, proxy_samples

SIDE, TIMELAPSE = 256, 6
"""The most pixels to a side of a picture, and the pictures of the descent."""


def unet_figures(held: HeldOut, optimum: dict[str, Any], details: Path) -> dict[str, Any]:
    """The pictures are of tuning crops, and are written in `details`."""
    run, samples, numbers = held.run, proxy_samples(held.run), count()
    proxy = Proxy(run.folder / PROXY, run.space)
    kept = Journal(run.folder / SHOWN)
    renders = [(one.params, (one.samples or [0])[0], kept.images(n)) for n, one in enumerate(kept.records)]
    position = renders[0][1]
    sample, crop = samples[position], unet_crops(held.tuning)[position]
    result, request = Renders(held.renderer, [crop]), Request(optimum["params"], [0])
    result.ensure([request], "check the U-Net", lambda error: error)
    renders.insert(1, (optimum["params"], position, result.images(request)))

    def written(**images: Image | None) -> dict[str, str]:
        whole = {name: image for name, image in images.items() if image is not None}
        top, left = (max(side - SIDE, 0) // 2 for side in next(iter(whole.values())).shape[:2])
        middles = {name: image[top : top + SIDE, left : left + SIDE] for name, image in whole.items()}
        raw = crop.capture.raw
        return write_upright(details, f"unet-{next(numbers)}", middles, raw.orientation if raw else 1)

    pairs = []
    for name, (params, own, (real,)) in zip(("Default", "Result", "Random", "Random"), renders, strict=False):
        point = run.space.encode(params)
        predicted = proxy.render(samples[own], run.space.decode(proxy.ranges.nearest(point)))
        psnr = metric("psnr", [replace(samples[own], target=real)]).score([predicted])
        known = proxy.ranges.holds(point)
        pairs.append({"name": name, "psnr": psnr, "known": known} | written(isp=real, proxy=predicted))
    descent = optimum["descent"]
    shown = [descent[n] for n in np.unique(np.linspace(0, len(descent) - 1, TIMELAPSE, dtype=int))]
    return {
        "crop": {"name": crop.name} | written(input=developed(sample), target=crop.target),
        "params": optimum["params"],
        "pairs": pairs,
        "timelapse": [
            {"step": at["step"]} | written(proxy=proxy.render(sample, at["params"])) for at in shown
        ],
        "epochs": read_json(run.folder / HISTORY)["epochs"],
        "descent": [[at["step"], at["loss"]] for at in descent],
    }
