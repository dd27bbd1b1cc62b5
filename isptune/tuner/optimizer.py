"""Which setting comes next, given the outcomes so far."""

from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from functools import cached_property

import numpy as np
from threadpoolctl import ThreadpoolController

from isptune.config.parameter import Params
from isptune.objectives.objective import Outcome, worst_ratio
from isptune.proxies import PROXIES
from isptune.proxies.base import CAUTION, Proxy, State
from isptune.registry import lookup
from isptune.space import Space, Vector
from isptune.tuner.closing import Closing
from isptune.tuner.cross_validation import restraint_holds
from isptune.tuner.grid import Grid
from isptune.tuner.guide import Guide
from isptune.tuner.history import History
from isptune.tuner.influence import Effects, effects
from isptune.tuner.proposals import Proposer, opening
from isptune.tuner.ranking import Ranking
from isptune.tuner.search import CANDIDATES

FEWEST = 3
"""The fewest trials of an opening and of a closing, and how many repeats may fail."""
REPEAT_EVERY = 30
"""On a noisy rig the best setting is repeated this often."""
VALIDATION = 20
"""The restraint is cross-validated after so many renders, and again each time that they have doubled."""
CLOSING = 0.1
"""The share of a budget whose trials change as little as they can."""

one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")
"""The matrices are too small to gain from threads, whose count would change the last bits of a sum."""


