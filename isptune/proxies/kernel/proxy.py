"""The kernel proxy: the image at a new setting is a weighted sum of those already rendered.

The weights w are those of ordinary kriging, for each band of the residual apart. With G the Gram matrix
of the trials' residuals, the blend's squared residual is w'Gw, so a prediction costs nothing per pixel.
"""

import numpy as np

from isptune.objectives.objective import Outcome
from isptune.proxies.kernel.prior import Array, Embedding, Prior, diagonals, distances, invert, matern

CAPACITY = 120
"""Trials kept. After that, the one whose image is furthest from the best one's makes room."""
FITTING = ((CAPACITY, 1), (80, 3), (50, 6), (3, 9), (0, 0))
"""From so many trials on, the prior's steps after each. They are cheap, and matter most, among few."""
CAUTION = 0.3
"""A blend is smoother than a render, and flatters. This share of the variance is added to a promise."""
SMOOTHINGS = (1e-3, 3e-2, 1.0)
LIMIT_WORTH = 0.2
"""How much learning a metric counts that only has a limit, next to the objective."""


class KernelProxy:
    """Predicts each term of an objective over the unit cube. `first` gives the terms and their bands."""

    def __init__(self, embedding: Embedding, first: Outcome) -> None:
        self._embedding = embedding
        terms = first.terms
        self.weights = np.array([term.weight for term in terms])
        self.allowed = np.array([term.allowed for term in terms])
        self._power = np.array([term.power for term in terms])
        self._members = np.repeat(np.eye(len(terms)), [len(term.bands) for term in terms], axis=1)
        self._sizes = [band.size for term in terms for band in term.bands]
        self._prior = Prior(embedding, self._sizes, CAPACITY)
        self._residuals = [np.zeros((CAPACITY, size)) for size in self._sizes]
        self._gram = np.zeros((len(self._sizes), 0, 0))
        self._columns = np.zeros((0, len(embedding.axis)))
        self._amplitude = np.zeros(len(self._sizes))
        self.trials: list[int] = []

    def _free_slot(self, best: int) -> int:
        if len(self.trials) < CAPACITY:
            self.trials.append(-1)
            self._gram = np.pad(self._gram, ((0, 0), (0, 1), (0, 1)))
            self._columns = np.pad(self._columns, ((0, 1), (0, 0)))
            return len(self.trials) - 1
        kept = self.trials.index(best)
        energy = self._members @ diagonals(self._gram)
        apart = (energy - 2 * self._members @ self._gram[:, kept]) / (energy[:, [kept]] + 1e-30)
        slot = int(np.argmax(np.where(np.arange(CAPACITY) == kept, -np.inf, apart.sum(axis=0))))
        self._prior.forget(slot)
        return slot

    def add(self, trial: int, point: Array, outcome: Outcome, best: int) -> None:
        """Learn from a render. A second one at the same point measures the rig's noise."""
        slot = self._free_slot(best)
        self.trials[slot], self._columns[slot] = trial, self._embedding(point)
        count, gram = len(self.trials), self._gram
        for index, band in enumerate(band for term in outcome.terms for band in term.bands):
            self._residuals[index][slot] = band
            gram[index, slot] = gram[index, :, slot] = self._residuals[index][:count] @ band
        twins = np.flatnonzero((self._columns == self._columns[slot]).all(axis=1))
        if len(twins) > 1 and not self._prior.noisy:
            a, b = twins[:2]
            noise = (gram[:, a, a] + gram[:, b, b]) / 2 - gram[:, a, b]
            self._prior = Prior(self._embedding, self._sizes, CAPACITY, noise / (self._amplitude + 1e-30))
        for _ in range(next(steps for least, steps in FITTING if count >= least)):
            self._prior.improve(self._columns, gram)
        self._scales, self._nuggets = self._prior.scales, self._prior.nuggets(gram)
        kernel = self._prior.kernel(self._columns, self._nuggets)[0]
        self._precision, self._mean, self._mean_variance = invert(kernel)
        self._amplitude = np.maximum(np.einsum("bij,bij->b", self._precision, gram), 0) / max(count - 1, 1)
        self._noise_slopes, self._noise_levels = np.zeros(self._mean.shape), np.zeros(len(gram))
        if self._prior.noisy:
            self._fit_noise()

    def _fit_noise(self) -> None:
        """Blending averages noise away, but every capture has it: interpolate what the blends leave out."""
        k, w = self._correlate(self._columns)
        missing = np.sqrt(np.maximum(diagonals(self._gram) - self._energies(k, w, CAUTION), 0))
        variation = -k.mean(axis=(1, 2), keepdims=True)
        lowest = np.full(len(k), np.inf)
        for smoothing in SMOOTHINGS:
            precision, mean, _ = invert(k + (smoothing * variation + 1e-9) * np.eye(len(self.trials)))
            slopes = np.einsum("bij,bj->bi", precision, missing)
            left_out = np.abs(slopes / np.maximum(diagonals(precision), 1e-30)).sum(axis=1)
            better, lowest = left_out < lowest, np.minimum(left_out, lowest)
            self._noise_slopes[better] = slopes[better]
            self._noise_levels[better] = (mean * missing).sum(axis=1)[better]

    def _noise(self, k: Array) -> Array:
        """Bands x points: the length of a capture's noise."""
        return np.maximum((k @ self._noise_slopes[:, :, None])[:, :, 0] + self._noise_levels[:, None], 0)

    def _correlate(self, columns: Array) -> tuple[Array, Array]:
        """Bands x points x trials: the kernel to each trial, and each trial's weight in the blend."""
        k = matern(distances(columns, self._columns, self._scales))[0]
        return k, k @ self._precision + self._mean[:, None]

    def _energies(self, k: Array, w: Array, caution: float) -> Array:
        """Bands x points: the blend's squared residual, and the share `caution` of its variance."""
        variance = self._mean_variance[:, None] - ((w + self._mean[:, None]) * k).sum(axis=2)
        return ((w @ self._gram) * w).sum(axis=2) + caution * self._amplitude[:, None] * np.maximum(
            variance, 0
        )

    def _totals(self, k: Array, w: Array, caution: float) -> Array:
        """Points x terms: the squared residual."""
        return np.maximum(self._members @ (self._energies(k, w, caution) + self._noise(k) ** 2), 1e-30).T

    def losses(self, points: Array, caution: float) -> Array:
        """Points x terms."""
        return self._totals(*self._correlate(self._embedding(points)), caution) ** self._power

    def expected(self, points: Array) -> Array:
        """The objective at each point."""
        return self.losses(points, CAUTION) @ self.weights

    def gradients(self, point: Array, caution: float) -> tuple[Array, Array]:
        """`losses` at one point, and their derivatives, terms x axes."""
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

    def _worth(self, point: Array) -> Array:
        """The relative change of the objective at `point` for a unit of each band's squared residual."""
        losses = self.losses(point[None], 1.0)[0]
        shares = self.weights * losses / (self.weights @ losses) + LIMIT_WORTH * (self.weights == 0)
        return (shares * self._power / losses ** (1 / self._power)) @ self._members

    def reach(self, point: Array) -> Array:
        """How far along each axis the image changes by about as much as it differs from the target."""
        slope = self._embedding.slope(self._embedding(point))
        rates = self._embedding.by_axis(self._worth(point) * self._amplitude @ self._scales * slope**2)
        return np.maximum((5 / 3 * rates + 1e-12) ** -0.5, 1e-6)

    def lessons(self, centre: Array, candidates: Array, references: Array, pending: Array) -> Array:
        """How much rendering each candidate, after the pending points, shrinks the references' variance."""
        columns = self._embedding(np.vstack([pending, candidates, references]))
        k, w = self._correlate(columns)
        asked = len(pending) + len(candidates)
        covariance = matern(distances(columns[:asked], columns, self._scales))[0]
        covariance -= w[:, :asked] @ k.transpose(0, 2, 1) + k[:, :asked] @ self._mean[:, :, None]
        covariance += self._mean_variance[:, None, None]
        nugget = np.median(self._nuggets, axis=1, keepdims=True) + 1e-8
        for row in range(len(pending)):
            gain = covariance[:, row] / (np.abs(covariance[:, row, [row]]) + nugget)
            covariance -= covariance[:, :, [row]] * gain[:, None]
        variance = np.abs(diagonals(covariance[:, :, :asked])) + nugget
        taught = (covariance[:, :, asked:] ** 2).mean(axis=2) / variance
        return (self._worth(centre) * self._amplitude @ taught)[len(pending) :]

    def changes(self, centre: Array, points: Array) -> tuple[Array, Array]:
        """The squared change of the image from `centre` to each point, relative to the loss at `centre`.

        Returns the change that the proxy predicts, and how much more there may be that it has not seen.
        """
        columns = self._embedding(np.vstack([centre, points]))
        k, w = (values[:, 1:] - values[:, :1] for values in self._correlate(columns))
        seen = np.maximum(((w @ self._gram) * w).sum(axis=2), 0)
        alike = matern(distances(columns[:1], columns[1:], self._scales))[0][:, 0]
        unseen = self._amplitude[:, None] * np.maximum(-2 * alike - (w * k).sum(axis=2), 0)
        worth = self._worth(centre)
        return worth @ seen, worth @ unseen
