"""All the trials of a job: one setting, then any table, trade-off and landscapes."""

from collections import Counter
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from isptune.checks.session import Checks
from isptune.checks.setup import Setup
from isptune.digest import digest_code
from isptune.io.files import read_json
from isptune.job.file_table import own_settings
from isptune.job.run import Run
from isptune.job.tuning import Job
from isptune.renders.renderer import Request
from isptune.results import EFFECTS
from isptune.search.conflicts import conflicts, readings
from isptune.search.effects import learned
from isptune.search.gain_table import Knots, single_budget
from isptune.search.landscape import landscapes
from isptune.search.loop import Loop
from isptune.search.result import SEARCH, Search
from isptune.search.setting import crops_hold, search_setting
from isptune.search.stored import write_record
from isptune.search.tradeoff import pareto_front
from isptune.search.undoing import undoings
from isptune.search.unet_proxy import OPTIMUM, SPENT
from isptune.tuner.guide import CHANGED
from isptune.tuner.trials import Trial, trial_rows
from isptune.tuner.tuner import Tuner

Rows = list[dict[str, Any]]
"""Those of trials.csv."""
UNSCORED = {"loss": None, "best": None, "promised": None}
MISLEADING = (
    "At the result, the ISP renders a crop otherwise than its frame. Twice the `budget` lets the search "
    "go on with more of each frame."
)

OUTDATED = (
    "Every trial is from before the job was changed. Raise `budget` to search for the job as it is now."
)


def planned_trials(job: Job) -> int:
    points = job.tradeoff.points * job.tradeoff.trials if job.tradeoff else 0
    sweeps = len(job.landscapes.parameters) * job.landscapes.points if job.landscapes else 0
    return job.budget + points + sweeps


def _is_inert(setup: Setup, loop: Loop) -> bool:
    renders = setup.renders
    first, *others = (Request(entry.params, renders.all, entry.take) for entry in loop.told)
    start, changed = renders.images(first), [one for one in others if one.params != first.params]
    each = (all(map(np.array_equal, start, images)) for images in map(renders.images, changed) if images)
    return next(each, False) and all(each)


def _counted(search: Search, rounds: list[list[Trial]]) -> Search:
    """With the cost of some `rounds`. Each renders every sample once, and counts as one trial."""
    errors = [cause for trials in rounds if (cause := next((t.error for t in trials if t.error), None))]
    return replace(
        search,
        trials=len(rounds),
        failed=len(errors),
        commonest_failure=Counter(errors).most_common(1)[0][0] if errors else None,
        isp_seconds=search.isp_seconds + sum(trial.seconds for trials in rounds for trial in trials),
    )


def _closed_loops(checks: Checks, setup: Setup, search: Search) -> tuple[Setup, Loop, Search, Rows]:
    run, job, table = checks.run, checks.run.job, checks.run.job.table
    budget = single_budget(run, table, setup.profile.state) if table else job.budget
    setup, loop = search_setting(checks, setup, budget, [search.params] * (job.method == "unet"))
    tuner, inert, spent = loop.tuner, _is_inert(setup, loop), [Trial(e.params, 0) for e in loop.spent]
    rows = [{"trial": n} | UNSCORED | trial_rows([trial], n - 1)[0] for n, trial in enumerate(spent, 1)]
    rows += trial_rows(tuner.trials, len(rows))
    rounds, by_knot = [[trial] for trial in spent + tuner.trials], {0: tuner}
    if table:
        knots = Knots(run, table, setup, loop, job.budget - budget)
        knots.tune()
        rows = [{"knot": None} | row for row in rows]
        for tuners in knots.rounds:
            each = {table.knots[knot]: own.trials[own.inherited :] for knot, own in sorted(tuners.items())}
            rows += [
                {"knot": k} | row for k, trials in each.items() for row in trial_rows(trials, len(rounds))
            ]
            rounds += [[*filter(None, trials)] for trials in zip_longest(*each.values())]
        by_knot = dict(sorted(knots.deciding.items()))
        tuner = by_knot[min(by_knot)] if len(tuner.trials) == 1 else tuner
        stated = table.model_dump(include={"column", "key", "knots", "interpolation"})
        search = replace(search, table=stated | {"settings": knots.settings})
    if job.tradeoff:
        front, more = pareto_front(run, setup, loop)
        rows += [row | UNSCORED for row in trial_rows(more, len(rows))]
        rounds += [[trial] for trial in more]
        search = replace(search, front=front)
    aims = {entry.aim for entry in loop.told} - {""}
    deciding, starts = list(by_knot.values()), own_settings(run)
    idle = set.intersection(*({*one.optimizer.idle()} for one in (tuner, *deciding)))
    unexplored = set.intersection(*({*one.optimizer.unexplored()} for one in (tuner, *deciding)))
    # Filters are widest at a table's last knot.
    confirmed = crops_hold(checks, setup, deciding[-1].best)
    search = replace(
        search,
        params=tuner.best,
        history=tuner.trials,
        inert=inert,
        influence=tuner.optimizer.influence(),
        idle=run.space.tuned if inert else sorted(idle),
        unexplored=[] if inert else sorted(unexplored),
        undoings=[one for knot, own in by_knot.items() for one in undoings(own, starts[knot], knot)],
        readings=readings(deciding),
        conflicts=conflicts(deciding),
        notes=[MISLEADING] * (not confirmed) + [OUTDATED] * bool(aims and loop.aim not in aims),
    )
    return confirmed or setup, loop, _counted(search, rounds), rows


def _store_effects(run: Run, setup: Setup, tuner: Tuner | None) -> list[str]:
    """For previews and later runs. Returns what there is to say of an earlier run's."""
    (run.folder / EFFECTS).unlink(missing_ok=True)
    if not tuner or (cache := setup.renders.renderer.cache) is None:
        return []
    renders = [one for one in cache.renders(setup.renders.views) if run.space.spans(one.params)]
    if effects := learned(run.space, tuner.best, setup.renders.samples, renders, tuner.earlier):
        effects.save(run.folder / EFFECTS)
    if not (earlier := run.job.isp.earlier_run):
        return []
    if tuner.guide:
        used = f"The search began at the result of the run {earlier.name}, with what that run had learned."
        return [CHANGED if tuner.guide.misled else used]
    few = f"{earlier.name} holds too few renders to learn the ISP from, so only its values are used."
    return [few] * (earlier / SEARCH).exists()


def search_job(checks: Checks, setup: Setup) -> tuple[Search, Rows]:
    run, tuner, rows = checks.run, None, Rows()
    search = Search(run.space.defaults, setup.profile, digest_code([__name__]))
    if run.job.renders:
        optimum = read_json(run.folder / OPTIMUM)
        search = replace(search, params=optimum["params"], unet=optimum, **read_json(run.folder / SPENT))
    if run.job.budget:
        setup, loop, search, rows = _closed_loops(checks, setup, search)
        tuner = loop.tuner
    else:
        write_record(checks.frames, setup)
    if run.job.landscapes:
        search = replace(search, landscapes=landscapes(run, setup.renders, search.params, tuner))
    if setup.watch:
        setup.watch.finish()
    return replace(
        search, profile=setup.profile, notes=search.notes + _store_effects(run, setup, tuner)
    ), rows
