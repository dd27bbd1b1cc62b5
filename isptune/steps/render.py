"""The `render` step of the paper's method: random settings, rendered for the U-Net to train on."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.io.files import write_json
from isptune.isps.parameters import overridden
from isptune.objectives.objective import Objective
from isptune.proxies.ranges import Ranges, find_ranges
from isptune.rig.renders import Renders, Request, failed_at_start
from isptune.space import Space, Vector
from isptune.steps.check import checked_renders
from isptune.steps.run import Run

CURRENT = "renders/current.json"
"""Names the journal and its records to train on, since the machine that trains may not have the ISP."""
PROBED_CROPS = 16
"""The most crops on which the ranges are found."""
FEWEST = 16
"""Renders that can both find ranges and train a network."""
LEEWAY = 0.3
"""With no targets, the error that the ranges are sized for, as a share of the renders' contrast."""


def _request(run: Run, draw: Callable[[np.random.Generator], Params], number: int) -> Request:
    """The defaults, then random settings. Each has its own seed, so that a larger count continues."""
    crops = len(run.store("train"))
    each = min(run.job.unet.crops_per_render or crops, crops)
    params = draw(np.random.default_rng([run.job.seed, number])) if number else run.space.defaults
    return Request(params, sorted((number * each + i) % crops for i in range(each)))


def _focuses(run: Run, renders: Renders, uniform: Request) -> bool:
    """By default, where uniform settings are too few for one in each corner, unless the run began so."""
    job = run.job
    if job.unet.sampling == "focused" and job.renders < FEWEST:
        raise IsptuneError(f"{run.source}: renders: `sampling: focused` needs at least {FEWEST}")
    if job.unet.sampling != "auto":
        return job.unet.sampling == "focused"
    begun = any(record.params == uniform.params for record in renders.journal.records)
    return FEWEST <= job.renders < 2 ** len(run.space.free) and not job.unet.ranges and not begun


def _focused(run: Run, renders: Renders, start: Request) -> tuple[Request, Ranges, list[Request]]:
    """The render at the centre of the ranges, the ranges, and all the renders that they took."""
    crops = np.unique(np.linspace(0, len(renders.samples) - 1, PROBED_CROPS, dtype=int)).tolist()
    samples, leeway = [renders.samples[i] for i in crops], np.zeros(0)
    if samples[0].target is None:
        # The defaults' renders stand in. No setting can remove the error added here, so the centre stays.
        renders.ensure(run.rig, [Request(start.params, crops)], "find the ranges", failed_at_start)
        images = renders.images(Request(start.params, crops))
        samples = [replace(sample, target=image) for sample, image in zip(samples, images, strict=True)]
        leeway = LEEWAY * np.sqrt([np.mean([image.var() for image in images])])
    objective = Objective({"mse": 1}, samples)
    probes = {start.key: start}

    def residuals(settings: Sequence[Params]) -> list[Vector | None]:
        requests = [Request(params, crops) for params in settings]
        probes.update({request.key: request for request in requests})
        renders.ensure(run.rig, requests, "find the ranges", start=start)
        return [
            np.concatenate([*objective(images).terms[0].bands, leeway]) if images else None
            for images in map(renders.images, requests)
        ]

    ranges = find_ranges(run.space, residuals, run.job.renders)
    centre = Request(run.space.decode(np.array(ranges.centre)), start.samples)
    renders.ensure(run.rig, [centre], "find the ranges", start=start)
    return centre, ranges, [*(probes | {centre.key: centre}).values()][1:]


def _render(run: Run) -> None:
    job, space, store = run.job, run.space, run.store("train")
    renders = Renders(run.journal("renders", store.inputs), store)
    narrower = overridden(space.parameters, job.unet.ranges, "unet.ranges")
    draw = Space(narrower, dict.fromkeys(constraint.text for constraint in space.constraints)).sample
    start = _request(run, draw, 0)
    renders.ensure(run.rig, [start], "render", failed_at_start)
    ranges, probes, base = Ranges.declared(space, narrower), list[Request](), None
    if _focuses(run, renders, _request(run, draw, 1)):
        centre, ranges, probes = _focused(run, renders, start)
        if job.unet.skip and len(renders.images(centre)) == len(store):
            base = renders.number(centre)
        draw = partial(ranges.sample, space)
    drawn = [_request(run, draw, number) for number in range(1, job.renders - len(probes))]
    renders.ensure(run.rig, drawn, "render", start=start)
    ranges = ranges.including(np.array([ranges.low, *(space.encode(request.params) for request in drawn)]))
    if job.unet.extrapolate:
        ranges = Ranges.whole(space)
    trained = [start, *drawn] if ranges.holds(space.encode(start.params)) else drawn
    current = {
        "journal": renders.journal.path.name,
        "rendered": [*map(renders.number, [start, *probes, *drawn])],
        "trained": [*dict.fromkeys(map(renders.number, trained))],
        "ranges": asdict(ranges),
        "base": base,
    }
    write_json(run.folder / CURRENT, current)


def render(run: Run) -> None:
    if not run.job.renders:
        write_json(run.folder / CURRENT, {"journal": None})
        return
    store = run.store("train")
    if not store[0].capture.image.size:
        raise IsptuneError(
            f"{run.source}: renders: the U-Net needs the ISP's input, which a live camera hides"
        )
    if store[0].target is None and "objects" not in store[0].labels:
        raise IsptuneError(f"{run.source}: renders: the U-Net needs targets or boxes, and this data has none")
    checked_renders(run, partial(_render, run))
