"""The kernel proxy: the image at a new setting is a weighted sum of those already rendered."""

import numpy as np

from isptune.objectives.objective import Outcome
from isptune.proxies.kernel_prior import Array, Embedding, Prior, distances, invert, matern

CAPACITY = 120
FIT = 3
PCAUTION = 0.3
SMOOTHINGS = (1e-3, 3e-2, 1.0)
EVICT = "far"


class KernelProxy:
    def __init__(self, embedding: Embedding, first: Outcome) -> None:
        self.embedding = embedding
        self.terms = first.terms
        sizes = [band.size for term in first.terms for band in term.bands]
        owner = [index for index, term in enumerate(first.terms) for _ in term.bands]
        self._members = np.eye(len(first.terms))[:, owner]
        self._power = np.array([term.power for term in first.terms])
        self.weights = np.array([term.weight for term in first.terms])
        self.allowed = np.array([term.allowed for term in first.terms])
        self.prior = Prior(embedding, sizes)
        self._features = [np.zeros((CAPACITY, size)) for size in sizes]
        self._all_gram = np.zeros((len(sizes), CAPACITY, CAPACITY))
        self._all_columns = np.zeros((CAPACITY, len(embedding.axis)))
        self.trials: list[int] = []
        self.noisy = False

    def add(self, trial: int, point: Array, outcome: Outcome, best: int) -> None:
        if len(self.trials) < CAPACITY:
            slot = len(self.trials)
            self.trials.append(trial)
        else:
            keep = self.trials.index(best)
            energy = np.einsum("bii->i", self._gram)
            if EVICT == "far":
                score = energy - 2 * self._gram[:, keep].sum(axis=0)
            elif EVICT == "old":
                score = -np.array(self.trials, float)
            else:
                score = -(self._amplitude[:, None] / np.einsum("bii->bi", self._precision)).sum(0) / (
                    energy + energy[keep] - 2 * self._gram[:, keep].sum(axis=0) + 1e-30
                )
            score[keep] = -np.inf
            slot = int(np.argmax(score))
            self.trials[slot] = trial
            self.prior.logs["each"][:, slot] = 0
        count = len(self.trials)
        self._all_columns[slot] = self.embedding(point)
        self._columns, self._gram = self._all_columns[:count], self._all_gram[:, :count, :count]
        bands = [band for term in outcome.terms for band in term.bands]
        for features, gram, band in zip(self._features, self._gram, bands, strict=True):
            features[slot] = band
            gram[slot] = gram[:, slot] = features[:count] @ band
        twins = [t for t in np.flatnonzero((self._columns == self._columns[slot]).all(axis=1)) if t != slot]
        if twins and not self.noisy:
            self.noisy = True
            g = self._gram
            noise = (g[:, slot, slot] + g[:, twins[0], twins[0]]) / 2 - g[:, slot, twins[0]]
            self.prior = Prior(self.embedding, [b.size for b in bands])
            import isptune.proxies.kernel_prior as P

            self.prior.logs["nugget"] = np.log(np.clip(noise / (self._amplitude + 1e-30), 1e-6, 1)) - P.NUGGET
            self.prior.noisy = True
        if count > 2:
            for _ in range(FIT * (3 if count < 50 else 2 if count < 80 else 1)):
                self.prior.improve(self._columns, self._gram)
        self._scales = self.prior.scales
        self._kernel = self.prior.kernel(self._columns, self._gram)[0]
        self._precision, self._mean, self._mean_variance = invert(self._kernel)
        self._amplitude = np.maximum(np.einsum("bij,bij->b", self._precision, self._gram), 0) / max(
            count - 1, 1
        )
        self._noise_slopes, self._noise_levels = np.zeros(self._mean.shape), np.zeros(len(self._mean))
        if self.noisy:
            self._fit_noise()

    def _fit_noise(self) -> None:
        """Blending averages noise away, but every capture has it: interpolate what the blends leave out."""
        k, w = self._correlate(self._columns)
        blended = self._energies(k, w, PCAUTION)
        missing = np.sqrt(np.maximum(np.einsum("bii->bi", self._gram) - blended, 0))
        variation = (1 - k).mean(axis=(1, 2), keepdims=True)
        lowest = np.full(len(k), np.inf)
        for smoothing in SMOOTHINGS:
            precision, mean, _ = invert(k + (smoothing * variation + 1e-9) * np.eye(len(self.trials)))
            slopes = np.einsum("bij,bj->bi", precision, missing)
            left_out = np.abs(slopes / np.einsum("bii->bi", precision)).sum(axis=1)
            better, lowest = left_out < lowest, np.minimum(left_out, lowest)
            self._noise_slopes[better] = slopes[better]
            self._noise_levels[better] = (mean * missing).sum(axis=1)[better]

    def _noise(self, k: Array) -> Array:
        return np.maximum((k @ self._noise_slopes[:, :, None])[:, :, 0] + self._noise_levels[:, None], 0)

    def _correlate(self, columns: Array) -> tuple[Array, Array]:
        """Bands x points x trials: the kernel to each trial, and each trial's weight in the blend."""
        k = matern(distances(columns, self._columns, self._scales))[0]
        return k, k @ self._precision + self._mean[:, None]

    def _variance(self, k: Array, w: Array) -> Array:
        return np.maximum(1 + self._mean_variance[:, None] - ((w + self._mean[:, None]) * k).sum(axis=2), 0)

    def _energies(self, k: Array, w: Array, caution: float) -> Array:
        """Bands x points: the blend's squared residual, and part of what it may be missing."""
        return ((w @ self._gram) * w).sum(axis=2) + caution * self._amplitude[:, None] * self._variance(k, w)

    def _losses(self, k: Array, w: Array, caution: float) -> tuple[Array, Array]:
        totals = np.maximum(self._members @ (self._energies(k, w, caution) + self._noise(k) ** 2), 1e-30).T
        return totals**self._power, totals

    def losses(self, points: Array, caution: float) -> Array:
        """Points x terms. `caution` is the share of the proxy's variance that is added to the loss."""
        return self._losses(*self._correlate(self.embedding(points)), caution)[0]

    def expected(self, points: Array) -> Array:
        """The objective at each point."""
        return self.losses(points, PCAUTION) @ self.weights

    def gradients(self, point: Array, caution: float) -> tuple[Array, Array]:
        """`losses` at one point, and their derivatives, terms x axes."""
        column = self.embedding(point)
        offsets = column - self._columns
        k, slope = matern((self._scales @ (offsets**2).T)[:, None])
        w = k @ self._precision + self._mean[:, None]
        (losses,), (totals,) = self._losses(k, w, caution)
        by_k = (w @ self._gram @ self._precision)[:, 0] + self._noise(k) * self._noise_slopes
        by_k -= caution * self._amplitude[:, None] * w[:, 0]
        by_column = self._members @ (4 * self._scales * ((by_k * slope[:, 0]) @ offsets))
        by_axis = self.embedding.by_axis(by_column * self.embedding.slope(column))
        return losses, (self._power * losses / totals)[:, None] * by_axis

    def _worth(self, point: Array) -> Array:
        """The relative change of the loss per unit of each band's kernel variance."""
        losses = self.losses(point[None], 1.0)[0]
        weights = self.weights * losses
        weights = weights / weights.sum() + 0.2 * (self.weights == 0)
        return (weights * self._power / losses ** (1 / self._power)) @ self._members

    def reach(self, point: Array) -> Array:
        """How far along each axis the image changes by as much as it now differs from the target."""
        slope = self.embedding.slope(self.embedding(point))
        return (
            self.embedding.by_axis(self._worth(point) * self._amplitude @ self._scales * slope**2) * 5 / 3
            + 1e-12
        ) ** -0.5

    def lessons(self, centre: Array, candidates: Array, references: Array, pending: Array) -> Array:
        """How much rendering each candidate would shrink the doubt about the references."""
        columns = self.embedding(np.vstack([pending, candidates, references]))
        k, w = self._correlate(columns)
        asked = len(pending) + len(candidates)
        drift = k @ self._mean[:, :, None]
        covariance = matern(distances(columns[:asked], columns, self._scales))[0]
        covariance -= (
            w[:, :asked] @ k.transpose(0, 2, 1) + drift[:, :asked] - self._mean_variance[:, None, None]
        )
        nugget = np.median(self.prior.nuggets(self._gram), axis=1)[:, None] + 1e-9
        for row in range(len(pending)):
            covariance -= (
                covariance[:, :, row, None]
                * (covariance[:, row] / (np.abs(covariance[:, row, row, None]) + nugget))[:, None]
            )
        variance = np.abs(np.einsum("bii->bi", covariance[:, :, :asked])) + nugget
        return (
            self._worth(centre) * self._amplitude @ ((covariance[:, :, asked:] ** 2).mean(axis=2) / variance)
        )[len(pending) :]

    def changes(self, centre: Array, points: Array) -> tuple[Array, Array]:
        """The squared change of the image from `centre` to each point, relative to the loss at `centre`.

        Returns the change that the proxy predicts, and how much more there may be that it has not seen.
        """
        columns = self.embedding(np.vstack([centre, points]))
        k, w = self._correlate(columns)
        k, w = k[:, 1:] - k[:, :1], w[:, 1:] - w[:, :1]
        seen = np.maximum(((w @ self._gram) * w).sum(axis=2), 0)
        unseen = (
            2 - 2 * matern(distances(columns[:1], columns[1:], self._scales))[0][:, 0] - (w * k).sum(axis=2)
        )
        worth = self._worth(centre)
        return worth @ seen, worth * self._amplitude @ np.maximum(unseen, 0)