class Optimizer:
    """Proposes settings of an ISP, and learns from their outcomes.

    Only `tell` changes the state, and `ask` depends on nothing but that state, its arguments and the seed.
    So telling a journal's trials again resumes a run exactly.

    `hints` are tried right after the defaults. Unless `noisy` is False, one setting is repeated to see
    whether captures differ; no other is ever proposed twice on a rig whose captures do not.
    The `fixed` parameters stay at their defaults. Trials that moved them, or that lie outside the ranges or
    the constraints, only teach the proxy.
    """

    def __init__(
        self,
        space: Space,
        seed: int = 0,
        hints: Sequence[Params] = (),
        noisy: bool | None = None,
        proxy: str | type[Proxy] = "kernel",
        fixed: Collection[str] = (),
        guide: Guide | None = None,
    ) -> None:
        self.space, self.seed, self.noisy = space, seed, noisy
        self._guide = guide
        self._hints = [space.defaults, *hints]
        self._grid = Grid(space, fixed)
        self._history = History(space, lookup(PROXIES, proxy, "proxy", base=Proxy)(space))

    @cached_property
    @one_thread
    def _ranking(self) -> Ranking:
        return Ranking(self._grid, self._history)

    @cached_property
    @one_thread
    def _effects(self) -> Effects:
        history, names = self._history, self._grid.names
        if not history.rendered:
            return Effects(dict.fromkeys(names, 0.0), [], names)
        centre = history.points[self.best]
        worth = self._ranking.criterion.worth(history.proxy.losses(centre[None], 1.0)[0])
        return effects(self._grid, history, centre, worth)

    def _forget_results(self) -> None:
        for name in ("_ranking", "_effects"):
            vars(self).pop(name, None)

    @one_thread
    def tell(self, params: Params, outcome: Outcome | None, modelled: bool = True) -> None:
        """Record a trial, asked for or not. None stands for a failure.

        One that is not `modelled` differs in more than the axes say, and is only counted.
        """
        history = self._history
        allowed = modelled and self.space.allows(params) and not self._grid.strayed(self.space.encode(params))
        best = self.best if history.rendered else None
        history.add(params, outcome, allowed, self.noisy, best, modelled and self.space.spans(params))
        self._forget_results()
        if outcome and history.rendered >= VALIDATION and np.log2(history.rendered / VALIDATION) % 1 == 0:
            history.restrained = np.array(restraint_holds(self._grid, history, self.best))
            self._forget_results()

    def state(self) -> State | None:
        """What the trials have taught, or None if the proxy cannot say. It holds until the next `tell`."""
        return self._history.state()

    @one_thread
    def restore(self, state: State) -> None:
        """Take the place of telling the trials again, for the same code, space, objective and `noisy`."""
        self._history.restore(state)
        self._forget_results()

    def _proposals(self, pending: Vector, budget: float, inherited: int, closing: bool) -> Iterator[Vector]:
        grid, history = self._grid, self._history
        rng = np.random.default_rng([self.seed, len(history), len(pending)])
        if self._guide and history.rendered:
            yield from self._guide.proposals(grid, history, self._ranking, inherited)
        if history.rendered >= max(FEWEST, round(min(np.sqrt(len(grid.origin)), budget / FEWEST))):
            proposer = Proposer(grid, history, self._ranking, rng, inherited, closing)
            if closing:
                yield from Closing(grid, history, self._ranking, proposer.retune)
            yield from proposer(pending)
        else:
            yield from opening(grid, history, rng)
        yield from rng.random((CANDIDATES, len(grid.origin)))
        yield from grid.everything()

    def _repeat_is_due(self, pending: list[str], closing: bool) -> bool:
        history, failed = self._history, self._history.failed
        count = len(history) + len(pending)
        if self.noisy is False or not history.rendered or count < 2 * FEWEST - 1:
            return False
        repeated = [trials for trials in history.trials.values() if len(trials) > 1]
        made = sum(max(int((~failed[trials]).sum()) - 1, 0) for trials in repeated)
        lost = sum(len(trials) - 1 for trials in repeated) - made
        due = 1 + bool(len(history.scatter)) * (not closing) * count // REPEAT_EVERY
        return made + sum(key in history.trials for key in pending) + max(lost - FEWEST + 1, 0) < due

    @one_thread
    def ask(
        self, pending: Sequence[Params] = (), budget: float = np.inf, inherited: int = 0
    ) -> Params | None:
        """The next setting to render while `pending` ones are in flight. None once there is no new one.

        Near the end of a `budget` of trials, the parameters that earn nothing go back to their defaults.
        That takes at most a third of the trials that follow the `inherited` ones.
        """
        grid, history, space = self._grid, self._history, self.space
        keys = [history.key(params) for params in pending]
        taken = {*history.trials, *keys}
        if pending and self._guide and self._guide.leading(history, inherited):
            return None
        for hint in self._hints:
            if history.key(hint) not in taken:
                return deepcopy(hint)
        count = len(history) + len(pending)
        end = max(min(budget - FEWEST, (1 - CLOSING) * budget), budget - (budget - inherited) / FEWEST)
        # With trials in flight the closing starts earlier, so that its last trials follow all the others.
        closing = count > 2 * FEWEST and count + len(pending) >= end
        if self._repeat_is_due(keys, closing):
            return deepcopy(history.settings[self.best])
        waiting = np.reshape([space.encode(params) for params in pending], (-1, len(space.free)))
        for point in self._proposals(waiting, budget, inherited, closing):
            params = space.decode(np.where(grid.fixed, grid.origin, point))
            # Decoding may move any axis to meet a constraint.
            if history.key(params) not in taken and not grid.strayed(space.encode(params)):
                return params
        return None

    def allowed(self, trial: int) -> bool:
        """Whether a told trial is one that may be recommended."""
        return bool(self._history.allowed[trial])

    @property
    @one_thread
    def best(self) -> int:
        """The told trial to recommend, counting from 0."""
        return self._ranking.best if self._history.rendered else 0

    def losses(self, params: Params) -> Vector:
        """Those that the proxy expects of each term."""
        return np.asarray(self._history.proxy.losses(self.space.encode(params)[None], CAUTION)[0])

    @one_thread
    def predict(self, params: Params) -> float | None:
        """The loss that the proxy promises for a setting, or None before the first render."""
        history = self._history
        if not history.rendered:
            return None
        losses = self.losses(params)
        if history.weights.any():
            return float(losses @ history.weights)
        ratios = np.exp(self._ranking.criterion.overshoot(losses).max(axis=1))
        return worst_ratio(zip(ratios.tolist(), history.guards.tolist(), strict=True))

    def influence(self) -> dict[str, float]:
        """Each parameter's share of the root-mean-square change in the image over its range."""
        return self._effects.influence

    def idle(self) -> list[str]:
        """The parameters that the proxy is sure do next to nothing at the best trial."""
        return self._effects.idle

    def unexplored(self) -> list[str]:
        """The parameters that were not varied, are switched off, or cannot be told apart from others."""
        return self._effects.unexplored
