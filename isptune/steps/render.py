"""The `render` step of the paper's method: random settings, and the examples that they give a proxy."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.datasets.regions import cropped
from isptune.errors import IsptuneError
from isptune.io.files import read_json, write_json
from isptune.isps.parameters import overridden
from isptune.lazy import Lazy
from isptune.rig.journal import Journal
from isptune.rig.renders import Renders, Request, failed_at_start
from isptune.space import Space
from isptune.steps.run import Run

CURRENT = "renders/current.json"
"""Names the journal to train on, since the machine that trains may not have the ISP that identifies it."""
CONTEXT = 16
"""Pixels around a region of a whole frame that the proxy is shown."""


def requests_for(run: Run, crops: int) -> list[Request]:
    """The defaults, then random settings. Each has its own seed, so that a larger count continues."""
    job = run.job
    texts = dict.fromkeys(constraint.text for constraint in run.space.constraints)
    space = Space(overridden(run.space.parameters, job.unet.ranges, "unet.ranges"), texts)
    each = min(job.unet.crops_per_render or crops, crops)
    return [
        Request(
            space.sample(np.random.default_rng([job.seed, number])) if number else run.space.defaults,
            sorted((number * each + i) % crops for i in range(each)),
        )
        for number in range(job.renders)
    ]


def render(run: Run) -> None:
    if not run.job.renders:
        write_json(run.folder / CURRENT, {"journal": None})
        return
    store = run.store("train")
    if not store[0].capture.image.size:
        raise IsptuneError(
            f"{run.source}: renders: the U-Net needs the ISP's input, which a live camera hides"
        )
    renders = Renders(run.journal("renders", store.inputs), store)
    requests = requests_for(run, len(store))
    renders.ensure(run.rig, requests[:1], "render", failed_at_start)
    renders.ensure(run.rig, requests, "render", start=requests[0])
    write_json(run.folder / CURRENT, {"journal": renders.journal.path.name, "renders": len(requests)})


def proxy_samples(run: Run) -> Sequence[Sample]:
    """The tuning samples as a network sees them."""
    store = run.store("train")
    return Lazy(len(store), lru_cache(64)(lambda position: cropped(store[position], CONTEXT)))


def examples(run: Run) -> Sequence[tuple[Sample, Params, Image]]:
    """Each render of each crop, in an order that does not depend on which finished first."""
    samples = proxy_samples(run)
    journal = Journal(run.folder / "renders" / read_json(run.folder / CURRENT)["journal"])
    renders = Renders(journal, samples)
    requests = {renders.number(request): request for request in requests_for(run, len(samples))}
    places = [(number, which) for number in requests for which in range(len(journal.records[number].images))]

    def example(position: int) -> tuple[Sample, Params, Image]:
        number, which = places[position]
        params, rendered = requests[number]
        return samples[rendered[which]], params, journal.image(number, which)

    return Lazy(len(places), example)
