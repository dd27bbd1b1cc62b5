"""The `train` step: stage 1 of Tseng and others (2019), which fits the U-Net.

Most jobs train no U-Net, so PyTorch is imported only by those that do.
"""

from collections.abc import Sequence

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.datasets.regions import cropped
from isptune.errors import IsptuneError
from isptune.io.files import read_json, write_json
from isptune.lazy import Lazy
from isptune.proxies.ranges import Ranges
from isptune.rig.journal import Journal
from isptune.steps.render import CURRENT
from isptune.steps.run import Run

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

    store = run.store("train")
    if bases is None:
        bases = Journal(run.folder / BASES).images(0) if (run.folder / BASES).exists() else []

    def sample(position: int) -> Sample:
        return as_input(cropped(store[position], CONTEXT), bases[position] if bases else None)

    samples = Lazy(len(store), sample)
    return list(samples) if len(store) <= KEPT else samples


def _examples(
    samples: Sequence[Sample], journal: Journal, numbers: list[int]
) -> Sequence[tuple[Sample, Params, Image]]:
    """Each crop of each of these records."""
    places = [(number, which) for number in numbers for which in range(len(journal.records[number].images))]

    def example(position: int) -> tuple[Sample, Params, Image]:
        number, which = places[position]
        record = journal.records[number]
        assert record.samples
        return samples[record.samples[which]], record.params, journal.image(number, which)

    return Lazy(len(places), example)


def train(run: Run) -> None:
    job, folder = run.job, run.folder / "proxy"
    if not job.renders:
        write_json(folder / "history.json", None)
        return
    from isptune.proxies.unet import fit_proxy
    from isptune.training import is_leader

    current = read_json(run.folder / CURRENT)
    journal = Journal(run.folder / "renders" / current["journal"])
    if max(current["rendered"]) >= len(journal.records):
        raise IsptuneError(f"{journal.path}: a render is missing; run or pull the stage that makes it")
    bases = [] if current["base"] is None else journal.images(current["base"])
    examples = _examples(proxy_samples(run, bases), journal, current["trained"])
    history = fit_proxy(examples, run.space, job.unet, folder, job.seed, Ranges(**current["ranges"]))
    if is_leader():
        records = [journal.records[number] for number in current["rendered"]]
        spent = {
            "failed_renders": sum(bool(record.error) for record in records),
            "isp_seconds": sum(record.seconds for record in records),
        }
        (run.folder / BASES).unlink(missing_ok=True)
        if bases:
            Journal(run.folder / BASES).append(journal.records[current["base"]], bases)
        write_json(folder / "history.json", history)
        write_json(run.folder / SPENT, spent)
