"""The closed loop's ask and tell."""

from collections.abc import Sequence

import numpy as np

from isptune.config.parameter import Params
from isptune.objectives.objective import Outcome
from isptune.proxies.kernel import KernelProxy
from isptune.proxies.kernel_prior import Embedding
from isptune.space import Space, Vector
from isptune.tuning.cost import Cost
from isptune.tuning.failures import FailureModel
from isptune.tuning.lattice import Lattice
from isptune.tuning.search import Search

START = 4
FIRST = 0.1
FIRSTMOVES = 1.0
RADIUS = 0.25
CAUTION = (0.3, 0.3)
HOPE = (0.0, 0.0)
MOVES = 3
CANDIDATES = 48
REACH = 1.0
REFERENCE = 0.3
EXPLORE = 2
KICK = 0
KICKFROM = 40
TOLERATED = -1.5
PRICE = 0.0
TRUST = 9.0


class Optimizer:
    def __init__(self, space: Space, seed: int = 0, hints: Sequence[Params] = (), noisy: bool | None = None) -> None:
        self.space, self.seed, self.hints = space, seed, [space.defaults, *hints]
        self._lattice = Lattice(space)
        self._embedding = Embedding(space.levels, space.unordered)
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
        self._proxy = self._proxy or KernelProxy(self._embedding, outcome)
        self._proxy.add(len(self._points) - 1, point, outcome, self.best)
        if outcome.rank < self._ranks[self.best]:
            self.best = len(self._points) - 1

    def predict(self, params: Params) -> float | None:
        return self._proxy and float(self._proxy.losses(self.space.encode(params)[None])[0] @ self._proxy.weights)

    def influence(self) -> dict[str, float]:
        if not self._proxy:
            return {}
        centre = self._points[self.best]
        sums = np.array([self._proxy.changes(centre, np.where(axis, np.linspace(0, 1, 9)[:, None], centre)).mean() for axis in np.eye(len(centre), dtype=bool)])
        return dict(zip(self.space.free, (sums / (sums.sum() or 1)).tolist(), strict=True))

    def _moves(self, rng, centre, reach, count, moves):
        size = len(centre)
        chosen = (rng.random((count, size)) + ~self._lattice.active(centre)).argsort(axis=1).argsort(axis=1) < np.reshape(moves, (-1, 1))
        reach = np.maximum(reach, self._lattice.pitch)
        half = self._lattice.pitch * self._lattice.coarse / np.maximum(self.space.levels - 1, 1) ** self._lattice.choice / 2
        values = rng.uniform(np.maximum(centre - reach, 0) - half, np.minimum(centre + reach, 1) + half, (count, size))
        return self._lattice.settle(np.where(chosen, values, centre))

    def _proposals(self, rng, index, pending):
        lattice, proxy = self._lattice, self._proxy
        size = len(lattice.origin)
        centre = self._points[self.best] if proxy else lattice.origin
        failed = np.isinf([rank[1] for rank in self._ranks])
        failures = FailureModel(self._embedding, np.array(self._points), failed) if failed.any() else None
        shrink = 0.6 ** min(int(np.argmin(failed[::-1])), 6) if failures else 1
        if proxy and len(proxy.trials) > START:
            reach = proxy.reach(centre)
            explore = index % EXPLORE != 0 if EXPLORE > 0 else index % EXPLORE == 0
            explore = explore or len(pending) > 0
            tolerated = max(TOLERATED, float(failures.odds(centre))) if failures else 0
            cost = Cost(proxy, CAUTION[not explore], HOPE[not explore], 10 ** rng.uniform(-2.5, -1.5), failures, tolerated)
            radius = np.minimum(RADIUS * shrink, TRUST * reach)
            if KICK and index >= KICKFROM and index % KICK == 0:
                candidates = self._moves(rng, centre, np.ones(size), CANDIDATES, 1)
                references = self._moves(rng, centre, np.ones(size), CANDIDATES, 1)
                kicked = candidates[rng.integers(CANDIDATES)]
                yield Search(lattice, cost, kicked, np.where(kicked == centre, radius, 0), np.minimum(reach, 1.0)).run(rng)
            centre = Search(lattice, cost, centre, radius, np.minimum(reach, 1.0)).run(rng)
            if not explore:
                yield centre
            moves = MOVES(rng, size, index) if callable(MOVES) else MOVES
            candidates = self._moves(rng, centre, REACH * reach * shrink, CANDIDATES, moves)
            references = self._moves(rng, centre, np.minimum(REFERENCE * reach, 0.5), CANDIDATES, size)
            worth = np.log(proxy.lessons(centre, candidates, references, pending) + 1e-300) - 3 * cost.risk(candidates)
            if PRICE:
                worth -= PRICE * cost.values(candidates)
            yield from candidates[np.argsort(-worth)]
        else:
            for _ in range(20):
                step = np.maximum(FIRST * shrink, lattice.pitch * (rng.random(size) < 0.3)) * rng.choice([-1, 1], size) * (rng.random(size) < FIRSTMOVES)
                yield centre + step
        yield from rng.random((50, size))
        yield from lattice.everything()

    def ask(self, pending: Sequence[Params] = ()) -> Params | None:
        waiting = np.array([self.space.encode(params) for params in pending]).reshape(-1, len(self.space.free))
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
