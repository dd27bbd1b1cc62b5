"""Unintended change as a term of the search. Its loss is 1 at its limit.

In a job with only limits it competes with them for margin, so that the result changes the picture as little
as they allow. In a job with an objective it only keeps the search from what the verdict would call harm.
"""

from collections.abc import Collection, Sequence

import numpy as np

from isptune.capture import Image, Sample
from isptune.objectives.base import Band
from isptune.objectives.change import TWO_SIDED, Change, Comparison, pooled
from isptune.objectives.intent import DETAIL, Intent

POWER, LEAST, MOST = 0.0175, 0.05, 2.5
"""Its margin is 14% at a change of LEAST and none at MOST, so the limits get less the more they cost."""
FAIR, AIMED = 0.5, 0.05
"""What a fair price counts for, and a change in the direction that the job asks."""
WEIGHTS = {"tone": 2, "exposure": 1.5, "crushing": 2}
"""These are seen first. A cheap exposure would be lowered to spare what sharpening clips."""
FREE, HARMLESS = 0.35, 0.8
"""A guard passes over a rig's noise, which stays below FREE, and leaves room for what whole frames show."""


class ChangeTerm:
    def __init__(
        self, default: Sequence[Image], samples: Sequence[Sample], intent: Intent, guard: bool
    ) -> None:
        self._aims, self.guard, self.power = intent.aims, guard, 0.5 if guard else POWER
        shots = [sample.labels.get("shot") for sample in samples]
        groups = ([n for n, own in enumerate(shots) if own == shot] for shot in dict.fromkeys(shots))
        self._shots = [
            (g, Comparison([default[n] for n in g], [samples[n] for n in g], intent)) for g in groups
        ]

    def _residual(self, change: Change) -> Band:
        """One kind of change, as long as it counts."""
        steps, harmful = change.steps, WEIGHTS.get(change.kind, FAIR if change.cost_of else 1)
        opposite = 0 if self.guard else AIMED if change.kind in self._aims else FAIR
        steps = steps * np.where((steps > 0) | (change.kind in TWO_SIDED), harmful, opposite)
        if self.guard:
            length = max(change.size / change.fair - FREE, 0) / (HARMLESS - FREE)
        else:
            length = max(pooled(np.linalg.norm(steps, axis=1)) - change.excused, 0) / MOST
        return steps.ravel() * length / (np.linalg.norm(steps) + 1e-12)

    def measure(self, images: Sequence[Image]) -> tuple[float, list[Band]]:
        """The loss before its `power`, and bands for colour, for detail and for what every setting has."""
        changes = [change for group, compare in self._shots for change in compare([images[n] for n in group])]
        parts = [[self._residual(c) for c in changes if (c.kind in DETAIL) == fine] for fine in (False, True)]
        squares = [float(each @ each) for part in parts for each in part]
        least = 0.5 if self.guard else (LEAST / MOST) ** 2
        added = (1 - least) * max(squares) if self.guard else sum(squares) / len(self._shots)
        gain = np.sqrt(added / (sum(squares) + 1e-30))
        return least + added, [*(gain * np.concatenate(part) for part in parts), np.sqrt([least])]


def change_term(
    default: Sequence[Image],
    samples: Sequence[Sample],
    asked: Collection[str],
    has_objective: bool,
    met: Collection[str] = (),
) -> ChangeTerm | None:
    """None where the metrics themselves judge every pixel, or may want any picture.

    A spec asks for no change on behalf of the metrics whose limits the default has `met`.
    """
    intent = Intent(asked)
    partial = any("patches" in s.labels or (s.mask is not None and not s.mask.all()) for s in samples)
    if "curve" not in intent.aims:
        intent = intent if has_objective else Intent([name for name in asked if name not in met])
        return ChangeTerm(default, samples, intent, has_objective)
    return ChangeTerm(default, samples, intent, True) if partial else None
