"""The objective along one parameter at a time: on the ISP, and as the proxy has it."""

from collections.abc import Sequence

import numpy as np

from isptune.config.parameter import Params
from isptune.job.run import Run
from isptune.objectives.objective import Objective
from isptune.registry import resolve
from isptune.renders.renderer import Renders, Request
from isptune.search.result import Landscape
from isptune.tuner.tuner import Tuner


def _promised(run: Run, tuner: Tuner | None, settings: list[Params]) -> Sequence[float | None]:
    if tuner:
        return [tuner.optimizer.predict(setting) for setting in settings]
    return resolve("isptune.search.unet_proxy:predict")(run, settings)


def landscapes(run: Run, renders: Renders, best: Params, tuner: Tuner | None) -> list[Landscape]:
    """Curves through `best`. The proxy is the loop's, or without one the U-Net; it never sees them."""
    job, space = run.job, run.space
    assert job.landscapes
    objective = tuner.objective if tuner else Objective(job.objective, renders.samples, job.metrics)
    curves = []
    for name in job.landscapes.parameters:
        values = dict.fromkeys(space.free[name].decode(x) for x in np.linspace(0, 1, job.landscapes.points))
        settings = [setting for value in values if not space.broken(setting := best | {name: value})]
        requests = [Request(setting, renders.all) for setting in settings]
        renders.ensure(requests, f"landscape of {name}", sound=Request(space.defaults, renders.all))
        real = [objective(images).loss if images else None for images in map(renders.images, requests)]
        promised = list(_promised(run, tuner, settings))
        curves.append(Landscape(name, [setting[name] for setting in settings], real, promised))
    return curves
