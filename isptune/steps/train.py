"""The `train` stage: stage 1 of Tseng and others (2019), which fits the U-Net."""

from typing import Any

from isptune.capture import Image, Sample
from isptune.checks.states import RENDERS, cache_of
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.io.files import read_json, write_json
from isptune.job.run import Run
from isptune.lazy import Lazy
from isptune.proxies.ranges import Ranges
from isptune.proxies.unet import fit_proxy
from isptune.renders.cache import Cache
from isptune.renders.journal import Journal, Record
from isptune.search.unet_proxy import HISTORY, SHOWN, SPENT, proxy_samples
from isptune.search.unet_renders import CURRENT
from isptune.training import is_leader


def _keep_shown(run: Run, cache: Cache, current: dict[str, Any], unseen: list[Params]) -> None:
    """Of each setting, the crop with the most contrast at the defaults, or else one that it has."""
    (defaults, first), views = current["rendered"][0], current["views"]
    liked = max(first, key=lambda crop: cache.get(defaults, [views[crop]]).images[0].std())
    (run.folder / SHOWN).unlink(missing_ok=True)
    journal = Journal(run.folder / SHOWN)
    for params in (defaults, *unseen):
        crop = next(crop for crop in (liked, *range(len(views))) if not cache.lacks(params, [views[crop]]))
        journal.append(Record(params, samples=[crop]), cache.get(params, [views[crop]]).images)


def train(run: Run) -> None:
    job, folder = run.job, run.folder / "proxy"
    current = read_json(run.folder / CURRENT)
    cache, views = cache_of(run.folder, current["state"], run.folder / RENDERS), current["views"]
    renders = [(params, [views[position] for position in crops]) for params, crops in current["rendered"]]
    if any(cache.lacks(*render) for render in renders):
        raise IsptuneError(f"{cache.journal.path}: a render is missing; run or pull the stage that makes it")
    made = [cache.get(*render, pixels=False) for render in renders]
    samples, trained = proxy_samples(run), (n for n in current["trained"] if not made[n].error)
    places = [
        (params, crop) for params, crops in map(current["rendered"].__getitem__, trained) for crop in crops
    ]

    def example(number: int) -> tuple[Sample, Params, Image]:
        params, crop = places[number]
        return samples[crop], params, cache.get(params, [views[crop]]).images[0]

    examples = Lazy(len(places), example)
    history = fit_proxy(examples, run.space, job.unet, folder, job.seed, Ranges(**current["ranges"]))
    if is_leader():
        write_json(run.folder / HISTORY, history)
        _keep_shown(run, cache, current, history["unseen"])
        failed, seconds = sum(bool(one.error) for one in made), sum(one.seconds for one in made)
        write_json(run.folder / SPENT, {"failed_renders": failed, "isp_seconds": seconds})
