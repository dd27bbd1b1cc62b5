"""Finding, from a search's first trials, the fewest calls that give the same answer as all.

Blends of those trials' errors stand for the settings around them. Some regions give the same answer if the
blend that is best on them is nearly the best on all. docs/checks.md has the method.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.capture import Image, Sample, cropped
from isptune.checks.setup import Setup
from isptune.config.parameter import Params
from isptune.job.run import Run
from isptune.objectives.objective import Objective, metric
from isptune.objectives.pixels import PixelMetric, masked
from isptune.renders.log import Entry
from isptune.renders.renderer import Renders, Request

Grams = NDArray[np.float64]
"""For each region, the inner products of the trials' errors there."""
SPARE_TRIALS, LEAST_TRIALS, MOST_TRIALS = 6, 12, 64
CHOOSING = 0.75
"""The share of the first trials that chooses the regions. The others only test the choice."""
FEWEST_REGIONS, REGIONS_PER_AXIS = 24, 2
REGRET = 0.01
"""The share of the loss that it may cost to save calls: 0.04 dB."""
DRIFT = 0.001
"""The share of its loss that a search may give away, as when it puts a parameter back."""
SLACK, NEGLIGIBLE = 0.02, 2e-4
"""A result may be worse than the best of the first trials by these shares of its loss and the defaults'."""
RIDGE, TINY = 1e-3, 1e-12


def first_trials(run: Run, budget: int) -> int:
    """How many trials are made on all the regions. 0 where every trial is.

    A limit holds a score's level, which differs between regions. Knots and trade-offs have several answers.
    """
    job = run.job
    trials = min(max(len(run.space.free) + SPARE_TRIALS, LEAST_TRIALS), budget // 2, MOST_TRIALS)
    return trials if trials >= LEAST_TRIALS and not (job.limits or job.table or job.tradeoff) else 0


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


def _grams(run: Run, renders: Renders, trials: list[Entry]) -> Grams:
    """Those of the objective."""
    job, samples = run.job, renders.samples
    scorers: dict[str, Any] = {
        name: metric(name, samples[:1], job.metrics.get(name)) for name in job.objective
    }
    found: dict[str, list[tuple[list[float], Grams]]] = {name: [] for name in scorers}
    for call in renders.calls:
        by_region = zip(*(renders.images(Request(t.params, call, t.take)) for t in trials), strict=True)
        for position, images in zip(call, by_region, strict=True):
            for name, scorer in scorers.items():
                found[name].append(_errors(scorer, samples[position], images))
    losses = {
        name: job.objective[name] * scorers[name].loss(np.mean([scores for scores, _ in regions], axis=0))
        for name, regions in found.items()
    }
    best, total = int(np.argmin(sum(losses.values()))), np.zeros(())
    for name, regions in found.items():
        shares = np.array([scorers[name].share(scores[best]) for scores, _ in regions]) + TINY
        grams = np.array([gram / (gram[best, best] + TINY) for _, gram in regions]) * shares[:, None, None]
        total = total + grams * scorers[name].power * losses[name][best] / shares.mean()
    return total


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
    while len(left) > 1:
        tried = [
            (test(regions), number, regions)
            for number, call in enumerate(left)
            for regions in choose.thinned(sorted(taken + call), least)
        ]
        lowest, number, regions = min(tried, default=(math.inf, 0, []))
        if lowest <= REGRET:
            return regions
        taken += left.pop(number)
    return [position for call in calls for position in call]


def _worked(renders: Renders, trials: list[Entry]) -> list[Entry]:
    """Those that were rendered on all the samples."""
    each = ((trial, Request(trial.params, renders.all, trial.take)) for trial in trials)
    return [trial for trial, one in each if not renders.lacks(one) and not renders.get(one, False).error]


def fewest_samples(run: Run, setup: Setup, trials: list[Entry]) -> list[int]:
    """The positions of those that give the same answer as all. Only small crops are dropped."""
    renders, least = setup.renders, max(FEWEST_REGIONS, REGIONS_PER_AXIS * len(run.space.free))
    small = any(region.small for region in setup.profile.regions)
    if not small or len(renders.calls) == 1 or len(worked := _worked(renders, trials)) < LEAST_TRIALS // 2:
        return list(renders.all)
    return fewest(_grams(run, renders, worked[-MOST_TRIALS:]), renders.calls, least)


def holds_on_all(run: Run, setup: Setup, trials: list[Entry], params: Params) -> bool:
    """Whether a result of the fewest regions is, on all of them, as good as the best of the first trials."""
    if len(setup.renders.samples) == len(setup.samples):
        return True
    job, every = run.job, Renders(setup.renderer, setup.samples)
    every.ensure([result := Request(params, every.all)], "check the result")
    objective = Objective(job.objective, [cropped(sample, 0) for sample in setup.samples], job.metrics)
    losses = [
        objective(every.images(Request(t.params, every.all, t.take))).loss for t in _worked(every, trials)
    ]
    images = every.images(result)
    return bool(images) and objective(images).loss <= (1 + SLACK) * min(losses) + NEGLIGIBLE * losses[0]
