"""Gain tables: a setting at each knot of a column such as ISO or colour temperature, blended in between."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from isptune.config.parameter import Params
from isptune.isps.parameters import overridden
from isptune.objectives.objective import Objective
from isptune.rig.journal import Journal, Record, is_version_1
from isptune.rig.loop import Loop, replay, stored
from isptune.space import Space
from isptune.steps.run import Run, space_identity
from isptune.tuner.trials import Trial
from isptune.tuner.tuner import Tuner


def interpolate(space: Space, settings: Sequence[Params], place: float, linear: bool = False) -> Params:
    """The setting at a `TableOptions.place`. With `linear`, parameters on a log scale blend linearly too."""
    below, share = int(place + 1e-9), (place + 1e-9) % 1 - 1e-9
    if share < 1e-9:
        return settings[below]
    params = {}
    for name, parameter in space.parameters.items():
        scale = parameter.model_copy(update={"log": False}) if linear else parameter
        params[name] = scale.between(settings[below][name], settings[below + 1][name], share)
    params |= {name: space.defaults[name] for name in space.inactive(params)}
    return space.decode(space.encode(params)) if space.broken(params) else params


def _knot_space(run: Run, start: Params) -> Space:
    assert run.job.table
    shared = run.job.table.shared
    changes = {name: {"default": start[name], "frozen": name in shared} for name in run.space.tuned}
    texts = dict.fromkeys(constraint.text for constraint in run.space.constraints)
    return Space(overridden(run.space.parameters, changes, "table"), texts)


def _journal(run: Run, space: Space, own: list[int]) -> Journal:
    return run.journal("journal", run.tuning.inputs, space_identity(space), run.job.seed, own)


def tune_knots(run: Run, single: Tuner) -> Iterator[tuple[Tuner, list[Trial]]]:
    """Each knot's tuner and its new trials. A knot starts from the single setting, and sees its own crops."""
    job, table, every = run.job, run.job.table, single.objective.samples
    assert table
    owns = [[i for i, one in enumerate(every) if table.nearest(one.columns) == knot] for knot in table.knots]
    # Knots that were tuned from the trial of lowest loss keep their trials.
    lowest = min((trial for trial in single.trials if not trial.error), key=lambda trial: trial.rank).params
    start = lowest if _journal(run, _knot_space(run, lowest), owns[0]).records else single.best
    space = _knot_space(run, start)

    def shares(record: Record) -> bool:
        return not record.error and all(record.params[name] == start[name] for name in table.shared)

    for knot, own in zip(table.knots, owns, strict=True):
        samples = [every[i] for i in own]
        limits = {
            name: [limit for limit in stated if any(limit.covers(sample.columns) for sample in samples)]
            for name, stated in job.limits.items()
        }
        objective = Objective(job.objective, samples, job.metrics, limits, measurable=False)
        objective.set_baseline([run.trials.image(0, i) for i in own])
        tuner = Tuner(space, objective=objective, seed=job.seed, noisy=run.noisy, proxy=job.proxy)
        known = (
            (replace(record, seconds=0), images)
            for record, images in stored(run.trials, table.single, own)
            if shares(record)
        )
        replay(tuner, known)
        earlier = tuner.inherited = len(tuner.trials)
        tuner.budget = earlier + job.budget - table.single
        journal = _journal(run, space, own)
        if len(journal.records) == job.budget - table.single - 1 > 0 and is_version_1(journal.path):
            # Release 0.1 kept a knot's last trial, if it needed one, in another journal.
            confirmed = run.journal("journal", run.tuning.inputs, "confirmed")
            last = [n for n, record in enumerate(confirmed.records) if record.samples == own][-1:]
            replay(
                tuner,
                ((confirmed.records[n], confirmed.images(n)) for n in last if shares(confirmed.records[n])),
            )
            tuner.budget = len(tuner.trials) + len(journal.records)
        Loop(tuner, journal).run(run.rig, f"tune {table.column} {knot:g}")
        yield tuner, tuner.trials[earlier:]
