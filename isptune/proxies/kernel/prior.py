"""The kernel proxy's kernel, and how it is learned from the distances between renders.

Numbers in brackets are the equations of docs/methods.md.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from isptune.proxies.base import State, nested, part

Array = NDArray[np.float64]

STEPS = 4
"""Soft steps along each ordered axis."""
OUTPUTS = 25
"""How many independent outputs a band counts as. Its thousands of numbers are far from independent.
A short band counts as much, or its scales would be those of the long ones."""
RATE, MOMENTUM = 0.1, 0.6
"""Of Adam. The rate is also that at which it forgets squared gradients."""
JITTER = 1e-9
REPAIR = 1e-4
"""The most that is added to the diagonal of a matrix that rounding has left without a Cholesky factor."""

# A scale is an inverse squared length. These are its log at first, for a whole space and for a soft step.
LEVEL, STEP_LEVEL = -1.5, -3.0
HIGHEST, DEPTH = 5.0, 16.0
"""Bounds on a log scale: at most HIGHEST, and within DEPTH of the band's largest, so that it can recover."""
NUGGET, WILD = -12.0, 100.0
"""A log nugget at first, and how many times that of the median trial one trial's may be."""
SPREAD = 1.75
SPREADS = dict.fromkeys(("band", "axis", "own", "shape"), SPREAD) | {"nugget": 2 * SPREAD}
"""The prior's standard deviation for each part of a log scale, and for a log nugget."""


class Embedding:
    """Columns that describe a point of the unit cube. Each has its own length scale (2).

    An ordered axis gives its position and a few soft steps along it, so that a parameter can act along a
    curve, or in one part of its range only. An unordered one gives a column per choice.
    """

    def __init__(self, levels: NDArray[Any], unordered: NDArray[np.bool_]) -> None:
        line, step, choice = range(3)
        columns: list[tuple[int, int, float, float]] = []
        for axis, (count, named) in enumerate(zip(levels, unordered, strict=True)):
            if named and count > 2:
                columns += [(axis, choice, level / (count - 1), count - 1) for level in range(count)]
                continue
            steps = 0 if count == 2 else min(STEPS, count - 1) if count else STEPS
            columns += [(axis, line, 0.5, 1)]
            columns += [(axis, step, (k + 0.5) / steps, 2 * steps) for k in range(steps)]
        axes, kinds, self._centre, self._rate = np.array(columns, dtype=float).T
        self.axis = axes.astype(int)
        self.step, self._choice = kinds == step, kinds == choice
        self._starts = np.flatnonzero(np.diff(self.axis, prepend=-1))

    def __call__(self, points: Array) -> Array:
        x = (points[..., self.axis] - self._centre) * self._rate
        return np.where(self.step, np.tanh(x) / 2, np.where(self._choice, (np.abs(x) < 0.5) / 2, x))

    def slope(self, columns: Array) -> Array:
        """Each column's derivative along its axis, from the columns' values."""
        return np.where(self.step, self._rate * (0.5 - 2 * columns**2), ~self._choice)

    def by_axis(self, values: Array) -> Array:
        """Sum the last dimension's columns for each axis."""
        return np.add.reduceat(values, self._starts, axis=-1)


def diagonals(matrices: Array) -> Array:
    """A writable view of the diagonals of a stack of matrices."""
    return np.einsum("bii->bi", matrices)


def matern(squared: Array) -> tuple[Array, Array]:
    """The Matern-3/2 kernel less 1, and its derivative by the squared distance (3).

    Ordinary kriging does not depend on the constant, whose rounding would swamp a band that is nearly linear.
    """
    r = np.sqrt(3 * np.maximum(squared, 0))
    decay = np.exp(-r)
    return (1 + r) * decay - 1, -1.5 * decay


def distances(left: Array, right: Array, scales: Array) -> Array:
    """Squared distances, bands x left x right, between rows of columns under bands x columns `scales` (2)."""
    squared = (left * (-2 * scales[:, None])) @ right.T
    squared += (scales @ (left**2).T)[:, :, None]
    squared += (scales @ (right**2).T)[:, None]
    return squared


def _inverse_root(matrix: Array) -> Array:
    """The inverse of the Cholesky factor of a `matern` matrix."""
    for repair in (0, REPAIR**2, REPAIR):
        shifted = matrix.T + 1
        shifted[np.diag_indices_from(shifted)] += repair
        factor, failed = lapack.dpotrf(shifted, lower=True, overwrite_a=True)
        if not failed and np.isfinite(factor[-1, -1]):
            return np.asarray(lapack.dtrtri(factor, lower=True, overwrite_c=True)[0])
    raise np.linalg.LinAlgError("the proxy's kernel matrix is not positive definite")


def invert(kernel: Array) -> tuple[Array, Array, Array]:
    """Ordinary kriging for a stack of `matern` matrices: a point's weights are `k @ precision + mean` (4).

    Returns the precision, the weights of the mean, and the variance of the mean less 1.
    """
    precision, mean, variance = np.empty_like(kernel), np.empty(kernel.shape[:2]), np.empty(len(kernel))
    for band, matrix in enumerate(kernel):
        root = _inverse_root(matrix)
        # Sums over the inverse itself would lose twice as many digits as those over its root.
        ones = root.sum(axis=1)
        variance[band] = 1 / (ones @ ones)
        mean[band] = ones @ root * variance[band]
        root -= np.outer(mean[band], ones).T
        precision[band] = root.T @ root
    return precision, mean, variance - 1


