"""The `optimize` stage: stage 2 of Tseng and others (2019), the descent on the U-Net."""

import numpy as np

from isptune.io.files import write_json
from isptune.job.run import Run
from isptune.proxies.unet import PROXY_FILE, optimize_proxy
from isptune.search.unet_proxy import OPTIMUM, proxy_samples

MOST_SAMPLES = 64
"""Stage 2 descends on this many of the tuning crops."""


def optimize(run: Run) -> None:
    job, every = run.job, proxy_samples(run)
    chosen = np.unique(np.linspace(0, len(every) - 1, MOST_SAMPLES, dtype=int)).tolist()
    proxy, samples = run.folder / "proxy" / PROXY_FILE, [every[i] for i in chosen]
    found = optimize_proxy(proxy, samples, run.space, job.objective, job.metrics, job.unet, job.seed)
    write_json(run.folder / OPTIMUM, found | {"samples": chosen})
