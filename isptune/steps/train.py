"""The `train` step: stage 1 of Tseng and others (2019), which fits the U-Net.

Most jobs train no U-Net, so PyTorch is imported only by those that do.
"""

from isptune.io.files import read_json, write_json
from isptune.rig.journal import Journal
from isptune.rig.renders import Renders
from isptune.steps.render import CURRENT, examples, requests_for
from isptune.steps.run import Run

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
