"""The trials told so far, and the proxy that has learned from them."""

import numpy as np
from numpy.typing import NDArray

from isptune.objectives.objective import Outcome
from isptune.proxies.kernel.prior import Embedding
from isptune.proxies.kernel.proxy import KernelProxy
from isptune.space import Space, Vector

CONTENDERS = 30
"""The most trials that the proxy chooses the best from."""


class History:
    """Arrays have one row a trial, failed ones included."""

    def __init__(self, space: Space) -> None:
        self.embedding = Embedding(space.levels, space.unordered)
        self.proxy: KernelProxy | None = None
        self.points: Vector = np.zeros((0, len(space.free)))
        self.logs: Vector = np.zeros(0)
        """Each trial's log loss; infinite where it failed."""
        self.excess: Vector = np.zeros(0)
        self.first: dict[bytes, int] = {}
        """The first trial of each setting, by its point's bytes."""
        self.scatter: list[float] = []
        """How the log loss changed in each repeat. Empty unless the rig is noisy."""

    @property
    def failed(self) -> NDArray[np.bool_]:
        return np.isinf(self.logs)

    def lowest(self, merit: Vector) -> int:
        """The trial of least `merit` among those within the limits, or else the nearest to them."""
        return int(np.lexsort([merit, self.excess])[0])

    def add(self, point: Vector, outcome: Outcome | None, noisy: bool | None) -> None:
        trial = len(self.points)
        earlier = self.first.setdefault(point.tobytes(), trial)
        kept = self.lowest(self.logs) if trial else 0
        self.points = np.vstack([self.points, point])
        self.logs = np.append(self.logs, np.log(outcome.loss + 1e-30) if outcome else np.inf)
        self.excess = np.append(self.excess, outcome.excess if outcome else np.inf)
        if outcome is None:
            return
        if earlier < trial and not self.failed[earlier]:
            change = self.logs[trial] - self.logs[earlier]
            if noisy is False or not (change or noisy):
                return
            self.scatter.append(change)
        self.proxy = self.proxy or KernelProxy(self.embedding, outcome)
        self.proxy.add(trial, point, outcome, kept)

    def best(self) -> int:
        """The lowest loss. On a noisy rig, the proxy chooses among those that only luck separates from it."""
        if not self.proxy:
            return 0
        lowest = self.lowest(self.logs)
        if not self.scatter:
            return lowest
        luck = 3 * np.sqrt(np.mean(np.square(self.scatter)))
        close = np.flatnonzero((self.logs <= self.logs[lowest] + luck) & (self.excess <= self.excess[lowest]))
        close = close[np.argsort(self.logs[close], kind="stable")[:CONTENDERS]]
        return int(close[np.argmin(self.proxy.expected(self.points[close]))])
