"""The `optimize` step: stage 2 of Tseng and others (2019), the descent on the U-Net."""

import numpy as np

from isptune.config.parameter import Params
from isptune.io.files import write_json
from isptune.steps.run import Run
from isptune.steps.train import proxy_samples

MOST_SAMPLES = 64
"""Stage 2 descends on this many of the tuning crops."""


def optimize(run: Run) -> None:
    job, found = run.job, None
    if job.renders:
        from isptune.proxies.unet import PROXY_FILE, optimize_proxy

        every = proxy_samples(run)
        chosen = np.unique(np.linspace(0, len(every) - 1, MOST_SAMPLES, dtype=int)).tolist()
        proxy, samples = run.folder / "proxy" / PROXY_FILE, [every[i] for i in chosen]
        found = optimize_proxy(proxy, samples, run.space, job.objective, job.metrics, job.unet, job.seed)
        found["samples"] = chosen
    write_json(run.folder / "optimum.json", found)


def predict(run: Run, settings: list[Params]) -> list[float | None]:
    """The objective on the tuning crops, as the U-Net has it. None outside the ranges that it knows."""
    from isptune.proxies.unet import PROXY_FILE, predict_losses

    proxy, job = run.folder / "proxy" / PROXY_FILE, run.job
    samples = list(proxy_samples(run))
    return predict_losses(proxy, samples, run.space, job.objective, job.metrics, settings, job.unet.device)
