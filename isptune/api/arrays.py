"""`isptune.tune`: the closed loop on arrays."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from isptune.api.ask_tell import Start, Tuner
from isptune.api.result import Result
from isptune.capture import Capture, Image, Sample
from isptune.config.base import parse
from isptune.digest import digest
from isptune.errors import IsptuneError
from isptune.io.images import wrong_scale
from isptune.isps.function import FunctionIsp, Render
from isptune.isps.options import IspOptions
from isptune.job.run import exclusive
from isptune.objectives.goal import Goal
from isptune.objectives.objective import Objective
from isptune.renders.cache import Cache
from isptune.renders.log import TrialLog
from isptune.renders.renderer import Renderer, Renders
from isptune.results import EFFECTS
from isptune.rig.rig import Rig
from isptune.search.loop import Loop
from isptune.space import Space
from isptune.tuner.arrays import checked_image, target_samples
from isptune.upgrade.trials import take_over_arrays


def _input(array: Any, name: str) -> Image:
    if (kind := np.asarray(array).dtype) in (np.uint8, np.uint16):
        raise IsptuneError(
            f"{name}: it is {kind}, but `render` is given floats in [0, 1]; "
            f"divide it by {np.iinfo(kind).max}, and convert inside `render` if that needs integers"
        )
    return checked_image(array, name)


def _samples(
    inputs: Sequence[Any], targets: Sequence[Any] | None, masks: Sequence[Any] | None
) -> list[Sample]:
    """Inputs may be HDR, unless they end near 255. Targets may be HDR where the inputs are."""
    targets = [None] * len(inputs) if targets is None else targets
    if len(inputs) != len(targets):
        raise IsptuneError(f"there are {len(inputs)} inputs, {len(targets)} targets; give as many of each")
    images = {n: _input(image, f"inputs[{n}]") for n, image in enumerate(inputs) if image is not None}
    peak = max((image.max() for image in images.values()), default=0)
    for number, image in images.items():
        if image.any() and (cause := wrong_scale(image, hdr=not 128 < peak < 300)):
            raise IsptuneError(f"inputs[{number}]: it {cause}")
    return [
        replace(sample, capture=Capture(images[number])) if number in images else sample
        for number, sample in enumerate(target_samples(targets, masks, hdr=peak > 1))
    ]


def _source(render: Render) -> str:
    with suppress(OSError, TypeError):
        return inspect.getsource(render if inspect.isroutine(render) else type(render))
    return getattr(render, "__qualname__", type(render).__qualname__)


def tune(
    render: Render,
    parameters: Mapping[str, Any],
    inputs: Sequence[Any],
    targets: Sequence[Any] | None,
    objective: Any = "mse",
    budget: int = 100,
    seed: int = 0,
    *,
    start: Start = None,
    masks: Sequence[Any] | None = None,
    constraints: Iterable[str] = (),
    metrics: Mapping[Any, Any] | None = None,
    limits: Mapping[Any, Any] | None = None,
    noisy: bool | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    retries: int = 0,
    journal: str | Path | None = None,
    version: str | None = None,
) -> Result:
    """Find the setting at which `render(image, params)` turns `inputs` into `targets`.

    The arguments mean what they do in a job file, and a metric may be given as a function or a class.
    `start` is an earlier run: its `Result`, its folder or `journal`, or a file from `Result.save`.
    `render` runs in this process, unless `workers` or a `timeout` is given.
    With a `journal` folder, a second call resumes; as a function's behaviour cannot be
    read from it, that needs a `version`, to be changed whenever the ISP does.
    """
    if not callable(render):
        raise IsptuneError("render: expected a function of (image, params)")
    if journal is not None and version is None:
        raise IsptuneError("journal: also give a `version` that names this state of the ISP")
    wishes = {"objective": objective, "metrics": metrics or {}, "limits": limits or {}}
    goal = parse(Goal, wishes | {"budget": budget, "seed": seed}, "")
    if not goal.budget:
        raise IsptuneError("budget: it takes at least one trial")
    space = Space(parameters, constraints)
    driving = {"parameters": dict(parameters), "workers": workers, "timeout": timeout, "retries": retries}
    options = parse(IspOptions, driving, "")
    samples = _samples(inputs, targets, masks)
    scorer = Objective(goal.objective, samples, goal.metrics, goal.limits)
    tuner = Tuner(space, objective=scorer, budget=goal.budget, seed=goal.seed, noisy=noisy, start=start)
    folder, isp, source = Path(journal or ""), digest(_source(render), version), _source(render)
    held = nullcontext() if journal is None else exclusive(folder)
    with held, Rig(FunctionIsp(render), options, in_process=True) as rig:
        cache = None if journal is None else Cache(folder / f"{isp}-0.journal")
        renders, log = Renders(Renderer(rig, cache, exact=True), samples), None
        if cache is not None:
            log = TrialLog(folder / f"{digest(isp, sorted(space.parameters), renders.views, seed)}.trials")
            take_over_arrays(renders, log, tuner.space, source, version, goal.seed)
        Loop(tuner, renders, log).run()
        result = tuner.result(None if cache is None else lambda: (samples, cache.renders(renders.views)))
        if journal is not None and result.effects:
            result.save(folder / EFFECTS)
    return result
