"""The kernel proxy: the image at a new setting is a weighted sum of those already rendered.

The weights w are those of ordinary kriging, for each band of the residual apart. With G the Gram matrix
of the trials' residuals, the blend's squared residual is w'Gw, so a prediction costs nothing per pixel.
Numbers in brackets are the equations of docs/methods.md.
"""

from copy import copy

import numpy as np
from numpy.typing import NDArray

from isptune.objectives.bands import PARTS, SKETCH
from isptune.objectives.objective import Outcome
from isptune.proxies.base import CAUTION, Proxy, State, nested, part
from isptune.proxies.kernel.prior import Array, Embedding, Prior, diagonals, distances, invert, matern
from isptune.space import Space

CAPACITY = 120
"""Trials kept. After that, the one whose image is furthest from the best one's makes room."""
FITTING = 9
"""The prior's steps after each of the first trials, where they matter most. They fall to 1 at CAPACITY."""
SMOOTHING = 0.03
"""The nugget with which a capture's noise is interpolated, relative to the kernel's variation."""


class KernelProxy(Proxy):
    """Each trial that it keeps has a slot: a row of the residuals, the columns and the Gram matrices."""

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self._embedding = Embedding(space.levels, space.unordered)
        self._columns = np.zeros((0, len(self._embedding.axis)))
        self.trials: list[int] = []

    def _allocate(self, power: Array, members: Array, sizes: list[int]) -> None:
        """`members` is terms x bands, and 1 where a band is the term's."""
        self._power, self._members, self._sizes = power, members, sizes
        self._prior = Prior(self._embedding, sizes)
        self._residuals = [np.zeros((CAPACITY, size)) for size in sizes]
        self._gram = np.zeros((len(sizes), 0, 0))
        self._amplitude = np.zeros(len(sizes))

    def _free_slot(self, best: Array) -> int:
        if len(self.trials) < CAPACITY:
            self.trials.append(-1)
            self._gram = np.pad(self._gram, ((0, 0), (0, 1), (0, 1)))
            self._columns = np.pad(self._columns, ((0, 1), (0, 0)))
            return len(self.trials) - 1
        kept = np.argmin(np.abs(self._columns - self._embedding(best)).sum(axis=1))
        energy = self._members @ diagonals(self._gram)
        apart = (energy - 2 * self._members @ self._gram[:, kept]) / (energy[:, [kept]] + 1e-30)
        return int(np.argmax(np.where(np.arange(CAPACITY) == kept, -np.inf, apart.sum(axis=0))))

    def add(self, trial: int, point: Array, outcome: Outcome, best: Array, noisy: bool) -> None:
        terms, column = outcome.terms, self._embedding(point)
        bands = [band for term in terms for band in term.bands]
        if not self.trials:
            members = np.repeat(np.eye(len(terms)), [len(term.bands) for term in terms], axis=1)
            self._allocate(np.array([term.power for term in terms]), members, [band.size for band in bands])
        twins = np.flatnonzero((self._columns == column).all(axis=1))
        slot = int(twins[0]) if len(twins) and not noisy else self._free_slot(best)
        self.trials[slot], self._columns[slot] = trial, column
        count, gram = len(self.trials), self._gram
        for index, band in enumerate(bands):
            self._residuals[index][slot] = band
            gram[index, slot] = gram[index, :, slot] = self._residuals[index][:count] @ band
        if len(twins) and (twin := twins[0]) != slot and not self._prior.noisy:
            noise = (gram[:, twin, twin] + gram[:, slot, slot]) / 2 - gram[:, twin, slot]
            self._prior = Prior(self._embedding, self._sizes, noise / (self._amplitude + 1e-30))
        for _ in range(1 + FITTING * (CAPACITY - count) // CAPACITY if count > 2 else 0):
            self._prior.improve(self._columns, gram)
        self._solve()

    def _solve(self) -> None:
        """Work out what predictions need from the prior and the trials."""
        gram = self._gram
        self._scales, self._nuggets = self._prior.scales, self._prior.nuggets(gram)
        kernel = self._prior.kernel(self._columns, self._nuggets)[0]
        self._precision, self._mean, self._mean_variance = invert(kernel)
        misfit = np.maximum(np.einsum("bij,bij->b", self._precision, gram), 0)
        self._amplitude = misfit / max(len(self.trials) - 1, 1)  # (8)
        self._noise_slopes, self._noise_levels = np.zeros(self._mean.shape), np.zeros(len(gram))
        if self._prior.noisy:
            self._fit_noise()

    def state(self) -> State:
        own = {"power": self._power, "members": self._members, "sizes": np.array(self._sizes)}
        own |= {"trials": np.array(self.trials), "columns": self._columns, "gram": self._gram}
        own["residuals"] = np.hstack([rows[: len(self.trials)] for rows in self._residuals])
        return own | nested("prior", self._prior.state())

    def restore(self, state: State) -> None:
        self._allocate(state["power"], state["members"], state["sizes"].tolist())
        self.trials, self._columns, self._gram = state["trials"].tolist(), state["columns"], state["gram"]
        stored = np.hsplit(state["residuals"], np.cumsum(self._sizes)[:-1])
        for rows, kept in zip(self._residuals, stored, strict=True):
            rows[: len(kept)] = kept
        self._prior.restore(part("prior", state))
        self._solve()

    def _with_gram(self, gram: Array) -> Proxy:
        """The same proxy for some of the samples, with each term's losses scaled to be as large as before."""
        whole, own = (self._members @ diagonals(one).sum(axis=1) + 1e-30 for one in (self._gram, gram))
        proxy = copy(self)
        proxy._gram = gram * (whole / own @ self._members)[:, None, None]
        return proxy

    def folds(self, terms: NDArray[np.bool_]) -> list[tuple[Proxy, Proxy]]:
        # A short residual, such as a bare score, is not a list of the samples' errors.
        if (self._members @ self._sizes)[terms].min() < SKETCH / 2:
            return []
        bands = [np.array_split(rows[: len(self.trials)], PARTS, axis=1) for rows in self._residuals]
        grams = (np.array([rows @ rows.T for rows in part]) for part in zip(*bands, strict=True))
        return [(self._with_gram(self._gram - gram), self._with_gram(gram)) for gram in grams]

    def _fit_noise(self) -> None:
        """Blending averages noise away, but every capture has it: interpolate what the blends leave out."""
        k, w = self._correlate(self._columns)
        missing = np.sqrt(np.maximum(diagonals(self._gram) - self._energies(k, w, CAUTION), 0))
        variation = -k.mean(axis=(1, 2), keepdims=True)
        precision, mean, _ = invert(k + (SMOOTHING * variation + 1e-9) * np.eye(len(self.trials)))
        self._noise_slopes = np.einsum("bij,bj->bi", precision, missing)
        self._noise_levels = (mean * missing).sum(axis=1)

    def _noise(self, k: Array) -> Array:
        """Bands x points: the length of a capture's noise."""
        return np.maximum((k @ self._noise_slopes[:, :, None])[:, :, 0] + self._noise_levels[:, None], 0)

    def _correlate(self, columns: Array) -> tuple[Array, Array]:
        """Bands x points x trials: the kernel to each trial, and each trial's weight in the blend (4)."""
        k = matern(distances(columns, self._columns, self._scales))[0]
        return k, k @ self._precision + self._mean[:, None]

    def _energies(self, k: Array, w: Array, caution: float) -> Array:
        """Bands x points: the blend's squared residual, and the share `caution` of its variance (5)."""
        variance = self._mean_variance[:, None] - ((w + self._mean[:, None]) * k).sum(axis=2)
        return ((w @ self._gram) * w).sum(axis=2) + caution * self._amplitude[:, None] * np.maximum(
            variance, 0
        )

    def _totals(self, k: Array, w: Array, caution: float) -> Array:
        """Points x terms: the squared residual (6)."""
        return np.maximum(self._members @ (self._energies(k, w, caution) + self._noise(k) ** 2), 1e-30).T

    def losses(self, points: Array, caution: float) -> Array:
        return self._totals(*self._correlate(self._embedding(points)), caution) ** self._power

    def gradients(self, point: Array, caution: float) -> tuple[Array, Array]:
        """By (7)."""
        column = self._embedding(point)
        offsets = column - self._columns
        k, slope = matern((self._scales @ (offsets**2).T)[:, None])
        w = k @ self._precision + self._mean[:, None]
        totals = self._totals(k, w, caution)[0]
        by_k = (w @ self._gram @ self._precision)[:, 0] + self._noise(k) * self._noise_slopes
        by_k -= caution * self._amplitude[:, None] * w[:, 0]
        by_column = self._members @ (4 * self._scales * ((by_k * slope[:, 0]) @ offsets))
        by_axis = self._embedding.by_axis(by_column * self._embedding.slope(column))
        return totals**self._power, (self._power * totals ** (self._power - 1))[:, None] * by_axis

    def _by_band(self, point: Array, worth: Array) -> Array:
        """What a unit of each band's squared residual is worth at `point`."""
        totals = self._totals(*self._correlate(self._embedding(point[None])), 1.0)[0]
        return (worth * self._power / totals) @ self._members

    def reach(self, point: Array, worth: Array) -> Array:
        slope = self._embedding.slope(self._embedding(point))
        rates = self._by_band(point, worth) * self._amplitude @ self._scales * slope**2
        return np.maximum((5 / 3 * self._embedding.by_axis(rates) + 1e-12) ** -0.5, 1e-6)

    def lessons(self, centre: Array, worth: Array, asked: Array, around: Array, pending: Array) -> Array:
        """The fall of the mean variance at the points `around` (11)."""
        columns = self._embedding(np.vstack([pending, asked, around]))
        k, w = self._correlate(columns)
        rows = len(pending) + len(asked)
        covariance = matern(distances(columns[:rows], columns, self._scales))[0]
        covariance -= w[:, :rows] @ k.transpose(0, 2, 1) + k[:, :rows] @ self._mean[:, :, None]
        covariance += self._mean_variance[:, None, None]
        nugget = np.median(self._nuggets, axis=1, keepdims=True) + 1e-8
        for row in range(len(pending)):
            gain = covariance[:, row] / (np.abs(covariance[:, row, [row]]) + nugget)
            covariance -= covariance[:, :, [row]] * gain[:, None]
        variance = np.abs(diagonals(covariance[:, :, :rows])) + nugget
        taught = (covariance[:, :, rows:] ** 2).mean(axis=2) / variance
        return (self._by_band(centre, worth) * self._amplitude @ taught)[len(pending) :]

    def changes(self, centre: Array, worth: Array, points: Array) -> tuple[Array, Array]:
        columns = self._embedding(np.vstack([centre, points]))
        k, w = (values[:, 1:] - values[:, :1] for values in self._correlate(columns))
        seen = np.maximum(((w @ self._gram) * w).sum(axis=2), 0)
        alike = matern(distances(columns[:1], columns[1:], self._scales))[0][:, 0]
        unseen = self._amplitude[:, None] * np.maximum(-2 * alike - (w * k).sum(axis=2), 0)
        by_band = self._by_band(centre, worth)
        return by_band @ seen, by_band @ unseen
