"""Rendering settings on the held-out samples, and scoring them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain, cycle, groupby, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.datasets.regions import cropped
from isptune.errors import IsptuneError, TrialError
from isptune.objectives import METRICS
from isptune.objectives.base import Metric, NoRegions
from isptune.objectives.objective import metric, metric_class
from isptune.rig.findings import Reference
from isptune.rig.renders import Renders, Request
from isptune.rig.signature import Signature, distance, signature
from isptune.rig.watch import has_changed
from isptune.steps.forms import proved_on_frames
from isptune.steps.run import Run

BATCH_PIXELS = 2_000_000
Setting = Callable[[dict[str, float]], Params]
"""The parameters for a shot with these columns. Only a gain table looks at them."""


@dataclass(frozen=True)
class Scored:
    overall: dict[str, float]
    """Each metric over the whole set, and the objective as `loss`."""
    each: dict[str, NDArray[np.float64]]
    """The same for each sample; NaN where it has no score of its own."""


class HeldOut:
    """Works in batches, so that memory does not grow with the set. Every render is kept in a journal."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.store = run.store("test")
        self.renders = Renders(run.journal("heldout", self.store.inputs), self.store)
        job, first = run.job, self.store.entries[0]
        basic = ["psnr", "ssim"] if first["target"] else []
        self.metrics = list(dict.fromkeys([*basic, *job.scored]))
        self.higher_is_better = {name: metric_class(name).higher_is_better for name in self.metrics}
        self.notes: list[str] = []
        """Sentences for the verdict about how the held-out renders were made."""
        self.scorers: dict[str, Metric] = {}
        self.figures: dict[str, dict[str, Any]] = {}
        """By metric and setting, what the report draws. `score` fills in both."""
        own = (metric_class(name) for name in self.metrics if name not in METRICS)
        self._as_a_set = bool(first["labels"]) or any(kind.score is not Metric.score for kind in own)
        self._batches = list(self._batched())

    def _batched(self) -> Iterator[list[int]]:
        batch: list[int] = []
        pixels = 0
        for call in self.store.calls:
            batch += call
            pixels += self.store.pixels(batch[-1])
            if pixels >= BATCH_PIXELS or self.run.findings.varies:
                yield batch
                batch, pixels = [], 0
        if batch:
            yield batch

    def _requests(self, setting: Setting, batch: list[int]) -> list[Request]:
        groups = groupby(batch, lambda i: setting(self.store.entries[i]["columns"]))
        return [Request(params, list(group)) for params, group in groups]

    def _failure(self, where: str, error: TrialError) -> IsptuneError:
        larger = proved_on_frames(self.run.job.isp) and self.store.pixels(0) > self.run.tuning.pixels(0)
        advice = " (they are whole frames; isp.whole_frames: false crops them)" if larger else ""
        return IsptuneError(f"the ISP fails on the held-out scenes{advice}{where}: {error}")

    def _render_each(self, settings: dict[str, Setting]) -> None:
        for name, setting in settings.items():
            self.renders.ensure(
                self.run.rig,
                (request for batch in self._batches for request in self._requests(setting, batch)),
                f"held-out scenes, {name}",
                partial(self._failure, f" at the {name} setting"),
            )

    def _in_turn(self, settings: dict[str, Setting]) -> list[list[Request]]:
        """Each frame's requests. The order alternates, so that a steady drift favours no setting."""
        orders = cycle([list(settings.values()), list(settings.values())[::-1]])
        return [
            list({request.key: request for each in order for request in self._requests(each, batch)}.values())
            for batch, order in zip(self._batches, orders, strict=False)
        ]

    def _render_in_turn(self, settings: dict[str, Setting]) -> None:
        """These settings have a journal of their own, and a frame that was left half done is done again."""
        turns = self._in_turn(settings)
        journal = self.run.journal("heldout", self.store.inputs, turns)
        if not self.run.driven:
            done = max(end for end in accumulate(map(len, turns), initial=0) if end <= len(journal.records))
            journal.void(len(journal.records) - done)
        self.renders = Renders(journal, self.store)
        self.renders.ensure(self.run.rig, chain(*turns), "held-out scenes", partial(self._failure, ""))

    def _stored(self, setting: Setting, call: list[int]) -> Signature:
        return signature([self.image(setting, sample) for sample in call])

    def _repeats(self, settings: dict[str, Setting]) -> bool:
        """Capture again where two settings differ most, as one bad frame there would decide the verdict."""
        first, *others = settings.values()
        gaps = [
            (distance(self._stored(first, call), self._stored(other, call))[0], other, call)
            for call in self.store.calls
            for other in others
        ]
        gap, other, call = max(gaps, key=lambda each: each[0], default=(0, first, []))
        # Without their labels, all of their pixels are compared, as all are kept.
        samples, probe = [replace(self.store[i], labels={}) for i in call], self.run.probe()
        for setting in (other, first) if gap else ():
            known = Reference(setting(samples[0].columns), [self._stored(setting, call)])
            with suppress(TrialError):
                if has_changed(probe, known, samples, self.run.findings.noise):
                    return False
        return True

    def render(self, settings: dict[str, Setting]) -> None:
        """Render what is missing, and on a user's rig see that it can be repeated."""
        run, rig = self.run, self.run.rig
        for last in (False, True):
            calls = rig.calls if rig else 0
            (self._render_in_turn if run.findings.varies else self._render_each)(settings)
            if not (rig and run.watch) or rig.calls == calls:
                break
            if len(self.store.calls) > 1 or run.identity.files_changed():
                run.watch.repeat([0])
            if self._repeats(settings):
                break
            journal = self.renders.journal
            journal.void(len(journal.records))
            if last:
                raise IsptuneError("the ISP's held-out frames do not repeat: the rig drifts or drops frames")
            self.renders = Renders(journal, self.store)
            self.notes = ["A held-out frame did not repeat, so all of them were captured again."]

    def image(self, setting: Setting, sample: int) -> Image:
        batch = next(batch for batch in self._batches if sample in batch)
        request = next(request for request in self._requests(setting, batch) if sample in request.samples)
        return self.renders.journal.image(self.renders.number(request), request.samples.index(sample))

    def _scorers(self, samples: list[Sample]) -> dict[str, Metric]:
        """A limit that the held-out shots have no regions for is left out, and judged as it was tuned."""
        job, scorers = self.run.job, {}
        for name in self.metrics:
            try:
                scorers[name] = metric(name, samples, job.metrics.get(name))
            except NoRegions:
                if name in job.objective:
                    raise
        self.metrics = list(scorers)
        self.higher_is_better = {name: self.higher_is_better[name] for name in scorers}
        return scorers

    def _pooled(self, key: str, scores: list[float]) -> tuple[list[float], float]:
        """Each crop with its frame's score, and the frames' mean. A mean of PSNRs would favour flat crops."""
        frames = np.unique([entry["name"] for entry in self.store.entries], return_inverse=True)[1]
        values = 10 ** (np.array(scores) / -10) if key == "psnr" else np.array(scores)
        means = np.array([np.nanmean(values[frames == frame]) for frame in range(frames.max() + 1)])
        means = -10 * np.log10(means) if key == "psnr" else means
        return means[frames].tolist(), float(np.nanmean(means))

    def score(self, settings: dict[str, Setting]) -> dict[str, Scored]:
        job = self.run.job
        each: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in settings}
        overall: dict[str, dict[str, float]] = {name: {} for name in settings}
        # A metric such as mAP is no mean over samples, so those that may have one are scored at once.
        for batches in [self._batches] if self._as_a_set else [[batch] for batch in self._batches]:
            # Cut down, so that the scorers do not keep whole frames in memory.
            samples = [cropped(self.store[i], 0) for batch in batches for i in batch]
            self.scorers = scorers = self._scorers(samples)
            for name, setting in settings.items():
                requests = [request for batch in batches for request in self._requests(setting, batch)]
                images = [image for request in requests for image in self.renders.images(request)]
                for key, scorer in scorers.items():
                    if name == "default":
                        scorer.set_baseline(images)
                    if name in ("default", "tuned") and (figures := scorer.figures(images)):
                        self.figures.setdefault(key, {})[name] = figures
                    each[name][key].extend(scorer.scores(images))
                    mean = np.nanmean(each[name][key]) if not self._as_a_set else scorer.score(images)
                    overall[name][key] = float(mean)

        if self.store.summary.get("pooled"):
            for name, key in product(settings, scorers):
                each[name][key], mean = self._pooled(key, each[name][key])
                if key in METRICS or not self._as_a_set:
                    overall[name][key] = mean

        def loss(scores: dict[str, float]) -> float:
            return sum(weight * scorers[key].loss(scores[key]) for key, weight in job.objective.items())

        result = {}
        for name, columns in each.items():
            rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
            arrays = {
                key: np.array(values) for key, values in (columns | {"loss": [*map(loss, rows)]}).items()
            }
            result[name] = Scored(overall[name] | {"loss": float(loss(overall[name]))}, arrays)
        return result
