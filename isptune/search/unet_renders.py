"""The paper's random settings, rendered for the U-Net to train on."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from isptune.checks.setup import Setup
from isptune.config.parameter import Params
from isptune.errors import IsptuneError
from isptune.isps.parameters import overridden
from isptune.job.run import Run
from isptune.job.tuning import Job
from isptune.objectives.objective import Objective
from isptune.proxies.ranges import Ranges, find_ranges
from isptune.renders.cache import setting_key
from isptune.renders.renderer import Renders, Request, failed_at_start
from isptune.space import Space, Vector

CURRENT = "renders/current.json"
"""Names the renders to train on, since the machine that trains may not have the ISP."""
PROBED_CROPS = 16
"""The most crops on which the ranges are found."""
FEWEST = 16
"""Renders that can both find ranges and train a network."""
LEEWAY = 0.3
"""With no targets, the error that the ranges are sized for, as a share of the renders' contrast."""


def whole_renders(job: Job, crops: int) -> int:
    """The U-Net's renders, counted in trials on all the crops."""
    return -(-job.renders * min(job.unet.crops_per_render or crops, crops) // crops)


def _key(request: Request) -> tuple[object, ...]:
    return setting_key(request.params), *request.positions


def _request(run: Run, crops: int, draw: Callable[[np.random.Generator], Params], number: int) -> Request:
    """The defaults, then random settings. Each has its own seed, so that a larger count continues."""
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
    begun = not renders.lacks(uniform)
    return FEWEST <= job.renders < 2 ** len(run.space.free) and not job.unet.ranges and not begun


def _focused(run: Run, renders: Renders, start: Request) -> tuple[Ranges, list[Request]]:
    """The ranges, and all the renders that they took."""
    crops = np.unique(np.linspace(0, len(renders.samples) - 1, PROBED_CROPS, dtype=int)).tolist()
    samples, leeway = [renders.samples[i] for i in crops], np.zeros(0)
    if samples[0].target is None:
        # The defaults' renders stand in. No setting can remove the error added here, so the centre stays.
        renders.ensure([Request(start.params, crops)], "find the ranges", failed_at_start)
        images = renders.images(Request(start.params, crops))
        samples = [replace(sample, target=image) for sample, image in zip(samples, images, strict=True)]
        leeway = LEEWAY * np.sqrt([np.mean([image.var() for image in images])])
    objective = Objective({"mse": 1}, samples)
    probes = {_key(start): start}

    def residuals(settings: Sequence[Params]) -> list[Vector | None]:
        requests = [Request(params, crops) for params in settings]
        probes.update({_key(request): request for request in requests})
        renders.ensure(requests, "find the ranges", sound=start)
        return [
            np.concatenate([*objective(images).terms[0].bands, leeway]) if images else None
            for images in map(renders.images, requests)
        ]

    ranges = find_ranges(run.space, residuals, run.job.renders)
    return ranges, [*probes.values()][1:]


def render_random(run: Run, setup: Setup) -> dict[str, Any]:
    """Returns the content of current.json."""
    job, space, renders, crops = run.job, run.space, setup.renders, len(setup.samples)
    narrower = overridden(space.parameters, job.unet.ranges, "unet.ranges")
    draw = Space(narrower, dict.fromkeys(constraint.text for constraint in space.constraints)).sample
    start = _request(run, crops, draw, 0)
    renders.ensure([start], "render", failed_at_start)
    ranges, probes = Ranges.declared(space, narrower), list[Request]()
    if _focuses(run, renders, _request(run, crops, draw, 1)):
        ranges, probes = _focused(run, renders, start)
        draw = partial(ranges.sample, space)
    drawn = [_request(run, crops, draw, number) for number in range(1, job.renders - len(probes))]
    renders.ensure(drawn, "render", sound=start)
    ranges = ranges.including(np.array([ranges.low, *(space.encode(request.params) for request in drawn)]))
    if job.unet.extrapolate:
        ranges = Ranges.whole(space)
    trained = [start, *drawn] if ranges.holds(space.encode(start.params)) else drawn
    rendered = [start, *probes, *drawn]
    numbers = {_key(request): number for number, request in enumerate(rendered)}
    if setup.watch:
        setup.watch.finish()
    return {
        "state": setup.profile.state,
        "views": renders.views,
        "rendered": [[request.params, request.positions] for request in rendered],
        "trained": [*dict.fromkeys(numbers[_key(request)] for request in trained)],
        "ranges": asdict(ranges),
    }
