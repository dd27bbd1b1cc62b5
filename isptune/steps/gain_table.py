"""Gain tables: a setting at each knot of a column such as ISO or colour temperature, blended in between."""

from collections.abc import Collection, Iterator, Sequence

from isptune.capture import Sample
from isptune.config.parameter import Params
from isptune.isps.parameters import overridden
from isptune.job.tuning import TableOptions
from isptune.objectives.objective import Objective
from isptune.rig.journal import Journal, is_version_1
from isptune.rig.loop import Loop, replay, stored
from isptune.space import Space
from isptune.steps.run import Run, space_identity
from isptune.tuner.tuner import Tuner

SINGLE = 50
"""The most trials that go to the single setting, unless the job says otherwise."""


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


def _restarted(run: Run, start: Params, frozen: Collection[str] = ()) -> Space:
    changes = {name: {"default": start[name], "frozen": name in frozen} for name in run.space.tuned}
    texts = dict.fromkeys(constraint.text for constraint in run.space.constraints)
    return Space(overridden(run.space.parameters, changes, "table"), texts)


def _coarse_to_fine(low: int, high: int) -> Iterator[tuple[int, int, int]]:
    """Each index between two others, with a pair around it that came before."""
    if high - low > 1:
        middle = (low + high + 1) // 2
        yield middle, low, high
        yield from _coarse_to_fine(low, middle)
        yield from _coarse_to_fine(middle, high)


class Knots:
    """The tuning of a table. One setting is found for all the crops, and then each knot's on its own."""

    def __init__(self, run: Run, table: TableOptions) -> None:
        self._run, self._table = run, table
        nearest = [table.nearest(entry["columns"]) for entry in run.tuning.entries]
        self._crops = [[i for i, near in enumerate(nearest) if near == knot] for knot in table.knots]
        self.single = table.single or self._usual_single()
        """How many trials go to the single setting."""

    def _journal(self, start: Params, knot: int = 0) -> Journal:
        run, space = self._run, _restarted(self._run, start, self._table.shared)
        return run.journal(
            "journal", run.tuning.inputs, space_identity(space), run.job.seed, self._crops[knot]
        )

    def _usual_single(self) -> int:
        """Half of the budget, unless the run has made more such trials or has gone on to the knots."""
        budget, made = self._run.job.budget, self._run.trials.records
        usual = min(budget // 2, SINGLE)
        kept = len(made) >= usual or any(self._journal(record.params).records for record in made)
        return len(made) if kept and len(made) < budget else usual

    def _tuner(self, knot: int, origin: Params, samples: Sequence[Sample]) -> Tuner:
        """It has been told all the trials of the single setting, also those with other shared values."""
        run, job, crops = self._run, self._run.job, self._crops[knot]
        own = [samples[i] for i in crops]
        limits = {
            name: [limit for limit in stated if any(limit.covers(sample.columns) for sample in own)]
            for name, stated in job.limits.items()
        }
        tuner = Tuner(
            _restarted(run, origin),
            objective=Objective(job.objective, own, job.metrics, limits, measurable=False),
            seed=job.seed,
            noisy=run.noisy,
            proxy=job.proxy,
            fixed=self._table.shared,
        )
        replay(tuner, stored(run.trials, self.single, crops))
        tuner.inherited = len(tuner.trials)
        tuner.budget = tuner.inherited + job.budget - self.single
        return tuner

    def _add_confirmation(self, tuner: Tuner, knot: int, journal: Journal) -> None:
        """Release 0.1 kept a knot's last trial, if it needed one, in another journal."""
        run = self._run
        if len(journal.records) == tuner.budget - tuner.inherited - 1 > 0 and is_version_1(journal.path):
            confirmed = run.journal("journal", run.tuning.inputs, "confirmed")
            own = [n for n, record in enumerate(confirmed.records) if record.samples == self._crops[knot]]
            replay(tuner, ((confirmed.records[n], confirmed.images(n)) for n in own[-1:]))
            tuner.budget = len(tuner.trials) + len(journal.records)

    def tune(self, single: Tuner) -> list[Tuner]:
        """Each knot's tuner. The ends start from the single setting, and the others from the table so far."""
        table, tuners = self._table, dict[int, Tuner]()
        # Knots that were tuned from the trial of lowest loss keep their trials.
        lowest = min(single.candidates, key=lambda trial: trial.rank).params
        start = lowest if self._journal(lowest).records else single.best

        def tune_knot(knot: int, origin: Params) -> None:
            space = self._run.space
            # Rounding a blend entry by entry changes the sums of a matrix's rows.
            whole = space.decode(space.encode(origin))
            sums = {name: whole[name] for name in space.tuned if space.parameters[name].shape == "matrix"}
            shared = {name: start[name] for name in table.shared}
            tuners[knot] = tuner = self._tuner(knot, origin | sums | shared, single.objective.samples)
            journal = self._journal(start, knot)
            self._add_confirmation(tuner, knot, journal)
            Loop(tuner, journal).run(self._run.rig, f"tune {table.column} {table.knots[knot]:g}")

        last = len(table.knots) - 1
        for end in 0, last:
            tune_knot(end, start)
        for knot, *around in _coarse_to_fine(0, last):
            span = table.model_copy(update={"knots": [table.knots[one] for one in around]})
            place = span.place({table.column: table.knots[knot]})
            settings = [tuners[one].best for one in around]
            tune_knot(knot, interpolate(self._run.space, settings, place, table.interpolation == "linear"))
        return [tuners[knot] for knot in sorted(tuners)]
