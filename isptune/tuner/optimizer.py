"""The closed loop's ask and tell."""

from collections.abc import Iterator, Sequence

import numpy as np
from threadpoolctl import ThreadpoolController

from isptune.config.parameter import Params
from isptune.objectives.objective import Outcome
from isptune.space import Space, Vector
from isptune.tuner.grid import Grid
from isptune.tuner.history import History
from isptune.tuner.proposals import Proposer, opening

START = 3
"""Renders before the proxy takes over."""
REPEAT = 5
REPEAT_EVERY = 40
"""The best setting is repeated once after REPEAT trials, and on a noisy rig this often."""
DRAWS = 50
IDLE = 1e-6
"""An idle parameter's squared change of the image is at most this share of all parameters' changes."""
SWEEP = np.linspace(0, 1, 9)

one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")
"""The matrices are too small to gain from threads, whose count would change the last bits of a sum."""


class Optimizer:
    """Proposes settings of an ISP, and learns from their outcomes.

    Only `tell` changes the state, and `ask` depends on nothing but that state, `pending` and the seed.
    So telling a journal's trials again resumes a run exactly.

    `hints` are tried right after the defaults. Unless `noisy` is False, one setting is repeated to see
    whether captures differ; no other is ever proposed twice on a rig whose captures do not.
    """

    def __init__(
        self, space: Space, seed: int = 0, hints: Sequence[Params] = (), noisy: bool | None = None
    ) -> None:
        self.space, self.seed, self.noisy = space, seed, noisy
        self._hints = [space.defaults, *hints]
        self._grid = Grid(space)
        self._history = History(space)
        self._told: list[Params] = []

    @one_thread
    def tell(self, params: Params, outcome: Outcome | None) -> None:
        """Record a trial, asked for or not. None stands for a failure."""
        self._told.append(dict(params))
        self._history.add(self.space.encode(params), outcome, self.noisy)

    def _proposals(self, pending: Vector) -> Iterator[Vector]:
        history = self._history
        rng = np.random.default_rng([self.seed, len(history.points), len(pending)])
        if history.proxy and len(history.proxy.trials) >= START:
            yield from Proposer(self._grid, history, history.proxy, rng)(pending)
        else:
            yield from opening(self._grid, history, rng)
        yield from rng.random((DRAWS, len(self.space.free)))
        yield from self._grid.everything()

    @one_thread
    def ask(self, pending: Sequence[Params] = ()) -> Params | None:
        """The next setting to render while `pending` ones are in flight. None once there is no new one."""
        history, space = self._history, self.space
        waiting = np.reshape([space.encode(params) for params in pending], (-1, len(space.free)))
        taken = history.first.keys() | {point.tobytes() for point in waiting}
        for hint in self._hints:
            if space.encode(hint).tobytes() not in taken:
                return dict(hint)
        count = len(history.points) + len(pending)
        due = 1 + bool(history.scatter) * count // REPEAT_EVERY
        if self.noisy is not False and history.proxy and count >= REPEAT and count - len(taken) < due:
            return dict(self._told[history.best()])
        proposals = (space.decode(point) for point in self._proposals(waiting))
        return next((params for params in proposals if space.encode(params).tobytes() not in taken), None)

    @property
    @one_thread
    def best(self) -> int:
        """The told trial to recommend, counting from 0."""
        return self._history.best()

    @one_thread
    def predict(self, params: Params) -> float | None:
        """The loss that the proxy promises for a setting, or None before the first render."""
        proxy = self._history.proxy
        return float(proxy.expected(self.space.encode(params)[None])[0]) if proxy else None

    @one_thread
    def _sweeps(self) -> Vector:
        """The proxy's `changes`, seen and unseen, as each axis alone sweeps its range from the best trial."""
        history = self._history
        changes = np.zeros((2, len(self.space.free)))
        if history.proxy:
            centre = history.points[history.best()]
            for axis in np.flatnonzero(self._grid.active(centre)):
                values = self._grid.ticks.get(int(axis), SWEEP)
                sweep = np.where(np.arange(len(centre)) == axis, values[:, None], centre)
                changes[:, axis] = np.mean(history.proxy.changes(centre, sweep), axis=1)
        return changes

    def influence(self) -> dict[str, float]:
        """Each parameter's share of the root-mean-square change in the image over its range."""
        change = np.sqrt(self._sweeps()[0])
        return dict(zip(self.space.free, (change / (change.sum() or 1)).tolist(), strict=True))

    def idle(self) -> list[str]:
        """The parameters that the proxy is sure do next to nothing at the best trial. It may miss some."""
        if not self._history.proxy:
            return []
        change = self._sweeps().sum(axis=0)
        tried = np.ptp(self._history.points[~self._history.failed], axis=0) > 0
        nothing = tried & (change <= IDLE * max(change.sum(), 1))
        return [name for name, idle in zip(self.space.free, nothing, strict=True) if idle]
