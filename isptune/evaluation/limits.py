"""A job's limits on the compared pictures, line by line."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from isptune.errors import IsptuneError
from isptune.evaluation.heldout import HALVES, HeldOut
from isptune.evaluation.scoring import WHOLE, Scores
from isptune.objectives.goal import Goal
from isptune.objectives.limits import Line, spec_lines
from isptune.report.words import label, listed
from isptune.search.result import Reading


def _lines(held: HeldOut, goal: Goal) -> Iterator[Line]:
    """A chart capture whose gain or light is not known is held to every limit that it might come under."""
    for name, limits in goal.limits.items():
        for limit in limits:
            assumed = {column: span[0] for column, span in limit.spans.items()}
            charts = [(assumed | frame.columns, {"shot": frame.item[0]}) for frame in held.listed]
            pictures = (
                charts if "shot" in held.listed[0].labels else [(one.columns, {}) for one in held.listed]
            )
            yield from spec_lines({name: [limit]}, pictures)


def _failing(reading: Reading, part: str, score: float) -> Reading:
    """A line passes only if it does on the tuning and the held-out regions alike."""
    remark = f"it is {score:.4g} on the {part} regions"
    return replace(reading, passed=False, remark=remark) if reading.passed else reading


def read_limits(
    held: HeldOut, scores: Scores, goal: Goal, setting: str, tuning: Sequence[Reading]
) -> list[Reading]:
    """`tuning` are the lines as the search saw them. Charts that were rendered whole do not need those."""
    readings = []
    for line in _lines(held, goal):
        every = len(line.samples) == len(held.listed)
        before, takes = (
            scores.over(one, line.metric, line.samples, every) for one in (scores.baseline, setting)
        )
        if not np.isfinite(before).all():
            continue  # `escapes` names it.
        if not np.isfinite(takes).all():
            raise IsptuneError(
                f"limits.{line.metric}: it is not finite at the {setting} setting {line.where}"
            )
        reading = Reading.of(line, takes.tolist(), min(line.samples) < held.count)
        for half in HALVES:
            score = float(scores.tables[setting, line.metric, half][:, line.samples[0]].mean())
            reading = (
                _failing(reading, half, score)
                if np.isfinite(score) and not line.limit.met(score)
                else reading
            )
        readings.append(reading)
    for other in () if held.on_frames and "shot" in held.listed[0].labels else tuning:
        if all(reading.line != other.line for reading in readings):
            readings.append(other)
        elif not other.passed:
            readings = [_failing(r, "tuning", other.score) if r.line == other.line else r for r in readings]
    return sorted(readings, key=lambda reading: list(goal.limits).index(reading.metric))


def escapes(held: HeldOut, scores: Scores, goal: Goal) -> Iterator[str]:
    """Sentences that name each picture on which a limit could not be judged as it was stated."""
    names = [frame.item[0] for frame in held.listed]
    unmeasured: dict[str, dict[str, None]] = {}
    for line in (line for line in _lines(held, goal) if line.where in names):
        if np.isnan(scores.tables[scores.baseline, line.metric, WHOLE][0, line.samples[0]]):
            unmeasured.setdefault(line.metric, {})[line.where] = None
    for metric, shots in unmeasured.items():
        yield f"{label(metric)} cannot be measured in {listed([*shots])}, so its limit is not judged there."
    spans = (limit.spans for limits in goal.limits.values() for limit in limits)
    for column in dict.fromkeys(column for span in spans for column in span):
        if lacking := [frame for frame in held.listed if column not in frame.columns]:
            result = "are held to every limit" if "shot" in lacking[0].labels else "escape the limits"
            named = listed([frame.item[0] for frame in lacking])
            yield f"The {label(column)} of {named} is not known. Such captures {result} by {label(column)}."
