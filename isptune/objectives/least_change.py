"""Unintended change as a term of the search. Its loss is 1 at its limit.

In a job with only limits it competes with them for margin, so that the result changes the picture as little
as they allow. In a job with an objective it only keeps the search from what the verdict would call harm.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar

import numpy as np

from isptune.capture import Image, Sample
from isptune.objectives.base import Band
from isptune.objectives.change import TWO_SIDED, Change, Comparison, pooled
from isptune.objectives.intent import DETAIL, LOOK, Intent


class ChangeTerm(ABC):
    power: ClassVar[float]
    guard: ClassVar[bool]

    def __init__(self, samples: Sequence[Sample], asked: Collection[str]) -> None:
        self._samples, self._asked, self._aims = samples, asked, Intent.of(asked).aims
        shots = [sample.labels.get("shot") for sample in samples]
        self._groups = [[n for n, own in enumerate(shots) if own == shot] for shot in dict.fromkeys(shots)]
        self._comparisons: list[Comparison] = []

    def set_baseline(self, images: Sequence[Image]) -> None:
        self._comparisons = [
            Comparison([images[n] for n in group], [self._samples[n] for n in group], self._asked)
            for group in self._groups
        ]

    @abstractmethod
    def residual(self, change: Change) -> Band:
        """One kind of change, as long as it counts."""

    @abstractmethod
    def energy(self, residuals: list[Band]) -> tuple[float, float]:
        """The loss before its `power`, and the part of that which every setting has."""

    def measure(self, images: Sequence[Image]) -> tuple[float, list[Band]]:
        """The loss before its `power`, and bands for colour, for detail and for the constant part."""
        pairs = zip(self._comparisons, self._groups, strict=True)
        changes = [change for compare, group in pairs for change in compare([images[n] for n in group])]
        residuals = [self.residual(change) for change in changes]
        energy, least = self.energy(residuals)
        gain = np.sqrt((energy - least) / (sum(each @ each for each in residuals) + 1e-30))
        color, detail = (
            gain
            * np.concatenate(
                [r for r, c in zip(residuals, changes, strict=True) if (c.kind in DETAIL) == fine]
            )
            for fine in (False, True)
        )
        return energy, [color, detail, np.sqrt([least])]


def _of_length(steps: Band, length: float) -> Band:
    return steps.ravel() * length / (np.linalg.norm(steps) + 1e-12)


class LeastChange(ChangeTerm):
    """Its margin is 14% at a change of LEAST and none at MOST, so the limits get less the more they cost."""

    power, guard = 0.0175, False
    LEAST, MOST = 0.05, 2.5
    FAIR, AIMED = 0.5, 0.05
    """What a fair price counts for, and a change in the direction that the job asks."""

    def residual(self, change: Change) -> Band:
        steps, harmful = change.amounts / change.visible, self.FAIR if change.price else 1
        opposite = (
            harmful if change.kind in TWO_SIDED else self.AIMED if change.kind in self._aims else self.FAIR
        )
        steps = steps * np.where(steps > 0, harmful, opposite)
        return _of_length(
            steps, pooled(np.linalg.norm(steps, axis=1)) - min(change.excused, pooled(change.harm))
        )

    def energy(self, residuals: list[Band]) -> tuple[float, float]:
        size = sum(float(each @ each) for each in residuals) / len(self._groups)
        return (self.LEAST**2 + size) / self.MOST**2, (self.LEAST / self.MOST) ** 2


class NoHarm(ChangeTerm):
    power, guard = 0.5, True
    FREE, MOST, LEAST = 0.35, 0.8, 0.5
    """A rig's noise stays below FREE. MOST leaves room for what only whole frames show."""

    def residual(self, change: Change) -> Band:
        steps = change.amounts / change.visible
        length = max(change.size / change.fair - self.FREE, 0) / (self.MOST - self.FREE)
        return _of_length(steps if change.kind in TWO_SIDED else steps.clip(0), length)

    def energy(self, residuals: list[Band]) -> tuple[float, float]:
        return self.LEAST + (1 - self.LEAST) * max(float(each @ each) for each in residuals), self.LEAST


def change_term(samples: Sequence[Sample], asked: Collection[str], has_objective: bool) -> ChangeTerm | None:
    """None where the metrics themselves judge every pixel, or may want any picture."""
    if not Intent.of(asked).aims.issuperset(LOOK):
        return (NoHarm if has_objective else LeastChange)(samples, asked)
    partial = any("patches" in s.labels or (s.mask is not None and not s.mask.all()) for s in samples)
    return NoHarm(samples, asked) if partial else None
