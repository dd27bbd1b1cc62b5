"""Settings that are known in advance, rendered once and kept in a journal."""

import json
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, TrialError
from isptune.progress import progress
from isptune.rig.compression import rounded
from isptune.rig.journal import Journal
from isptune.rig.outage import STREAK, give_back, last_failures
from isptune.rig.rig import Rendered, Rig

LARGE = 1_000_000
"""Values. A smaller render takes too little room to be worth rounding."""


def failed_at_start(error: TrialError) -> IsptuneError:
    return IsptuneError(f"the ISP fails at its starting values: {error}")


@dataclass
class MissingRender(Exception):
    """A run with no ISP of its own needs `params` rendered on `samples`, and passed to `keep`."""

    params: Params
    samples: Sequence[Sample]
    keep: Callable[[Rendered], None]


class Request(NamedTuple):
    params: Params
    samples: list[int]

    @property
    def key(self) -> str:
        return json.dumps([self.params, self.samples], sort_keys=True)


class Renders:
    def __init__(self, journal: Journal, samples: Sequence[Sample]) -> None:
        self.journal = journal
        self.samples = samples
        self._numbers: dict[str, int] = {}
        for number, record in enumerate(journal.records):
            self._numbers.setdefault(Request(record.params, record.samples or []).key, number)

    def ensure(
        self,
        rig: Rig | None,
        requests: Iterable[Request],
        label: str,
        fatal: Callable[[TrialError], IsptuneError] | None = None,
        start: Request | None = None,
    ) -> None:
        """Render what is missing. A failure is recorded; with `fatal`, it is raised and not recorded.

        `start` works on a sound rig. It is tried after a streak of failures, and if the last render fails.
        """
        missing = {request.key: request for request in requests if request.key not in self._numbers}
        waiting = list(missing.values())[::-1]
        flying: dict[Future[Rendered], Callable[[Rendered], None]] = {}

        def submit(request: Request, fatal: Callable[[TrialError], IsptuneError] | None) -> None:
            samples, keep = [self.samples[i] for i in request.samples], partial(self._keep, request, fatal)
            if rig is None:
                raise MissingRender(request.params, samples, keep)
            flying[rig.submit(request.params, samples)] = keep

        with progress(label, len(waiting), "render") as bar:
            while True:
                failures = last_failures(self.journal.records)
                doubt = start and failures >= (STREAK if waiting else 1)
                while waiting and not doubt and len(flying) < (rig.width if rig else 1):
                    submit(waiting.pop(), fatal)
                if start and doubt and not flying:
                    submit(start, partial(give_back, self.journal, failures=failures))
                if not flying:
                    return
                for future in wait(flying, return_when=FIRST_COMPLETED).done:
                    flying.pop(future)(future.result())
                    bar.update()

    def _keep(
        self, request: Request, fatal: Callable[[TrialError], IsptuneError] | None, rendered: Rendered
    ) -> None:
        if rendered.error and fatal:
            raise fatal(rendered.error)
        self._numbers.setdefault(request.key, len(self.journal.records))
        exact = self.journal.exact or sum(image.size for image in rendered.images) < LARGE
        images = rendered.images if exact else [*map(rounded, rendered.images)]
        self.journal.append(rendered.record(*request), images)

    def number(self, request: Request) -> int:
        """The place in the journal of a request that has been rendered."""
        if request.key not in self._numbers:
            raise IsptuneError(
                f"{self.journal.path}: a render is missing; run or pull the stage that makes it"
            )
        return self._numbers[request.key]

    def images(self, request: Request) -> list[Image]:
        """An image for each sample, or none if the ISP failed."""
        return self.journal.images(self.number(request))
