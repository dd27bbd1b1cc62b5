"""A run's tuning crops, from which the page learns the ISP's effects, and on which it scores a setting."""

from functools import cached_property
from typing import Any

from isptune.config.parameter import Params
from isptune.objectives.objective import Objective
from isptune.preview.looks import Steering
from isptune.preview.preview import Preview, proxy_of
from isptune.proxies.transfer.scenes import scenes_of
from isptune.report.scores import limit_text, tone
from isptune.report.words import change, label, score, unit
from isptune.search.effects import learned, stored_effects
from isptune.search.stored import StoredRun
from isptune.space import Space


class Crops:
    """Those at some `positions`, or all. They have been rendered at the setting `best`."""

    def __init__(self, stored: StoredRun, space: Space, best: Params, positions: list[int] | None) -> None:
        own = positions or range(len(stored.views))
        self._goal, self.samples = stored.goal, [stored.samples[n] for n in own]
        self.renders = renders = stored.renders([stored.views[n] for n in own])
        effects = stored_effects(stored.folder)
        if positions or len(stored.cache) or not effects:  # Those do not know these renders.
            effects = learned(space, best, self.samples, renders, effects)
        pictures = [render for render in renders if render.params == best][-1].images()
        self.preview = Preview(proxy_of(effects), space, best, scenes_of(self.samples, pictures), renders)

    @cached_property
    def steering(self) -> Steering:
        return Steering(self.preview)

    def looks(self, params: Params, reference: Params) -> Any:
        """How many steps each look's measure lies from that of the `reference`."""
        after, before = (self.steering.read(one) for one in (params, reference))
        return after - before

    @cached_property
    def _objective(self) -> Objective:
        goal, usual = self._goal, ["psnr"] * (self.samples[0].target is not None)
        plain = {name: 1.0 for name in [*usual, *goal.objective, *goal.metrics] if name not in goal.limits}
        objective = Objective(plain, self.samples, goal.metrics, goal.limits, measurable=False)
        objective.set_baseline(self.renders[0].images())
        return objective

    @cached_property
    def _best_scores(self) -> dict[str, float]:
        return self._objective(self.preview.best_images).scores

    def scores(self, params: Params, tuned: Params) -> list[dict[str, Any]]:
        """Each metric and each line of the spec, with its change from `tuned`. Those that fail come first."""
        objective, preview = self._objective, self.preview
        now = objective(preview.predict(params)).scores
        before = self._best_scores if tuned == preview.best else objective(preview.predict(tuned)).scores

        def row(name: str, metric: str, text: str, met: bool | None) -> dict[str, Any]:
            shown, difference = score(now[name], metric), now[name] - before[name]
            moved = "" if shown == score(before[name], metric) else change(difference, metric)
            colour = tone(difference, objective.metrics[metric].higher_is_better)
            return {
                "name": text,
                "metric": metric,
                "score": shown,
                "change": moved,
                "tone": colour,
                "met": met,
            }

        rows = [row(name, name, label(name) + unit(name), None) for name in objective.weights]
        several = len({line.where for line in objective.lines}) > 1
        for line in objective.lines:
            text = limit_text(vars(line.limit) | {"metric": line.metric, "where": several and line.where})
            rows.append(row(line.name, line.metric, text, line.limit.met(now[line.name])))
        return sorted(rows, key=lambda one: one["met"] is not False)
