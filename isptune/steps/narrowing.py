"""Finding, from a search's first trials, the fewest calls and regions that give the same answer as all.

Blends of those trials' errors stand for the settings around them. Some regions give the same answer if the
blend that is best on them is nearly the best on all. docs/checks.md has the method.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.datasets.regions import cropped
from isptune.job.tuning import Job
from isptune.objectives.objective import Objective, metric
from isptune.objectives.pixels import PixelMetric, masked
from isptune.rig.findings import Findings
from isptune.rig.renders import Renders, Request
from isptune.steps.run import Run

Grams = NDArray[np.float64]
"""For each region, the inner products of the trials' errors there."""
SPARE_TRIALS, LEAST_TRIALS, MOST_TRIALS = 6, 12, 64
CHOOSING = 0.75
"""The share of the first trials that chooses the regions. The others only test the choice."""
FEWEST_REGIONS, REGIONS_PER_AXIS = 24, 2
REGRET, REGRET_FOR_PIXELS = 0.01, 0.002
"""The share of the loss that it may cost to save calls, 0.04 dB, and to save only pixels."""
DRIFT = 0.001
"""The share of its loss that a search may give away, as when it puts a parameter back."""
SLACK, NEGLIGIBLE = 0.02, 2e-4
"""A result may be worse than the best of the first trials by these shares of its loss and the defaults'."""
RIDGE, TINY = 1e-3, 1e-12


def _fewest_regions(run: Run) -> int:
    return max(FEWEST_REGIONS, REGIONS_PER_AXIS * len(run.space.free))


def one_answer(job: Job) -> bool:
    """A limit holds a score's level, which differs between regions. Knots and trade-offs have several."""
    return not (job.limits or job.table or job.tradeoff)


