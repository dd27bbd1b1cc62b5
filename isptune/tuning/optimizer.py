"""The closed loop's ask and tell."""

from collections.abc import Sequence

import numpy as np

from isptune.config.parameter import Params
from isptune.objectives.objective import Outcome
from isptune.proxies.kernel import KernelProxy
from isptune.proxies.kernel_prior import Embedding
from isptune.space import Space, Vector
from isptune.tuning.search import Search

START = 4
FIRST = 0.15
RADIUS = 0.25
CAUTION = (0.0, 0.0)
MOVES = 3
CANDIDATES = 48
REACH = 1.0
REFERENCE = 0.3
EXPLORE = 2
MODE = "alc"
AROUND = "proposal"
DENSE = 0.0


class _Cost:
    def __init__(self, proxy, caution):
        self.proxy, self.caution = proxy, caution

    def values(self, points):
        return np.log(self.proxy.losses(points, self.caution) @ self.proxy.weights)

    def gradient(self, point):
        losses, gradients = self.proxy.gradients(point, self.caution)
        total = losses @ self.proxy.weights
        return np.log(total), self.proxy.weights @ gradients / total


class Optimizer:
    def __init__(
        self, space: Space, seed: int = 0, hints: Sequence[Params] = (), noisy: bool | None = None
    ) -> None:
        self.space, self.seed, self.hints = space, seed, [space.defaults, *hints]
        self._search = Search(space)
        self._proxy: KernelProxy | None = None
        self._points: list[Vector] = []
        self._ranks: list[tuple[float, float]] = []
        self._seen: set[bytes] = set()
        self.best = 0

    def tell(self, params: Params, outcome: Outcome | None) -> None:
        point = self.space.encode(params)
        self._points.append(point)
        self._seen.add(point.tobytes())
        self._ranks.append(outcome.rank if outcome else (np.inf, np.inf))
        if outcome is None:
            return
        self._proxy = self._proxy or KernelProxy(Embedding(self.space.levels, self.space.unordered), outcome)
        self._proxy.add(len(self._points) - 1, point, outcome, self.best)
        if outcome.rank < self._ranks[self.best]:
            self.best = len(self._points) - 1

    def predict(self, params: Params) -> float | None:
        return self._proxy and float(
            self._proxy.losses(self.space.encode(params)[None])[0] @ self._proxy.weights
        )

    def influence(self) -> dict[str, float]:
        if not self._proxy:
            return {}
        centre = self._points[self.best]
        sums = np.array(
            [
                self._proxy.changes(centre, np.where(axis, np.linspace(0, 1, 9)[:, None], centre)).mean()
                for axis in np.eye(len(centre), dtype=bool)
            ]
        )
        return dict(zip(self.space.free, (sums / (sums.sum() or 1)).tolist(), strict=True))

    def _moves(self, rng, centre, reach, count, moves):
        size = len(centre)
        chosen = rng.random((count, size)).argsort(axis=1).argsort(axis=1) < moves
        reach = np.where(
            self._search.choice,
            1,
            np.maximum(reach, 1 / np.where(self.space.levels, self.space.levels - 1, np.inf)),
        )
        values = rng.uniform(np.maximum(centre - reach, 0), np.minimum(centre + reach, 1), (count, size))
        return self._search.round(np.where(chosen, values, centre))

    def _proposals(self, rng, index, pending):
        search, proxy = self._search, self._proxy
        size = search.size
        centre = self._points[self.best] if proxy else self.space.encode(self.space.defaults)
        if proxy and len(proxy.trials) > START:
            reach = proxy.reach(centre)
            explore = index % EXPLORE != 0 if EXPLORE > 0 else index % EXPLORE == 0
            explore = explore or len(pending)
            caution = CAUTION[0] if explore else CAUTION[1]
            if not explore or AROUND == "proposal":
                centre = search.minimise(
                    _Cost(proxy, caution), centre, np.full(size, RADIUS), np.minimum(reach, 1.0)
                )
            if not explore:
                yield centre
            if MODE == "random":
                yield self._moves(rng, centre, np.ones(size), 1, MOVES)[0]
            candidates = self._moves(
                rng, centre, REACH * reach, CANDIDATES, MOVES if MOVES >= 1 else max(2, MOVES * size)
            )
            references = self._moves(rng, centre, np.minimum(REFERENCE * reach, 0.5), CANDIDATES, size)
            yield from candidates[np.argsort(-proxy.lessons(centre, candidates, references, pending))]
        else:
            yield centre + FIRST * rng.choice([-1, 1], size)
        for _ in range(1000):
            yield rng.random(size)

    def ask(self, pending: Sequence[Params] = ()) -> Params | None:
        waiting = np.array([self.space.encode(params) for params in pending]).reshape(-1, self._search.size)
        taken = self._seen | {point.tobytes() for point in waiting}
        for hint in self.hints:
            if self.space.encode(hint).tobytes() not in taken:
                return dict(hint)
        index = len(self._points) + len(pending)
        for point in self._proposals(np.random.default_rng([self.seed, index]), index, waiting):
            params = self.space.decode(point)
            if self.space.encode(params).tobytes() not in taken:
                return params
        return None
