"""The `optimize` stage: stage 2 of Tseng and others (2019), the descent on the U-Net."""

from isptune.io.files import read_json, write_json
from isptune.io.tables import write_table
from isptune.job.run import Run
from isptune.proxies.unet import optimize_proxy
from isptune.search.unet_proxy import HISTORY, OPTIMUM, PROXY, proxy_samples


def optimize(run: Run) -> None:
    """Write optimum.json, and both stages' losses for `dvc plots`."""
    job, folder, samples = run.job, run.folder, proxy_samples(run)
    found = optimize_proxy(folder / PROXY, samples, run.space, job.objective, job.metrics, job.unet, job.seed)
    write_json(folder / OPTIMUM, found)
    write_table(folder / "training.csv", read_json(folder / HISTORY)["epochs"])
    write_table(folder / "descent.csv", ({"step": at["step"], "loss": at["loss"]} for at in found["descent"]))