def first_trials(run: Run) -> float:
    """How many trials are made on all the regions. Infinite where every trial is."""
    job, findings = run.job, run.findings
    trials = min(max(len(run.space.free) + SPARE_TRIALS, LEAST_TRIALS), job.budget // 2, MOST_TRIALS)
    possible = findings.samples is None and findings.version > 1 and findings.store.startswith("small")
    wanted = (
        possible and one_answer(job) and trials >= LEAST_TRIALS and len(run.tuning) > _fewest_regions(run)
    )
    return trials if wanted else math.inf


def _errors(scorer: PixelMetric, sample: Sample, images: Sequence[Image]) -> tuple[list[float], Grams]:
    """A region's score in each trial, and the inner products of its errors, scaled to the losses."""
    assert sample.target is not None
    target = masked(sample.target, sample.mask)
    scores, errors = zip(
        *(scorer.compare(masked(i, sample.mask), target, sample.mask) for i in images), strict=True
    )
    rows = np.reshape(errors, (len(images), -1)).astype(float)
    squared = np.maximum([*map(scorer.loss, scores)], 0) ** (1 / scorer.power)
    rows *= np.sqrt(squared / (np.square(rows).sum(1) + TINY))[:, None]
    return [*scores], rows @ rows.T


def _grams(run: Run, numbers: list[int]) -> tuple[Grams, int]:
    """Those of the objective in the trials `numbers`, and the best of these."""
    job, store = run.job, run.tuning
    scorers: dict[str, Any] = {name: metric(name, store[:1], job.metrics.get(name)) for name in job.objective}
    found: dict[str, list[tuple[list[float], Grams]]] = {name: [] for name in scorers}
    for call in store.calls:
        by_region = zip(*(run.trials.images(number, call) for number in numbers), strict=True)
        for position, images in zip(call, by_region, strict=True):
            for name, scorer in scorers.items():
                found[name].append(_errors(scorer, store[position], images))
    losses = {
        name: job.objective[name] * scorers[name].loss(np.mean([scores for scores, _ in regions], axis=0))
        for name, regions in found.items()
    }
    best, total = int(np.argmin(sum(losses.values()))), np.zeros(())
    for name, regions in found.items():
        shares = np.array([scorers[name].share(scores[best]) for scores, _ in regions]) + TINY
        grams = np.array([gram / (gram[best, best] + TINY) for _, gram in regions]) * shares[:, None, None]
        total = total + grams * scorers[name].power * losses[name][best] / shares.mean()
    return total, numbers[best]


class _Regret:
    """What the blend that is best on some regions costs on all, as a share of the best trial's loss."""

    def __init__(self, grams: Grams) -> None:
        losses = np.diag(grams.mean(0))
        best = int(losses.argmin())
        # The best trial's error comes first, and then how each other trial changed it.
        basis = np.eye(len(losses))[[best, *np.delete(range(len(losses)), best)]]
        basis[1:, best] = -1
        self._grams = basis @ grams @ basis.T / (losses[best] + TINY)
        self._all = self._grams.mean(0)
        self._ridge = np.diag(RIDGE * np.diag(self._all)[1:] + TINY)
        self._best = self._blends(self._all)

    def _blends(self, means: Grams) -> NDArray[np.float64]:
        return np.linalg.solve(means[..., 1:, 1:] + self._ridge, -means[..., 1:, :1])[..., 0]

    def _of(self, means: Grams) -> NDArray[np.float64]:
        off = self._blends(means) - self._best
        return np.sum(off @ (self._all[1:, 1:] + self._ridge) * off, axis=-1)

    def __call__(self, regions: list[int]) -> float:
        """With the cost of drifting in the direction that these regions see least of, compared with all."""
        own = self._grams[regions].mean(0)
        unseen = np.linalg.eigvals(np.linalg.solve(own[1:, 1:] + self._ridge, self._all[1:, 1:])).real
        return float(self._of(own) + DRIFT * (unseen.max(initial=1) - 1))

    def thinned(self, regions: list[int], least: int) -> Iterator[list[int]]:
        """Ever fewer of the regions: those that mislead most are left out first."""
        while len(regions) >= least:
            yield regions
            own = self._grams[regions]
            without = self._of((own.sum(0) - own) / (len(own) - 1))
            regions = np.delete(regions, without.argsort()[: len(regions) // least]).tolist()


def fewest(grams: Grams, calls: list[list[int]], least: int) -> list[int]:
    """At `least` so many regions, from as few calls as will do. The call that helps most is added first."""
    early = math.ceil(CHOOSING * grams.shape[1])
    choose, test = _Regret(grams[:, :early, :early]), _Regret(grams)
    left, taken = list(calls), list[int]()
    while left:
        allowed = REGRET if len(left) > 1 else REGRET_FOR_PIXELS
        tried = [
            (test(regions), number, regions)
            for number, call in enumerate(left)
            for regions in choose.thinned(sorted(taken + call), least)
        ]
        lowest, number, _ = min(tried, default=(math.inf, 0, []))
        if lowest <= allowed:
            near = max(lowest, REGRET_FOR_PIXELS)
            return min((regions for regret, _, regions in tried if regret <= near), key=len)
        taken += left.pop(number)
    return sorted(taken)


def narrow(run: Run) -> Findings:
    """Take up the fewest regions, with the trials so far. The findings that say so are yet to be saved."""
    every, store = run.trials, run.tuning
    worked = [number for number, record in enumerate(every.records) if not record.error]
    grams, best = _grams(run, worked[-MOST_TRIALS:])
    samples = fewest(grams, store.calls, _fewest_regions(run))
    findings = replace(run.findings, samples=samples, to_beat=best)
    run.adopt(findings)
    for number in range(len(run.trials.records), len(every.records)):
        record = every.records[number]
        run.trials.append(record, [] if record.error else every.images(number, samples))
    return findings


def on_all(run: Run, params: Params) -> list[Image]:
    """A trial's images of all the regions, rendered now if it had only some. Empty if there are none."""
    store = run.tuning_store(run.findings.store)
    every = run.trials_on(store)
    for number, record in enumerate(every.records):
        if record.params == params and not record.error:
            return every.images(number)
    if len(run.tuning) == len(store):
        return []
    renders = Renders(run.journal("journal", store.inputs, "results"), store)
    request = Request(params, [*range(len(store))])
    renders.ensure(run.rig, [request], "check the result")
    return renders.images(request)


def holds_on_all(run: Run, params: Params) -> bool:
    """Whether a result of the fewest regions is, on all of them, as good as the best of the first trials."""
    job, store = run.job, run.tuning_store(run.findings.store)
    if len(run.tuning) == len(store) or run.findings.to_beat >= job.budget:
        return True
    objective = Objective(job.objective, [cropped(sample, 0) for sample in store], job.metrics)
    start, to_beat = (objective(run.trials_on(store).images(n)).loss for n in (0, run.findings.to_beat))
    images = on_all(run, params)
    return bool(images) and objective(images).loss <= (1 + SLACK) * to_beat + NEGLIGIBLE * start
