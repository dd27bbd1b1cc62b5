"""The `train` stage: stage 1 of Tseng and others (2019), which fits the U-Net."""

from isptune.capture import Image, Sample
from isptune.checks.states import RENDERS, cache_of
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.io.files import read_json, write_json
from isptune.job.run import Run
from isptune.lazy import Lazy
from isptune.proxies.ranges import Ranges
from isptune.proxies.unet import fit_proxy
from isptune.renders.journal import Journal, Record
from isptune.search.unet_proxy import BASES, SPENT, proxy_samples
from isptune.search.unet_renders import CURRENT
from isptune.training import is_leader


def train(run: Run) -> None:
    job, folder = run.job, run.folder / "proxy"
    current = read_json(run.folder / CURRENT)
    cache, views = cache_of(run.folder, current["state"], run.folder / RENDERS), current["views"]
    renders = [(params, [views[position] for position in crops]) for params, crops in current["rendered"]]
    if any(cache.lacks(*render) for render in renders):
        raise IsptuneError(f"{cache.journal.path}: a render is missing; run or pull the stage that makes it")
    made = [cache.get(*render, pixels=False) for render in renders]
    bases = [] if current["base"] is None else cache.get(current["base"], views).images
    samples, trained = proxy_samples(run, bases), (n for n in current["trained"] if not made[n].error)
    places = [
        (params, crop) for params, crops in map(current["rendered"].__getitem__, trained) for crop in crops
    ]

    def example(number: int) -> tuple[Sample, Params, Image]:
        params, crop = places[number]
        return samples[crop], params, cache.get(params, [views[crop]]).images[0]

    examples = Lazy(len(places), example)
    history = fit_proxy(examples, run.space, job.unet, folder, job.seed, Ranges(**current["ranges"]))
    if is_leader():
        (run.folder / BASES).unlink(missing_ok=True)
        if bases:
            Journal(run.folder / BASES).append(Record(current["base"]), bases)
        write_json(folder / "history.json", history)
        failed, seconds = sum(bool(one.error) for one in made), sum(one.seconds for one in made)
        write_json(run.folder / SPENT, {"failed_renders": failed, "isp_seconds": seconds})
