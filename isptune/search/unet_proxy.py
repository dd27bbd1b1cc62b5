"""What a job's U-Net is shown, and what it has found. Only a job that has one imports PyTorch."""

from collections.abc import Sequence

from isptune.capture import Sample, cropped
from isptune.config.parameter import Params
from isptune.job.run import Run
from isptune.lazy import Lazy
from isptune.regions.frames import Frames
from isptune.regions.unet import unet_crops

OPTIMUM, PROXY, HISTORY = "optimum.json", "proxy/proxy.safetensors", "proxy/history.json"
SPENT = "proxy/renders.json"
"""What the random settings cost. It lies with the proxy, since later stages do not fetch the renders."""
SHOWN = "proxy/shown.journal"
"""For the same reason, the few renders that the report shows: the defaults', then some that were held out."""
CONTEXT = 16
"""Pixels around a region of a whole frame that the proxy is shown."""
KEPT = 64
"""Up to this many samples stay in memory."""


def proxy_samples(run: Run) -> Sequence[Sample]:
    """The tuning samples as a network sees them."""
    from isptune.proxies.unet.inputs import as_input

    crops = unet_crops(Frames(run, "train"))
    samples = Lazy(len(crops), lambda position: as_input(cropped(crops[position], CONTEXT)))
    return list(samples) if len(crops) <= KEPT else samples


def predict(run: Run, settings: list[Params]) -> list[float | None]:
    """The objective on the tuning crops, as the U-Net has it. None outside the ranges that it knows."""
    from isptune.proxies.unet.model import Proxy
    from isptune.proxies.unet.search import Goal

    proxy = Proxy(run.folder / PROXY, run.space, run.job.unet.device)
    promises = Goal(proxy_samples(run), run.job.objective, run.job.metrics).promises(proxy, settings)
    known = (proxy.ranges.holds(run.space.encode(params)) for params in settings)
    return [promise["loss"] if inside else None for promise, inside in zip(promises, known, strict=True)]
