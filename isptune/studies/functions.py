"""The test functions of the supplement's tables 5 and 6. Each takes ...xD points, and is 0 at the origin."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from isptune.space import Vector

NOISE = 0.03
"""The noise's standard deviation, as a share of a function's ceiling."""


def ackley(x: Vector) -> Vector:
    bowl = np.exp(-0.2 * np.sqrt(np.mean(x**2, axis=-1)))
    return 20 + np.e - 20 * bowl - np.exp(np.mean(np.cos(2 * np.pi * x), axis=-1))


def rastrigin(x: Vector) -> Vector:
    """With the supplement's amplitude of 5, where the usual one is 10."""
    return np.sum(5 + x**2 - 5 * np.cos(2 * np.pi * x), axis=-1)


def step2(x: Vector) -> Vector:
    return np.sum(np.floor(x + 0.5) ** 2, axis=-1)


def alpine1(x: Vector) -> Vector:
    return np.sum(np.abs(x * np.sin(x) + 0.1 * x), axis=-1)


class Function(NamedTuple):
    formula: Callable[[Vector], Vector]
    bound: float
    ceiling: float
    """About its largest value within the bounds, in 20 dimensions."""
    additive: bool = True
    """Whether that grows with the dimension."""


FUNCTIONS = {
    "ackley": Function(ackley, 32.768, 22, additive=False),
    "rastrigin": Function(rastrigin, 5.12, 700),
    "step-2": Function(step2, 100, 200_000),
    "alpine1": Function(alpine1, 10, 140),
}


class Problem:
    """A shifted function on the cube [-1, 1]. Calls give noisy values, and are counted."""

    def __init__(self, name: str, dimensions: int, seed: int, run: int = 0) -> None:
        """The shift depends on the seed; the starting point and the noise also on the run."""
        self.function, self.dimensions, self.evaluations = FUNCTIONS[name], dimensions, 0
        number = list(FUNCTIONS).index(name)
        self.shift = np.random.default_rng([number, seed]).uniform(-0.25, 0.25, dimensions)
        self.ceiling = self.function.ceiling * (dimensions / 20 if self.function.additive else 1)
        self._rng = np.random.default_rng([number, seed, run + 1])
        self.start = self._rng.uniform(-1, 1, dimensions)
        self.seed = int(self._rng.integers(2**31))

    def noiseless(self, points: Vector) -> Vector:
        return self.function.formula((points + self.shift) * self.function.bound)

    def __call__(self, points: Vector) -> Vector:
        values = self.noiseless(points)
        self.evaluations += values.size
        return values + self._rng.normal(0, NOISE * self.ceiling, values.shape)
