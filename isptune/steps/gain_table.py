"""Gain tables: a setting at each knot of a column such as ISO, interpolated in between."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isptune.config.parameter import Params
from isptune.isps.parameters import overridden
from isptune.objectives.objective import Objective
from isptune.rig.journal import Journal
from isptune.rig.loop import Loop, replay, stored
from isptune.rig.renders import Renders, Request
from isptune.space import Space
from isptune.steps.run import Run, space_identity
from isptune.tuner.trials import Trial
from isptune.tuner.tuner import Tuner

SLACK = 0.01
"""The share of a knot's loss that may be given up for a smoother table."""


def interpolate(space: Space, knots: Sequence[float], settings: Sequence[Params], value: float) -> Params:
    """Linear in the logarithm of `value`, flat beyond the ends. A choice comes from the nearer knot."""
    place = float(np.interp(np.log(value), np.log(knots), np.arange(len(knots))))
    if place % 1 < 1e-9:
        return settings[int(place)]
    below, above = (space.encode(settings[int(place) + i]) for i in (0, 1))
    point = below + (place % 1) * (above - below)
    return space.decode(np.where(space.unordered, space.encode(settings[round(place)]), point))


def _settled(run: Run, tuner: Tuner, renders: Renders, own: list[int]) -> Params:
    """A knot's best setting, with the moves that gain nothing taken back, if the ISP confirms it.

    Idle parameters drift during a search, and would make neighbouring knots differ for no reason.
    """
    space, best = tuner.space, tuner.best_trial
    assert best.loss is not None
    params = best.params
    influence = tuner.optimizer.influence()
    for name in sorted(space.free, key=lambda name: influence.get(name, 0)):
        back = space.decode(space.encode(params | {name: space.defaults[name]}))
        if (tuner.optimizer.predict(back) or np.inf) < best.loss * (1 + SLACK / 2):
            params = back
    if params == best.params:
        return params
    request = Request(params, own)
    renders.ensure(run.rig, [request], "smooth the table", start=Request(run.space.defaults, own))
    outcome = tuner.objective(images) if (images := renders.images(request)) else None
    return (
        params if outcome and not outcome.broken and outcome.loss < best.loss * (1 + SLACK) else best.params
    )


def tune_knots(run: Run, single: Tuner, journal: Journal) -> tuple[list[Params], list[list[Trial]]]:
    """Each knot's setting and trials. A knot starts from the single setting, and sees only its own crops."""
    job, table, start = run.job, run.job.table, single.best
    assert table
    changes = {name: {"default": start[name], "frozen": name in table.shared} for name in run.space.free}
    texts = dict.fromkeys(constraint.text for constraint in run.space.constraints)
    space = Space(overridden(run.space.parameters, changes, "table"), texts)
    inputs = run.store("train").inputs
    confirmed = Renders(run.journal("journal", inputs, "confirmed"), single.objective.samples)
    settings, trials = [], []
    for knot in table.knots:
        own = [
            i for i, sample in enumerate(single.objective.samples) if table.nearest(sample.columns) == knot
        ]
        samples = [single.objective.samples[i] for i in own]
        objective = Objective(job.objective, samples, job.metrics, job.limits)
        tuner = Tuner(space, objective=objective, seed=job.seed, noisy=run.noisy)
        replay(
            tuner,
            (
                (replace(record, seconds=0), images)
                for record, images in stored(journal, table.single, own)
                if not record.error and all(record.params[name] == start[name] for name in table.shared)
            ),
        )
        earlier = len(tuner.trials)
        own_journal = run.journal("journal", inputs, space_identity(space), job.seed, own)
        # The last trial of the budget is kept for confirming the smoothed setting.
        tuner.budget = earlier + job.budget - table.single - 1
        Loop(tuner, own_journal).run(run.rig, f"tune {table.column} {knot:g}")
        settings.append(_settled(run, tuner, confirmed, own))
        trials.append(tuner.trials[earlier:])
    return settings, trials
