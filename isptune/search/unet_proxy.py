"""What a job's U-Net is shown, and what it has found. Only a job that has one imports PyTorch."""

from collections.abc import Sequence

from isptune.capture import Image, Sample, cropped
from isptune.config.parameter import Params
from isptune.job.run import Run
from isptune.lazy import Lazy
from isptune.regions.frames import Frames
from isptune.regions.unet import unet_crops
from isptune.renders.journal import Journal

OPTIMUM = "optimum.json"
SPENT = "proxy/renders.json"
"""What the random settings cost. It lies with the proxy, since later stages do not fetch the renders."""
BASES = "proxy/bases.journal"
"""For the same reason, a copy of the render whose changes the U-Net predicts, if there is one."""
CONTEXT = 16
"""Pixels around a region of a whole frame that the proxy is shown."""
KEPT = 64
"""Up to this many samples stay in memory."""


def proxy_samples(run: Run, bases: Sequence[Image] | None = None) -> Sequence[Sample]:
    """The tuning samples as a network sees them."""
    from isptune.proxies.unet.inputs import as_input

    crops = unet_crops(Frames(run, "train"))
    if bases is None:
        bases = Journal(run.folder / BASES).images(0) if (run.folder / BASES).exists() else []

    def sample(position: int) -> Sample:
        return as_input(cropped(crops[position], CONTEXT), bases[position] if bases else None)

    samples = Lazy(len(crops), sample)
    return list(samples) if len(crops) <= KEPT else samples


def predict(run: Run, settings: list[Params]) -> list[float | None]:
    """The objective on the tuning crops, as the U-Net has it. None outside the ranges that it knows."""
    from isptune.proxies.unet import PROXY_FILE, predict_losses

    proxy, job = run.folder / "proxy" / PROXY_FILE, run.job
    samples = list(proxy_samples(run))
    return predict_losses(proxy, samples, run.space, job.objective, job.metrics, settings, job.unet.device)