class Prior:
    """A scale for each band and column, and a nugget for each band and trial.

    A log scale is a sum of parts, for its band, its axis, both ("own") and its column ("shape"). So bands
    share what they learn until the renders set them apart (10).

    `noise` is each band's measured noise relative to its amplitude, on a noisy rig.
    """

    def __init__(self, embedding: Embedding, sizes: list[int], noise: Array | None = None) -> None:
        self._embedding, self.noisy = embedding, noise is not None
        bands, columns, axes = len(sizes), len(embedding.axis), embedding.axis[-1] + 1
        self._outputs = min(sum(sizes), OUTPUTS)
        self._base = LEVEL - np.log(axes) + STEP_LEVEL * embedding.step
        shapes = (bands, 1), axes, (bands, axes), columns, (bands, 1)
        self._parts, self._momentum, self._energy = (
            {name: np.zeros(shape) for name, shape in zip(SPREADS, shapes, strict=True)} for _ in range(3)
        )
        self._steps = 0
        if noise is not None:
            self._parts["nugget"][:, 0] = np.log(np.clip(noise, 1e-6, 1)) - NUGGET

    def state(self) -> State:
        moments = nested("momentum", self._momentum) | nested("energy", self._energy)
        return nested("parts", self._parts) | moments | {"counts": np.array([self._steps, self.noisy])}

    def restore(self, state: State) -> None:
        self._parts, self._momentum, self._energy = (part(n, state) for n in ("parts", "momentum", "energy"))
        self._steps, self.noisy = int(state["counts"][0]), bool(state["counts"][1])

    def _log_scales(self) -> tuple[Array, Array]:
        """Bands x columns, before and after their bounds."""
        parts = self._parts
        per_axis = parts["band"] + parts["axis"] + parts["own"]
        free = self._base + per_axis[:, self._embedding.axis] + parts["shape"]
        top = np.minimum(free.max(axis=1, keepdims=True), HIGHEST)
        return free, np.clip(free, top - DEPTH + STEP_LEVEL * self._embedding.step, top)

    @property
    def scales(self) -> Array:
        return np.exp(self._log_scales()[1])

    def nuggets(self, gram: Array) -> Array:
        """Bands x trials. They grow with the residual, so that a wild render bends the fit less."""
        energy = diagonals(gram) + 1e-30
        ratio = np.clip(energy / np.median(energy, axis=1, keepdims=True), 1 / WILD, WILD)
        return ratio * np.exp(NUGGET + self._parts["nugget"])

    def kernel(self, columns: Array, nuggets: Array) -> tuple[Array, Array]:
        """`matern` between the trials, with their nuggets."""
        kernel, slope = matern(distances(columns, columns, self.scales))
        diagonals(kernel)[:] = JITTER + nuggets
        return kernel, slope

    def _gradients(self, columns: Array, gram: Array) -> dict[str, Array]:
        """The derivatives (9) of the negative restricted log likelihood (8), by each part."""
        nuggets = self.nuggets(gram)
        kernel, slope = self.kernel(columns, nuggets)
        precision = invert(kernel)[0]
        product = precision @ gram
        misfit = diagonals(product).sum(axis=1)
        # A band that no setting has changed says nothing.
        alive = np.ptp(gram, axis=(1, 2)) > 1e-12 * gram.max(axis=(1, 2))
        alive &= misfit > 0
        inverse_amplitude = (len(columns) - 1) / np.where(alive, misfit, 1)
        by_kernel = precision - product @ precision * inverse_amplitude[:, None, None]
        by_kernel *= (alive * self._outputs / 2)[:, None, None]
        by_nugget = diagonals(by_kernel) * nuggets
        by_distance = by_kernel * slope
        spread = by_distance.sum(axis=2) @ columns**2 - np.einsum(
            "bic,ic->bc", by_distance @ columns, columns
        )
        free, bounded = self._log_scales()
        detail = 2 * np.exp(bounded) * spread
        detail[(bounded - free) * detail > 0] = 0
        own = self._embedding.by_axis(detail)
        return {
            "band": own.sum(axis=1, keepdims=True),
            "axis": own.sum(axis=0),
            "own": own,
            "shape": detail.sum(axis=0),
            "nugget": by_nugget.sum(axis=1, keepdims=True),
        }

    def improve(self, columns: Array, gram: Array) -> None:
        """One step of Adam on the posterior, given trials x columns and the bands' Gram matrices."""
        self._steps += 1
        for name, gradient in self._gradients(columns, gram).items():
            value, momentum, energy = self._parts[name], self._momentum[name], self._energy[name]
            gradient = gradient + value / SPREADS[name] ** 2
            momentum += (1 - MOMENTUM) * (gradient - momentum)
            energy += max(RATE, 1 / self._steps) * (gradient**2 - energy)
            value -= RATE * SPREADS[name] * momentum / np.sqrt(energy + RATE)
