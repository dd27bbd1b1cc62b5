"""The objective along one parameter at a time: on the ISP, and as the proxy has it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from isptune.capture import Sample
from isptune.config.parameter import Params
from isptune.objectives.objective import Objective
from isptune.registry import resolve
from isptune.rig.renders import Renders, Request
from isptune.steps.run import Run
from isptune.tuner.tuner import Tuner


def _promised(run: Run, tuner: Tuner | None, settings: list[Params]) -> Sequence[float | None]:
    if tuner:
        return [tuner.optimizer.predict(setting) for setting in settings]
    return resolve("isptune.steps.optimize:predict")(run, settings)


def landscapes(run: Run, best: Params, tuner: Tuner | None) -> list[dict[str, Any]]:
    """Curves through `best`. The proxy is the loop's, or without one the U-Net; it never sees them."""
    job, space, store = run.job, run.space, run.tuning
    assert job.landscapes
    samples: list[Sample] = list(store)
    objective = tuner.objective if tuner else Objective(job.objective, samples, job.metrics)
    renders = Renders(run.journal("journal", store.inputs, "confirmed"), samples)
    start = Request(space.defaults, list(range(len(samples))))
    curves = []
    for name in job.landscapes.parameters:
        values = dict.fromkeys(space.free[name].decode(x) for x in np.linspace(0, 1, job.landscapes.points))
        settings = [best | {name: value} for value in values]
        settings = [s for s in settings if not space.broken(s)]
        requests = [Request(setting, start.samples) for setting in settings]
        renders.ensure(run.rig, requests, f"landscape of {name}", start=start)
        curves.append(
            {
                "parameter": name,
                "values": [setting[name] for setting in settings],
                "real": [
                    objective(images).loss if images else None for images in map(renders.images, requests)
                ],
                "proxy": _promised(run, tuner, settings),
            }
        )
    return curves
