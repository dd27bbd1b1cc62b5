"""The trials told so far, and the proxy that has learned from them."""

import json
from copy import deepcopy

import numpy as np
from numpy.typing import NDArray

from isptune.config.parameter import Params
from isptune.objectives.objective import Outcome
from isptune.proxies.base import Proxy, State, nested, part
from isptune.space import Space, Vector
from isptune.tuner.criteria import TINY, Criterion, LeastLoss, WidestMargin, log_bounds

OF_TRIALS = ("points", "losses", "excess", "allowed")
ARRAYS = (*OF_TRIALS, "weights", "bounds", "guards", "binding", "chances", "scatter", "restrained")


class History:
    """Arrays have one row a trial, failed ones included."""

    def __init__(self, space: Space, proxy: Proxy) -> None:
        self.space, self.proxy = space, proxy
        self.settings: list[Params] = []
        self.trials: dict[str, list[int]] = {}
        """The trials of each setting, by its `key`."""
        self.points: Vector = np.zeros((0, len(space.free)))
        self.excess: Vector = np.zeros(0)
        """How far each trial is outside the limits; infinite where it failed."""
        self.allowed = np.zeros(0, dtype=bool)
        """Whether each trial may be recommended. The others only teach the proxy."""
        # The first render gives the terms, with their weights and log bounds.
        self.weights: Vector = np.zeros(0)
        self.bounds: Vector = np.zeros((0, 2))
        self.guards, self.binding = np.zeros((2, 0), dtype=bool)
        self.chances: Vector = np.zeros(0)
        """The share of each term's loss that fitting one parameter to its measurements gains by chance."""
        self.losses: Vector = np.zeros((0, 0))
        """Trials x terms; 1 where the trial failed."""
        self.scatter: Vector = np.zeros((0, 0))
        """How each term's log loss changed in each repeat. Empty unless the rig is noisy."""
        self.restrained = np.array(True)
        """Whether the restraint (15) holds. It does until a cross-validation finds that it costs."""

    def __len__(self) -> int:
        return len(self.settings)

    def key(self, params: Params) -> str:
        """Settings with the same key are the same, as `1` and `1.0` are."""
        return repr(json.loads(json.dumps([params[name] for name in self.space.parameters]), parse_int=float))

    @property
    def failed(self) -> NDArray[np.bool_]:
        return np.isinf(self.excess)

    @property
    def blamed(self) -> NDArray[np.bool_]:
        """The failures of settings that were never rendered."""
        failed = self.failed
        for trials in self.trials.values() if failed.any() else ():
            failed[trials] = failed[trials].all()
        return failed

    @property
    def rendered(self) -> int:
        """How many trials did not fail."""
        return int((~self.failed).sum())

    @property
    def noise(self) -> Vector:
        """The standard deviation of each term's log loss between captures."""
        return np.sqrt(np.square(self.scatter).sum(axis=0) / max(2 * len(self.scatter), 1))

    @property
    def chance(self) -> float:
        """The least of `chances` among the terms that are no guards."""
        return float(min(self.chances[~self.guards], default=0))

    def criterion(self, bounds: Vector) -> Criterion:
        """What the job asks for, within other `bounds`."""
        return LeastLoss(bounds, self.weights) if self.weights.any() else WidestMargin(bounds, self.guards)

    def _note(self, params: Params) -> list[int]:
        """Add a setting, and return its earlier trials."""
        trials = self.trials.setdefault(self.key(params), [])
        trials.append(len(self))
        self.settings.append(deepcopy(params))
        return trials[:-1]

    def add(
        self,
        params: Params,
        outcome: Outcome | None,
        allowed: bool,
        noisy: bool | None,
        best: int | None,
        teach: bool,
    ) -> None:
        point, terms = self.space.encode(params), outcome.terms if outcome else []
        if terms and not self.rendered:
            self.weights = np.array([term.weight for term in terms], dtype=float)
            self.bounds = log_bounds(np.array([term.allowed for term in terms], dtype=float))
            self.guards, self.binding = np.array([(term.guard, term.binding) for term in terms]).T
            self.chances = np.array([term.power / (term.measurements or np.inf) for term in terms])
            self.losses, self.scatter = np.ones((len(self), len(terms))), np.zeros((0, len(terms)))
        earlier = [trial for trial in self._note(params) if np.isfinite(self.excess[trial])]
        self.points = np.vstack([self.points, point])
        self.allowed = np.append(self.allowed, allowed)
        self.excess = np.append(self.excess, outcome.excess if outcome else np.inf)
        self.losses = np.vstack([self.losses, [term.loss for term in terms] or np.ones(len(self.weights))])
        if outcome is None or (self.rendered > 1 and not teach):
            return
        if earlier:
            change = np.log((self.losses[-1] + TINY) / (self.losses[earlier[0]] + TINY))
            if not (change.any() or noisy):
                return
            if noisy is not False:
                self.scatter = np.vstack([self.scatter, change])
        kept = point if best is None else self.points[best]
        self.proxy.add(len(self) - 1, point, outcome, kept, bool(len(self.scatter)))

    def state(self) -> State | None:
        proxy = self.proxy.state() if self.rendered else {}
        if proxy is None:
            return None
        own = {name: getattr(self, name) for name in ARRAYS}
        return own | {"settings": np.array(json.dumps(self.settings).encode())} | nested("proxy", proxy)

    def restore(self, state: State) -> None:
        for name in ARRAYS:
            setattr(self, name, state[name])
        self.settings, self.trials = [], {}
        for params in json.loads(state["settings"].item()):
            self._note(params)
        if self.rendered:
            self.proxy.restore(part("proxy", state))
