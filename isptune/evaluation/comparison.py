"""Settings side by side on whole pictures. `evaluate` and `compare` both rest on this."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isptune.errors import IsptuneError
from isptune.evaluation.heldout import Batch, HeldOut, Settings
from isptune.evaluation.limits import escapes, read_limits
from isptune.evaluation.scoring import WHOLE, Scores
from isptune.objectives.goal import Goal
from isptune.objectives.interval import paired_gain
from isptune.objectives.objective import metric_class
from isptune.objectives.side_effects import SideEffect, side_effects
from isptune.regions.frames import Frame
from isptune.search.result import Reading

LOSS = "loss"
"""The objective, among the metrics. For a job with only limits, it is 1 less the narrowest margin."""


class Seen(NamedTuple):
    picture: str
    effect: SideEffect


@dataclass(frozen=True)
class Scored:
    overall: dict[str, float]
    """Each metric over the held-out pictures."""
    by_picture: dict[str, NDArray[np.float64]]
    """NaN where a picture has no score of its own."""
    noise: float
    """The standard error of the overall loss, from repeated captures. 0 where there were none."""
    readings: list[Reading]
    side_effects: list[Seen]
    """Against the first setting."""
    figures: dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    pictures: list[Frame]
    """The held-out ones."""
    objective: dict[str, float]
    settings: dict[str, Scored]
    higher_is_better: dict[str, bool]
    notes: list[str]

    def gains(self, setting: str, reference: str = "default") -> dict[str, dict[str, Any]]:
        """Each metric's change, with its interval."""
        before, after = self.settings[reference], self.settings[setting]
        scenes, names = [frame.scene for frame in self.pictures], [frame.item[0] for frame in self.pictures]
        return {
            name: paired_gain(
                score - before.overall[name], after.by_picture[name] - before.by_picture[name], scenes, names
            )
            for name, score in after.overall.items()
        }

    @property
    def worse(self) -> NDArray[np.bool_]:
        """The pictures whose loss the tuned setting raises."""
        return self.settings["tuned"].by_picture[LOSS] > self.settings["default"].by_picture[LOSS]


def _side_effects(batch: Batch, settings: Settings, goal: Goal) -> Iterator[tuple[str, Seen]]:
    """One for each setting, picture and kind. The points of a trade-off are not looked at."""
    (_, baseline), *others = ((name, at) for name, at in settings.items() if not name.startswith("point "))
    asked = [*goal.objective, *goal.limits]
    for number, picture in enumerate(batch.pictures):
        before = batch.images(number, baseline)
        for name, at in (other for other in others if other[1](picture.columns) != baseline(picture.columns)):
            after = batch.images(number, at)
            found = (
                side_effects(before[one], after[one], one, asked) for one in picture.shown if before and after
            )
            largest = {
                effect.kind: effect for effect in sorted(chain(*found), key=lambda effect: effect.size)
            }
            yield from ((name, Seen(picture.name, effect)) for effect in largest.values())


def _failures(preview: Batch, settings: Settings) -> Iterator[str]:
    for name, at in settings.items():
        if error := preview.renders.get(preview.request(0, at), pixels=False).error:
            cause = str(error).splitlines()[0]
            yield f"The ISP fails on the preview {preview.pictures[0].name} at the {name} setting: {cause}"
            return


def _scored(held: HeldOut, scores: Scores, goal: Goal, setting: str, readings: list[Reading]) -> Scored:
    takes = {name: scores.over(setting, name, range(held.count), True) for name in scores.names}
    takes = {name: each for name, each in takes.items() if np.isfinite(each).all()}
    if lacking := [name for name in goal.objective if name not in takes]:
        raise IsptuneError(f"objective: {lacking[0]} cannot be scored on the held-out captures")
    by_picture = {name: scores.tables[setting, name, WHOLE][:, : held.count].mean(0) for name in takes}

    def loss(values: Mapping[str, Any]) -> Any:
        losses = {name: np.vectorize(scores.losses[name], [float])(values[name]) for name in goal.objective}
        return sum((weight * losses[name] for name, weight in goal.objective.items()), 0.0)

    overall = {name: float(each.mean()) for name, each in takes.items()}
    margin = min((reading.margin for reading in readings), default=0)
    overall[LOSS] = float(loss(overall)) if goal.objective else 1 - margin
    by_picture[LOSS] = loss(by_picture) + np.zeros(held.count)
    losses = np.atleast_1d(loss(takes))
    noise = float(losses.std(ddof=1) / np.sqrt(len(losses))) if len(losses) > 1 else 0
    return Scored(overall, by_picture, noise, readings, [], scores.figures[setting])


def _compared(
    held: HeldOut, settings: Settings, goal: Goal, tuning: Mapping[str, Sequence[Reading]]
) -> Comparison:
    scores, seen, notes = Scores(held, settings, goal), list[tuple[str, Seen]](), list[str]()
    for numbers in [[*range(len(held.listed))]] if scores.as_a_set else held.groups():
        batch = held.batch(numbers, settings)
        scores.add(numbers, batch)
        seen += _side_effects(batch, settings, goal)
        del batch  # The next one needs the memory.
    for preview in held.previews(settings):
        notes += _failures(preview, settings)
        seen += _side_effects(preview, settings, goal)
    results = {}
    for name in settings:
        readings = read_limits(held, scores, goal, name, tuning.get(name, ()))
        effects = [one for setting, one in seen if setting == name]
        results[name] = replace(_scored(held, scores, goal, name, readings), side_effects=effects)
    scored = results[scores.baseline].overall
    higher = {name: name != LOSS and metric_class(name).higher_is_better for name in scored}
    notes += escapes(held, scores, goal)
    return Comparison(held.listed[: held.count], goal.objective, results, higher, notes)


def compare_settings(
    held: HeldOut, settings: Settings, goal: Goal, tuning: Mapping[str, Sequence[Reading]] | None = None
) -> Comparison:
    """The first of the `settings` is the baseline. `tuning` has their limits on the tuning samples.

    After new renders on a user's ISP, the picture on which the settings differ most is captured again.
    """
    cache, notes = held.renderer.cache, list[str]()
    assert cache is not None
    while True:
        stored = len(cache)
        comparison = _compared(held, settings, goal, tuning or {})
        first_metric = [next(iter(one.by_picture.values())) for one in comparison.settings.values()]
        decisive = int(np.nan_to_num(np.ptp(first_metric, axis=0)).argmax())
        if len(cache) == stored or held.repeats(settings, decisive):
            return replace(comparison, notes=comparison.notes + notes)
        cache.void(len(cache))
        if notes:
            raise IsptuneError("the ISP's held-out frames do not repeat: the rig drifts or drops frames")
        notes = ["A held-out frame did not repeat, so all of them were captured again."]
