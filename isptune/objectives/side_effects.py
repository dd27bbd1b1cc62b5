"""Unintended change in words: each kind that shows in a whole frame, with its size and place."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from isptune.alignment.geometry import Array
from isptune.capture import Image, Sample, shrunk
from isptune.chart.regions import upright
from isptune.objectives.change import Change, Comparison
from isptune.objectives.intent import SOME, Intent
from isptune.objectives.objective import metric

WORDS = {
    "exposure": "the exposure moves by {typical:.1f} stops",
    "tone": "tones move by {typical:.0f} L* {place}",
    "hue": "colours move by {typical:.0f} in a*b* {place}",
    "cast": "greys take on a cast of chroma {typical:.0f} {place}",
    "unevenness": "the flat field's colour is uneven by {typical:.0f} in a*b* {place}",
    "texture": "texture loses {typical:.0%} of its contrast {place}",
    "bleed": "colour bleeds, and its edges lose {typical:.0%} of their contrast {place}",
    "halos": "edges gain {typical:.0%} in contrast {place}",
    "noise": "noise rises by {typical:.0%} {place}",
    "clipping": "a further {size:.0f}% of the picture is clipped {place}",
    "crushing": "a further {size:.0f}% of the picture is crushed to black {place}",
    "merging": "tones that no target covers run together {place}, in {size:.0f}% of the picture",
}
PARTS = ("upper left", "top", "upper right", "left", "centre", "right", "lower left", "bottom", "lower right")
TONES, TONE_STARTS = ("shadows", "mid-tones", "highlights"), (0.25, 0.75)
MOST = 0.7
"""The share of a change that must lie in one place for that place to be named."""


@dataclass(frozen=True)
class SideEffect:
    """One visible change to one picture that the job did not aim at."""

    kind: str
    size: float
    """In multiples of what is just visible."""
    place: str
    words: str
    """A whole clause, with the size and the place."""
    cost_of: str | None
    """The job's metric that this is a fair price of. None is harm, which stops the result from shipping."""


def _place(weights: Array, comparison: Comparison, orientation: int) -> str:
    tones = np.bincount(np.digitize(comparison.default.level, TONE_STARTS), weights)
    thirds = 3 * upright(comparison.places, {"origin": 0.5, "size": 2, "orientation": orientation})
    parts = np.bincount(thirds.astype(int) @ (1, 3), weights, 9)
    found = [f"in the {TONES[tones.argmax()]}"] * int(tones.max() > MOST and tones.argmax() != 1)
    if parts.max() > MOST:
        found.append(f"at the {PARTS[parts.argmax()]}")
    elif parts[[0, 2, 6, 8]].sum() > MOST:
        found.append("in the corners")
    return " ".join(found) or "across the frame"


def _said(change: Change, comparison: Comparison, orientation: int) -> SideEffect:
    weights = change.harm**4 / np.sum(change.harm**4)
    place = _place(weights, comparison, orientation)
    typical = weights @ (change.harm * np.ravel(change.visible))
    words = WORDS[change.kind].format(typical=typical, size=change.size, place=place)
    cost_of = change.cost_of if change.size <= change.fair else None
    return SideEffect(change.kind, round(change.size, 2), place, words, cost_of)


def _visible(default: Image, tuned: Image, sample: Sample, intent: Intent) -> list[SideEffect]:
    comparison = Comparison([default], [sample], intent)
    orientation = sample.capture.raw.orientation if sample.capture.raw else 1
    changes = sorted(comparison([tuned]), key=lambda each: (each.size / each.fair, each.size))
    worst = {change.kind: change for change in changes if change.size > 1}
    return [_said(change, comparison, orientation) for change in reversed(worst.values())]


def side_effects(default: Image, tuned: Image, sample: Sample, asked: Collection[str]) -> list[SideEffect]:
    """What `tuned` does to one whole frame beyond what the metrics `asked` aim at. Harm comes first."""
    size = None if sample.target is None else sample.target.shape
    before, after = shrunk(default, size), shrunk(tuned, size)
    effects = _visible(before, after, sample, Intent(asked))
    if size and any(effect.cost_of and effect.size > SOME for effect in effects):
        similarity = metric("ssim", [sample])
        if similarity.score([after]) < similarity.score([before]):
            return _visible(before, after, sample, Intent(asked, nearer=False))
    return effects
