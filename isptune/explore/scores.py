"""The job's metrics on the tuning crops, for any pictures of them."""

from collections.abc import Sequence
from typing import Any

from isptune.capture import Image, Sample
from isptune.objectives.goal import Goal
from isptune.objectives.objective import Objective
from isptune.report.scores import limit_text, tone
from isptune.report.words import change, label, score, unit


class Scores:
    def __init__(self, goal: Goal, samples: Sequence[Sample], first: list[Image], best: list[Image]) -> None:
        """`first` and `best` are the renders of the starting and the best setting."""
        usual = ["psnr"] if samples[0].target is not None else []
        self._plain = dict.fromkeys([*usual, *goal.objective, *goal.metrics], 1.0)
        self._plain = {name: weight for name, weight in self._plain.items() if name not in goal.limits}
        self._objective = Objective(self._plain, samples, goal.metrics, goal.limits, measurable=False)
        self._objective.set_baseline(first)
        self._best = self._objective(best).scores

    def _row(self, name: str, metric: str, text: str, now: float, met: bool | None) -> dict[str, Any]:
        difference = now - self._best[name]
        same = score(now, metric) == score(self._best[name], metric)
        return {
            "name": text,
            "score": score(now, metric),
            "change": "" if same else change(difference, metric),
            "tone": tone(difference, self._objective.metrics[metric].higher_is_better),
            "met": met,
        }

    def rows(self, images: Sequence[Image]) -> list[dict[str, Any]]:
        """Each metric and each line of the spec, with its change from the best setting."""
        scores = self._objective(images).scores
        rows = [self._row(name, name, label(name) + unit(name), scores[name], None) for name in self._plain]
        several = len({line.where for line in self._objective.lines}) > 1
        for line in self._objective.lines:
            text = limit_text({"metric": line.metric, "min": line.limit.min, "max": line.limit.max})
            text += f" in {line.where}" if line.where and several else ""
            now = scores[line.name]
            rows.append(self._row(line.name, line.metric, text, now, line.limit.met(now)))
        return rows
