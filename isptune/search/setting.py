"""The search for one setting. It pauses a few times to see that its crops still stand for whole frames."""

from collections.abc import Sequence

import numpy as np

from isptune.checks.session import Checks
from isptune.checks.setup import Setup
from isptune.config.parameter import Params
from isptune.digest import digest
from isptune.objectives.objective import Objective
from isptune.renders.log import TrialLog
from isptune.search.checkpoint import CHECKPOINTS, Checkpoint
from isptune.search.loop import Loop
from isptune.search.narrowing import fewest_samples, first_trials, holds_on_all
from isptune.search.stored import write_record
from isptune.search.tuners import log_path, new_tuner

PAUSES = (1 / 3, 3 / 4)
"""The shares of the budget after which the best setting so far is checked. The last leaves room to mend."""
NEAR = 0.1
"""A setting within this share of every range of one that was checked is not checked again."""


def _loop(checks: Checks, setup: Setup, budget: int, hints: Sequence[Params]) -> Loop:
    run, job, profile, renders = checks.run, checks.run.job, setup.profile, setup.renders
    objective = Objective(job.objective, renders.samples, job.metrics, job.limits)
    tuner = new_tuner(run, setup, objective, hints=[*hints, *filter(run.space.allows, profile.leads)])
    log = log_path(run, profile.state)
    checkpoint = Checkpoint(run.folder / CHECKPOINTS / f"{log.stem}.npz", [run.version, renders.views])
    aim = digest(run.space.parameters, job.objective, job.limits)
    loop = Loop(tuner, renders, TrialLog(log), checkpoint=checkpoint if run.version else None, aim=aim)
    del loop.spent[int(PAUSES[-1] * budget) :]  # The budget may have been lowered since.
    tuner.budget = budget - len(loop.spent)
    write_record(checks.frames, setup)
    return loop


def crops_hold(checks: Checks, setup: Setup, params: Params) -> Setup | None:
    """The setup, with a note that its crops render as frames do at this setting. None if they do not."""
    space, matched = checks.run.space, setup.profile.matched
    known = [space.defaults, *filter(space.allows, matched)]
    if any(np.abs(space.encode(params) - space.encode(other)).max() < NEAR for other in known):
        return setup
    holds = checks.holds_on_frames(setup, params)
    return checks.revised(setup, matched=[*matched, params]) if holds else None


def _reviewed(checks: Checks, setup: Setup, loop: Loop) -> Setup:
    """The setup to go on with: this one, or one with more of the frames."""
    best = loop.tuner.best
    if not holds_on_all(checks.run, setup, loop.told, best):
        note = "A result from fewer frames did not hold, so the search went on with all."
        notes = [*setup.profile.notes, note]
        return checks.revised(setup, kept=[*range(len(setup.samples))], leads=[best], notes=notes)
    return crops_hold(checks, setup, best) or checks.widened(setup, best)


def search_setting(
    checks: Checks, setup: Setup, budget: int, hints: Sequence[Params] = ()
) -> tuple[Setup, Loop]:
    """Spend the budget. Returns the setup as the search left it, and the loop that ran on that."""
    loop, narrowing = _loop(checks, setup, budget, hints), first_trials(checks.run, budget)
    reviews = {int(share * budget) for share in PAUSES}
    for pause in sorted({*reviews, narrowing} - {0}):
        if len(loop.spent) + max(loop.logged, len(loop.told) + 1) > pause:
            continue  # An earlier run has been here.
        loop.run(until=pause - len(loop.spent))
        samples = setup.renders.views
        setup = _reviewed(checks, setup, loop) if pause in reviews else setup
        if pause >= narrowing > 0 and setup.profile.kept is None and len(loop.told) >= narrowing:
            setup = checks.revised(setup, kept=fewest_samples(checks.run, setup, loop.told))
        if setup.renders.views != samples:
            loop = _loop(checks, setup, budget, hints)
    loop.run()
    return setup, loop
