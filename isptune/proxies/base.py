"""What the closed loop needs from a proxy."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.objectives.objective import Outcome
from isptune.space import Space, Vector

State = dict[str, NDArray[Any]]
"""Plain arrays, which `numpy.savez` stores without pickle."""
STEP = 1e-5
CAUTION = 0.3
"""Averaging renders removes noise, so a proxy underestimates a loss. This share of its variance is added."""


def nested(name: str, state: State) -> State:
    return {f"{name}.{key}": value for key, value in state.items()}


def part(name: str, state: State) -> State:
    """Copies of the arrays that `nested` put under `name`."""
    return {key.partition(".")[2]: np.array(state[key]) for key in state if key.startswith(f"{name}.")}


class Proxy(ABC):
    """Predicts the loss of each term of an objective. Only `add` and `losses` have to be written.

    A point is a row of `space.encode`. Nothing is asked before the first `add`, and only `add` and `restore`
    may change the answers. `worth` holds how much a relative change of each term's loss matters.
    """

    def __init__(self, space: Space) -> None:
        self.space = space

    @abstractmethod
    def add(self, trial: int, point: Vector, outcome: Outcome, best: Vector, noisy: bool) -> None:
        """Learn from a render. A proxy that must forget should keep what is near the point `best`.

        A second render at a point shows the rig's noise if `noisy`, and otherwise replaces the first.
        """

    @abstractmethod
    def losses(self, points: Vector, caution: float) -> Vector:
        """Points x terms, never negative. The share `caution` of the proxy's uncertainty counts as loss."""

    def gradients(self, point: Vector, caution: float) -> tuple[Vector, Vector]:
        """`losses` at one point, and their derivatives, terms x axes."""
        steps = STEP * np.eye(len(point))
        above, below = (self.losses(point + sign * steps, caution) for sign in (1, -1))
        return self.losses(point[None], caution)[0], (above - below).T / (2 * STEP)

    def reach(self, point: Vector, worth: Vector) -> Vector:
        """How far along each axis the image changes by about as much as it differs from the target."""
        return np.full(len(point), 0.25)

    def lessons(
        self, centre: Vector, worth: Vector, asked: Vector, around: Vector, pending: Vector
    ) -> Vector:
        """How much rendering each point `asked`, after those pending, teaches about the points `around`."""
        return np.linalg.norm(asked - centre, axis=1) ** 2

    def changes(self, centre: Vector, worth: Vector, points: Vector) -> tuple[Vector, Vector]:
        """The squared change of the image from `centre` to each point, relative to the loss at `centre`.

        Returns the change that the proxy predicts, and how much more there may be that it has not seen.
        """
        lengths = np.sqrt(self.losses(np.vstack([centre, points]), 0) + 1e-30)
        return (lengths[1:] / lengths[0] - 1) ** 2 @ worth, np.zeros(len(points))

    def folds(self, terms: NDArray[np.bool_]) -> list[tuple["Proxy", "Proxy"]]:
        """For each part of the samples, a proxy of the others and one of that part, to cross-validate with.

        Empty if the losses of the `terms` cannot be divided so.
        """
        return []

    def state(self) -> State | None:
        """All that `restore` needs, or None if a run has to tell this proxy its trials again."""
        return None

    def restore(self, state: State) -> None:
        """Become the proxy that gave `state`."""
        raise TypeError(f"{type(self).__name__} gives a state, but cannot restore it")
