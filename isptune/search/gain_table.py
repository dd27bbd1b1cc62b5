"""Gain tables: a setting at each knot of a column such as ISO or colour temperature, blended in between."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from isptune.checks.setup import Setup
from isptune.config.parameter import Params
from isptune.isps.parameters import overridden
from isptune.job.file_table import own_settings, shared_names
from isptune.job.run import Run
from isptune.job.tuning import TableOptions
from isptune.objectives.objective import Objective
from isptune.renders.log import TrialLog
from isptune.renders.renderer import Request
from isptune.search.loop import Loop, inherit
from isptune.search.tuners import log_path, new_tuner
from isptune.space import Space
from isptune.tuner.tuner import Tuner

SINGLE = 50
"""The most trials that go to the single setting, unless the job says otherwise."""
AT_KNOT = 0.05
"""A chart capture that lies further than this towards the next knot is rendered at its blend."""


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


def blend(space: Space, table: TableOptions, settings: Sequence[Params], columns: dict[str, float]) -> Params:
    """The setting that the firmware gives a shot with these columns."""
    return interpolate(space, settings, table.place(columns), table.interpolation == "linear")


def options_of(table: Mapping[str, Any]) -> TableOptions:
    """Those with which a stored table was tuned, whatever its job says now."""
    return TableOptions(**{key: table[key] for key in TableOptions.model_fields if key in table})


def _restarted(run: Run, start: Params) -> Space:
    changes = {name: {"default": start[name]} for name in run.space.tuned}
    texts = dict.fromkeys(constraint.text for constraint in run.space.constraints)
    return Space(overridden(run.space.parameters, changes, "table"), texts)


def _coarse_to_fine(low: int, high: int) -> Iterator[tuple[int, int, int]]:
    """Each index between two others, with a pair around it that came before."""
    if high - low > 1:
        middle = (low + high + 1) // 2
        yield middle, low, high
        yield from _coarse_to_fine(low, middle)
        yield from _coarse_to_fine(middle, high)


def single_budget(run: Run, table: TableOptions, state: str) -> int:
    """The trials of the single setting: half of the budget, unless the run has gone on to the knots."""
    made = len(TrialLog(log_path(run, state)).entries)
    begun = any(log_path(run, state, knot).exists() for knot in table.knots) and 0 < made < run.job.budget
    if table.key and not shared_names(run):  # Each knot has a start of its own.
        return 1
    return table.single or (made if begun else min(run.job.budget // 2, SINGLE))


class Knots:
    """The tuning of a table from a `single` setting for all the samples, with so many `trials` a knot.

    Each knot is tuned on the samples nearest to it. If chart captures lie between the knots, half of the
    trials are kept for a second round, in which those are rendered at their blends.
    """

    def __init__(self, run: Run, table: TableOptions, setup: Setup, single: Loop, trials: int) -> None:
        self._run, self._table, self._setup, self._single = run, table, setup, single
        self._samples = samples = setup.renders.samples
        self._places = [table.place(sample.columns) for sample in samples]
        self._between = [
            position
            for position, place in enumerate(self._places)
            if "shot" in samples[position].labels and abs(place - round(place)) > AT_KNOT
        ]
        self._second = trials // 2 if self._between else 0
        self._first = trials - self._second
        # The shared values stay as they were when the knots were begun, or those trials would be lost.
        begun = [entry.params for knot in range(len(table.knots)) for entry in self._log(knot).entries[:1]]
        self._shared = {name: [*begun, single.tuner.best][0][name] for name in shared_names(run)}
        self._own = own_settings(run)
        self.deciding: dict[int, Tuner] = {}
        """The tuner whose best setting each knot has."""
        self.rounds: list[dict[int, Tuner]] = [{}, {}]

    @property
    def settings(self) -> list[Params]:
        tuned = {knot: tuner.best for knot, tuner in self.deciding.items()}
        return [tuned.get(knot, own | self._shared) for knot, own in enumerate(self._own)]

    def _log(self, knot: int, *more: object) -> TrialLog:
        return TrialLog(log_path(self._run, self._setup.profile.state, self._table.knots[knot], *more))

    def _tuner(self, knot: int, origin: Params, positions: list[int]) -> Tuner:
        run, job, own = self._run, self._run.job, [self._samples[position] for position in positions]
        limits = {
            name: [limit for limit in stated if any(limit.covers(sample.columns) for sample in own)]
            for name, stated in job.limits.items()
        }
        objective = Objective(job.objective, own, job.metrics, limits, measurable=False)
        self._setup.renders.ensure([baseline := Request(self._own[knot], positions)], "the starting values")
        objective.set_baseline(self._setup.renders.images(baseline))
        space = _restarted(run, origin | self._shared)
        return new_tuner(run, self._setup, objective, space, fixed=list(self._shared))

    def _inheriting(self, knot: int, origin: Params, positions: list[int]) -> Tuner:
        """It has been told all the trials of the single setting, also those with other shared values."""
        tuner = self._tuner(knot, origin, positions)
        inherit(tuner, self._setup.renders, self._single.told, positions)
        return tuner

    def _run_loop(self, knot: int, loop: Loop, turn: int) -> None:
        loop.run(f"tune {self._table.column} {self._table.knots[knot]:g}")
        self.deciding[knot] = self.rounds[turn][knot] = loop.tuner

    def _positions(self, knot: int) -> list[int]:
        table = self._table
        nearest = [
            n for n, one in enumerate(self._samples) if table.nearest(one.columns) == table.knots[knot]
        ]
        return [position for position in nearest if position not in self._between] or nearest

    def _first_round(self, knot: int, tuner: Tuner) -> None:
        tuner.budget = tuner.inherited + self._first
        self._run_loop(knot, Loop(tuner, self._setup.renders, self._log(knot), self._positions(knot)), 0)

    def _tune(self, knot: int, origin: Params) -> None:
        space, positions = self._run.space, self._positions(knot)
        # Rounding a blend entry by entry changes the sums of a matrix's rows.
        whole = space.decode(space.encode(origin))
        origin = origin | {
            name: whole[name] for name in space.tuned if space.parameters[name].shape == "matrix"
        }
        tuner = self._inheriting(knot, origin, positions)
        unmoved = origin | {name: space.defaults[name] for name in tuner.optimizer.idle()}
        if unmoved != origin and not space.broken(unmoved):  # What has no effect here keeps the user's value.
            tuner = self._inheriting(knot, unmoved, positions)
        self._first_round(knot, tuner)

    def _tune_with_blends(self, knot: int) -> None:
        """On every sample whose setting this knot has a share in, with the other knots as they are."""
        positions = [position for position, place in enumerate(self._places) if abs(place - knot) < 1]
        if not set(positions) & set(self._between):
            return
        settings = self.settings

        def setting_at(params: Params, position: int) -> Params:
            table = [*settings[:knot], params, *settings[knot + 1 :]]
            return blend(self._run.space, self._table, table, self._samples[position].columns)

        tuner = self._tuner(knot, settings[knot], positions)
        tuner.budget = self._second
        self._run_loop(
            knot, Loop(tuner, self._setup.renders, self._log(knot, settings), positions, setting_at), 1
        )

    def _tune_from_single(self) -> None:
        """The ends start from the single setting, and the others from the table so far."""
        table, last = self._table, len(self._table.knots) - 1
        for end in 0, last:
            self._tune(end, self._single.tuner.best)
        for knot, *around in _coarse_to_fine(0, last):
            span = table.model_copy(update={"knots": [table.knots[one] for one in around]})
            settings = [self.deciding[one].best for one in around]
            self._tune(knot, blend(self._run.space, span, settings, {table.column: table.knots[knot]}))

    def tune(self) -> None:
        """In a file's table, a knot starts from its own entry, and keeps that if it has no samples."""
        if self._table.key:
            for knot in filter(self._positions, range(len(self._own))):
                self._first_round(knot, self._tuner(knot, self._own[knot], self._positions(knot)))
        else:
            self._tune_from_single()
        for knot in sorted(self.deciding, reverse=True) if self._second else ():
            self._tune_with_blends(knot)
