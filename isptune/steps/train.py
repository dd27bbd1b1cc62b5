"""The `train` and `optimize` steps: stages 1 and 2 of Tseng and others (2019).

Most jobs train no U-Net, so PyTorch is imported only by those that do.
"""

import numpy as np

from isptune.config.parameter import Params
from isptune.io.files import read_json, write_json
from isptune.rig.journal import Journal
from isptune.rig.renders import Renders
from isptune.steps.render import CURRENT, examples, proxy_samples, requests_for
from isptune.steps.run import Run

MOST_SAMPLES = 64
"""Stage 2 descends on this many of the tuning crops."""
SPENT = "proxy/renders.json"
"""What the random settings cost. It lies with the proxy, since later stages do not fetch the renders."""


def _spent(run: Run) -> dict[str, float]:
    store = run.store("train")
    renders = Renders(Journal(run.folder / "renders" / read_json(run.folder / CURRENT)["journal"]), store)
    records = [renders.journal.records[renders.number(request)] for request in requests_for(run, len(store))]
    return {
        "failed_renders": sum(bool(record.error) for record in records),
        "isp_seconds": sum(record.seconds for record in records),
    }


def train(run: Run) -> None:
    folder = run.folder / "proxy"
    if not run.job.renders:
        write_json(folder / "history.json", None)
        return
    from isptune.proxies.unet import fit_proxy
    from isptune.training import is_leader

    history = fit_proxy(examples(run), run.space, run.job.unet, folder, run.job.seed)
    if is_leader():
        write_json(folder / "history.json", history)
        write_json(run.folder / SPENT, _spent(run))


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


def predict(run: Run, settings: list[Params]) -> list[float]:
    """The objective on the tuning crops, as the U-Net has it."""
    from isptune.proxies.unet import PROXY_FILE, predict_losses

    proxy, job = run.folder / "proxy" / PROXY_FILE, run.job
    samples = list(proxy_samples(run))
    return predict_losses(proxy, samples, run.space, job.objective, job.metrics, settings, job.unet.device)
