"""Counts an optimiser's trials and seconds, and scores its recommendation at checkpoints."""

import math
import resource
import time
from collections.abc import Callable
from typing import Any

from benchmarks.trials.jobs import Job
from isptune.capture import Image
from isptune.config.parameter import Params

COLUMNS = ("trials", "seconds", "held_out", "tuning")
CHECKPOINTS = (1, 10, 15, 25, 35, 50, 70, 100, 140, 200, 300, 400, 600, 1000, 1500, 2000, 3000)


class Spent(BaseException):
    """The budget is used up. It is no Exception, so that no optimiser takes it for a failed trial."""


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


class Recorder:
    """Stands between an optimiser and a job. Scoring on the held-out crops is not on the clock."""

    def __init__(self, job: Job, budget: int) -> None:
        self.job, self.budget, self.trials = job, budget, 0
        self.curve: dict[str, list[Any]] = {column: [] for column in COLUMNS}
        self.recommend: Callable[[], Params] = lambda: self.best
        """The setting that a user would take away now."""
        self.best, self._best_loss = job.space.defaults, math.inf
        self._quality: dict[str, list[float]] = {}
        job.objective(job.render(job.tuning, job.space.defaults))  # Loads kernels and weights.
        self._start = cpu_seconds()

    def render(self, params: Params) -> list[Image]:
        """Run one trial. The one before it is marked only now, once the optimiser has digested it."""
        if self.trials in CHECKPOINTS or self.trials == self.budget:
            self.mark(self.recommend())
        if self.trials == self.budget:
            raise Spent
        self.trials += 1
        return self.job.trial(params)

    def evaluate(self, params: Params) -> tuple[float, list[Image]]:
        """Run and score one trial, and remember the best."""
        images = self.render(params)
        loss = self.job.loss(images)
        if loss < self._best_loss:
            self.best, self._best_loss = params, loss
        return loss, images

    def mark(self, params: Params) -> None:
        now = cpu_seconds()
        if repr(params) not in self._quality:
            self._quality[repr(params)] = [
                round(self.job.quality(params, tuning), 3) for tuning in (False, True)
            ]
        point = self.trials, round(now - self._start, 2), *self._quality[repr(params)]
        for column, value in zip(self.curve.values(), point, strict=True):
            column.append(value)
        self._start += cpu_seconds() - now
