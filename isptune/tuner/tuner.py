"""Ask and tell: the closed loop, for whoever can render a setting."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from isptune.capture import Image
from isptune.config.base import parse
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, TrialError
from isptune.objectives.goal import MARGIN, Goal
from isptune.objectives.objective import Objective, Outcome
from isptune.proxies.base import Proxy, State, nested, part
from isptune.proxies.transfer.effects import Effects
from isptune.proxies.transfer.proxy import TransferProxy
from isptune.space import Space
from isptune.tuner.arrays import blank, checked_outputs, target_samples
from isptune.tuner.guide import Guide
from isptune.tuner.optimizer import Optimizer
from isptune.tuner.ranking import GAIN
from isptune.tuner.tables import Render, Solving, Tables
from isptune.tuner.trials import Trial


class Tuner:
    """Proposes settings of an ISP, and learns from the images that they give.

    The arguments are those of `isptune.tune`. In place of `parameters` and `objective` it also takes a
    `Space` and an `Objective`, which holds the targets. `hints` are tried right after the defaults.
    The `fixed` parameters stay at their defaults, and a told setting that moves them is never the best.
    What an `earlier` run learned about the ISP guides the first trials.
    """

    def __init__(
        self,
        parameters: Mapping[str, Any] | Space,
        targets: Sequence[Any] = (),
        objective: Any = None,
        budget: int = 100,
        seed: int = 0,
        *,
        masks: Sequence[Any] | None = None,
        constraints: Iterable[str] = (),
        metrics: Mapping[str, Any] | None = None,
        limits: Mapping[str, Any] | None = None,
        noisy: bool | None = None,
        hints: Sequence[Params] = (),
        proxy: str | type[Proxy] = "kernel",
        fixed: Collection[str] = (),
        earlier: TransferProxy | None = None,
        optimizer: type[Optimizer] = Optimizer,
    ) -> None:
        self.space = parameters if isinstance(parameters, Space) else Space(parameters, constraints)
        if not isinstance(objective, Objective):
            if objective is None and limits and all(target is None for target in targets):
                objective = MARGIN
            stated = {"objective": objective, "metrics": metrics, "limits": limits}
            goal = parse(Goal, {k: v for k, v in stated.items() if v} | {"budget": budget, "seed": seed}, "")
            if not goal.budget:
                raise IsptuneError("budget: it takes at least one trial")
            objective = Objective(goal.objective, target_samples(targets, masks), goal.metrics, goal.limits)
        self.objective: Objective = objective
        self.budget = budget
        self.inherited = 0
        """How many of the trials were made for another search, and only told to this one."""
        self.guide = Guide(earlier, self.space, objective) if earlier else None
        self.optimizer = optimizer(self.space, seed, hints, noisy, proxy, fixed, self.guide)
        self.trials: list[Trial] = []
        self._tables = Tables(self.space, objective, fixed)
        self._solving: Solving | None = None
        self._solved: list[Trial] = []
        """The trials whose tables were corrected entry by entry. The optimiser sees only their knots."""

    def ask(self, pending: Sequence[Params] = ()) -> Params | None:
        """The next setting to render, or None once the budget is spent or every setting has been tried.

        It stays the same until the next `tell`. To render several at once, pass those still `pending`.
        """
        if (left := self.budget - len(self.trials) - len(pending)) <= 0:
            return None
        reserved, solving = self._tables.trials(self.budget - self.inherited - 1), self._solving
        if left <= reserved and not solving and pending:
            return None
        if left <= reserved and solving and solving.waiting and self._worth_solving(solving):
            if any(params not in solving.waiting for params in pending):
                return None
            return deepcopy(next((params for params in solving.waiting if params not in pending), None))
        return self.optimizer.ask(pending, self.budget - reserved * (left > reserved), self.inherited)

    def _worth_solving(self, solving: Solving) -> bool:
        wanting = bool(self.objective.weights or self.best_trial.excess)
        return solving.begun or (wanting and self.budget - len(self.trials) > self._tables.probes)

    def tell(self, params: Mapping[str, Any], images: Sequence[Any] | None) -> None:
        """Record one image for each target, or None if the setting failed.

        The setting need not have been asked for. Values that it leaves out are the defaults.
        """
        if not isinstance(params, Mapping):
            raise IsptuneError(f"params: expected a setting, as from `ask`, not {params!r:.40}")
        setting = self.space.check(params, "params")
        try:
            if images is None:
                raise TrialError("it failed")
            outputs = checked_outputs(list(images), self.objective.samples, first=not self.trials)
        except TrialError as error:
            self.record(setting, [], str(error))
        else:
            self.record(setting, outputs)

    def record(
        self, params: Params, images: Sequence[Image], error: str | None = None, seconds: float = 0.0
    ) -> Trial:
        """`tell`, for a setting and images that are known to be well formed.

        The setting may lie outside the ranges or the constraints. It then teaches, but is not recommended.
        """
        params = {name: deepcopy(params[name]) for name in self.space.parameters}
        outcome: Outcome | None = None
        try:
            if error:
                raise TrialError(error)
            outcome = self._score(images)
            promised = self.optimizer.predict(params)
            trial = Trial(params, seconds, None, outcome.loss, outcome.scores, outcome.excess, promised)
        except TrialError as cause:
            trial = Trial(params, seconds, str(cause))
        solved = bool(self._solving and self._solving.corrects(params))
        self.optimizer.tell(params, outcome, modelled=not solved)
        best = outcome is not None and self.optimizer.best == len(self.trials)
        if self.guide and outcome and not solved:
            self.guide.tell(len(self.trials), params, images, outcome, best)
        if self._solving and params in self._solving.waiting:
            self._solving.tell(params, images if outcome else None)
        elif best and self._tables.probes:
            self._solving = Solving(self._tables, Render(params, self._tables.wanted.pictures(images)))
        self._solved += [trial] * (solved and not trial.error)
        self.trials.append(trial)
        return trial

    def _score(self, images: Sequence[Image]) -> Outcome:
        outcome = self.objective(images)
        first = self.trials[0].loss if self.trials else None
        # The proxy would blend such a picture into its neighbours, which are nothing like it.
        if first is not None and outcome.loss > first and blank(images, self.objective.samples):
            raise TrialError("the ISP's output is blank")
        return outcome

    def state(self) -> State | None:
        """The trials and what they taught, as arrays for `numpy.savez`; None if they must be told again."""
        solving = self._solving
        if self.guide or self._solved or (solving and solving.begun) or not (state := self.optimizer.state()):
            return None
        if solving:
            state |= nested("start", {str(n): picture for n, picture in enumerate(solving.start.pictures)})
            state["started"] = np.array([trial.params for trial in self.trials].index(solving.start.params))
        trials = json.dumps([vars(trial) for trial in self.trials]).encode()
        return {name: array.copy() for name, array in state.items()} | {"told": np.array(trials)}

    def restore(self, state: State) -> None:
        """Continue exactly as the tuner that gave `state` would.

        A state is a cache: it holds only for the same code, parameters, objective, targets and `noisy`.
        """
        self.optimizer.restore(state)
        self.trials = [Trial(**fields) for fields in json.loads(state["told"].item())]
        if pictures := list(part("start", state).values()):
            self._solving = Solving(self._tables, Render(self.trials[state["started"]].params, pictures))

    @property
    def earlier(self) -> Effects | None:
        """What an earlier run learned, unless the ISP has belied it."""
        return self.guide.proxy.effects if self.guide and not self.guide.misled else None

    @property
    def candidates(self) -> list[Trial]:
        """The trials that worked and may be recommended."""
        best = self.optimizer.best
        return [
            trial
            for number, trial in enumerate(self.trials)
            if not trial.error and (self.optimizer.allowed(number) or number == best or trial in self._solved)
        ]

    @property
    def best_trial(self) -> Trial:
        if all(trial.error for trial in self.trials):
            raise IsptuneError("there is no best setting until one has been told with its images")
        best = self.trials[self.optimizer.best]
        gained = best.excess, (best.loss or 0) * (1 - GAIN)
        better = [trial for trial in self._solved if (trial.excess, trial.loss or 0) < gained]
        return min(better or [best], key=lambda trial: trial.rank)

    @property
    def best(self) -> Params:
        """The setting to recommend, of those that were really rendered."""
        return deepcopy(self.best_trial.params)
