"""The kernel of the kernel proxy, and how it is learned from the distances between renders."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

Array = NDArray[np.float64]

STEPS = 4
WIDTH = 1.0
STEP_PRIOR = -3
LEVEL = -1.5
SPREAD = dict(level=2.0, axis=2.0, own=1.5, shape=1.5, detail=0.7, nugget=4.0, each=0.001)
NUGGET = -12.0
OUTPUTS = 25
RATE = 0.2
KERNEL = "32"
HETERO = 1.0
HIGHEST = 5.0
DEPTH = 16.0
EACH = 0.7


class Embedding:
    """Columns that describe a point of the unit cube. Each has its own length scale.

    An ordered axis gives its position and a few soft steps along it, so a parameter can act in one part of
    its range only, and along a curve. An unordered one gives a column per choice.
    """

    def __init__(self, levels: NDArray[Any], unordered: NDArray[np.bool_]) -> None:
        columns = []
        for axis, (count, choice) in enumerate(zip(levels, unordered, strict=True)):
            if choice and count > 2:
                columns += [(axis, 2, level / (count - 1), count - 1) for level in range(count)]
                continue
            steps = 0 if count == 2 else min(STEPS, count - 1 if count else STEPS)
            columns += [(axis, 0, 0.5, 1)]
            columns += [(axis, 1, (step + 0.5) / steps, 2 * steps / WIDTH) for step in range(steps)]
        axis, kind, self._centre, self._rate = np.array(columns, dtype=float).T
        self.axis = axis.astype(int)
        self.step, self._choice = kind == 1, kind == 2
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


def matern(squared: Array) -> tuple[Array, Array]:
    """The Matern-5/2 kernel, and its derivative by the squared distance."""
    if KERNEL == "32":
        r = np.sqrt(3 * np.maximum(squared, 0))
        decay = np.exp(-r)
        return (1 + r) * decay, -1.5 * decay
    r = np.sqrt(5 * np.maximum(squared, 0))
    decay = np.exp(-r)
    linear = (1 + r) * decay
    return linear + r * r * decay / 3, linear * (-5 / 6)


def distances(left: Array, right: Array, scales: Array) -> Array:
    """Squared distances, bands x left x right, between rows of columns under bands x columns `scales`."""
    cross = (left * (-2 * scales[:, None])) @ right.T
    cross += (scales @ (left**2).T)[:, :, None]
    cross += (scales @ (right**2).T)[:, None]
    return cross


def invert(kernel: Array) -> tuple[Array, Array, Array]:
    """Ordinary kriging for a stack of kernel matrices: weights are `precision @ k + mean`.

    Returns the precision (the inverse, blind to a constant), the mean's weights and the mean's variance.
    """
    inverse = np.empty_like(kernel)
    for band, matrix in enumerate(kernel):
        root = lapack.dtrtri(lapack.dpotrf(matrix.T, lower=True)[0], lower=True, overwrite_c=True)[0]
        inverse[band] = root.T @ root
    sums = inverse.sum(axis=2)
    total = sums.sum(axis=1)
    mean = sums / total[:, None]
    return inverse - sums[:, :, None] * mean[:, None], mean, 1 / total


class Prior:
    """Length scales for each band and column, and a nugget for each band."""

    def __init__(self, embedding: Embedding, sizes: list[int]) -> None:
        self._embedding = embedding
        bands, columns, axes = len(sizes), len(embedding.axis), embedding.axis[-1] + 1
        self._outputs = np.minimum(sizes, OUTPUTS)
        self._base = LEVEL - np.log(axes) + STEP_PRIOR * embedding.step
        shapes = dict(
            level=(bands, 1),
            axis=(axes,),
            own=(bands, axes),
            shape=(columns,),
            detail=(bands, columns),
            nugget=(bands,),
            each=(bands, 200),
        )
        self.logs = {name: np.zeros(shape) for name, shape in shapes.items()}
        self._momentum = {name: np.zeros(shape) for name, shape in shapes.items()}
        self._energy = {name: np.zeros(shape) for name, shape in shapes.items()}
        self._steps = 0
        self.noisy = False

    def _log_scales(self) -> tuple[Array, Array]:
        """Bands x columns, before and after their bounds."""
        logs = self.logs
        per_axis = logs["level"] + logs["axis"] + logs["own"]
        free = self._base + per_axis[:, self._embedding.axis] + logs["shape"] + logs["detail"]
        top = np.minimum(free.max(axis=1, keepdims=True), HIGHEST)
        return free, np.clip(free, top - DEPTH + STEP_PRIOR * self._embedding.step, top)

    @property
    def scales(self) -> Array:
        return np.exp(self._log_scales()[1])

    def nuggets(self, gram: Array) -> Array:
        energy = np.einsum("bii->bi", gram) + 1e-30
        return (
            np.exp(NUGGET + self.logs["nugget"][:, None] + self.logs["each"][:, : gram.shape[1]])
            * np.clip(energy / np.median(energy, axis=1, keepdims=True), 0.01, 100) ** HETERO
        )

    def kernel(self, columns: Array, gram: Array) -> tuple[Array, Array]:
        kernel, slope = matern(distances(columns, columns, self.scales))
        np.einsum("bii->bi", kernel)[:] = 1 + 1e-10 + self.nuggets(gram)
        return kernel, slope

    def improve(self, columns: Array, gram: Array) -> None:
        """One step of Adam on the restricted likelihood, with every number of a band an independent output."""
        kernel, slope = self.kernel(columns, gram)
        precision = invert(kernel)[0]
        product = precision @ gram
        fit = np.einsum("bii->b", product)
        # A band that no setting has changed says nothing.
        alive = fit > 1e-9 * np.einsum("bii->b", gram)
        pull = (
            precision - (product @ precision) * ((len(columns) - 1) / np.where(alive, fit, 1))[:, None, None]
        )
        pull *= (alive * self._outputs / 2)[:, None, None]
        by_nugget = np.einsum("bii->bi", pull) * self.nuggets(gram)
        pull *= slope
        detail = (
            2
            * self.scales
            * (pull.sum(axis=2) @ columns**2 - np.einsum("bic,ic->bc", pull @ columns, columns))
        )
        free, bounded = self._log_scales()
        detail[(bounded - free) * detail > 0] = 0
        own = self._embedding.by_axis(detail)
        gradients = dict(
            level=own.sum(axis=1, keepdims=True),
            axis=own.sum(axis=0),
            own=own,
            shape=detail.sum(axis=0),
            detail=detail,
            nugget=by_nugget.sum(axis=1),
            each=np.pad(by_nugget, ((0, 0), (0, 200 - len(columns)))),
        )
        self._steps += 1
        spread = SPREAD | ({"each": EACH} if self.noisy else {})
        for name, gradient in gradients.items():
            gradient = gradient + self.logs[name] / spread[name] ** 2
            self._momentum[name] += 0.4 * (gradient - self._momentum[name])
            self._energy[name] += max(0.1, 1 / self._steps) * (gradient**2 - self._energy[name])
            self.logs[name] -= (
                RATE * spread[name] / 2 * self._momentum[name] / np.sqrt(self._energy[name] + 0.1)
            )
