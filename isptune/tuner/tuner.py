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
from isptune.proxies.base import Proxy, State
from isptune.proxies.transfer.effects import Effects
from isptune.proxies.transfer.proxy import TransferProxy
from isptune.space import Space
from isptune.tuner.arrays import blank, checked_outputs, target_samples
from isptune.tuner.guide import Guide
from isptune.tuner.optimizer import Optimizer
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
        self.optimizer = Optimizer(self.space, seed, hints, noisy, proxy, fixed, self.guide)
        self.trials: list[Trial] = []

    def ask(self, pending: Sequence[Params] = ()) -> Params | None:
        """The next setting to render, or None once the budget is spent or every setting has been tried.

        It stays the same until the next `tell`. To render several at once, pass those still `pending`.
        """
        if len(self.trials) + len(pending) >= self.budget:
            return None
        return self.optimizer.ask(pending, self.budget, self.inherited)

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
        try:
            if error:
                raise TrialError(error)
            outcome = self._score(images)
        except TrialError as cause:
            self.optimizer.tell(params, None)
            trial = Trial(params, seconds, str(cause))
        else:
            promised = self.optimizer.predict(params)
            self.optimizer.tell(params, outcome)
            if self.guide:
                self.guide.tell(
                    len(self.trials), params, images, outcome, self.optimizer.best == len(self.trials)
                )
            trial = Trial(params, seconds, None, outcome.loss, outcome.scores, outcome.excess, promised)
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
        """The trials and what they taught, as arrays for `numpy.savez`; None if the proxy keeps no state."""
        state = None if self.guide else self.optimizer.state()
        trials = json.dumps([vars(trial) for trial in self.trials]).encode()
        return state and {name: array.copy() for name, array in state.items()} | {"told": np.array(trials)}

    def restore(self, state: State) -> None:
        """Continue exactly as the tuner that gave `state` would.

        A state is a cache: it holds only for the same code, parameters, objective, targets and `noisy`.
        """
        self.optimizer.restore(state)
        self.trials = [Trial(**fields) for fields in json.loads(state["told"].item())]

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
            if not trial.error and (self.optimizer.allowed(number) or number == best)
        ]

    @property
    def best_trial(self) -> Trial:
        if all(trial.error for trial in self.trials):
            raise IsptuneError("there is no best setting until one has been told with its images")
        return self.trials[self.optimizer.best]

    @property
    def best(self) -> Params:
        """The setting to recommend, of those that were really rendered."""
        return deepcopy(self.best_trial.params)
