"""Settings that are known in advance, rendered once and kept in a journal."""

import json
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, TrialError
from isptune.progress import progress
from isptune.rig.journal import Journal
from isptune.rig.outage import STREAK, give_back, last_failures
from isptune.rig.rig import Rendered, Rig


def failed_at_start(error: TrialError) -> IsptuneError:
    return IsptuneError(f"the ISP fails at its starting values: {error}")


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
        rig: Rig,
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
        flying: dict[Future[Rendered], Request] = {}
        with progress(label, len(waiting), "render") as bar:
            while True:
                doubt = start and last_failures(self.journal.records) >= (STREAK if waiting else 1)
                while waiting and not doubt and len(flying) < rig.width:
                    request = waiting.pop()
                    flying[self._submit(rig, request)] = request
                if flying:
                    for future in wait(flying, return_when=FIRST_COMPLETED).done:
                        request, rendered = flying.pop(future), future.result()
                        if rendered.error and fatal:
                            raise fatal(rendered.error)
                        self._keep(request, rendered)
                        bar.update()
                elif start and doubt:
                    rendered = self._submit(rig, start).result()
                    if rendered.error:
                        raise give_back(self.journal, rendered.error, last_failures(self.journal.records))
                    self._keep(start, rendered)
                else:
                    return

    def _submit(self, rig: Rig, request: Request) -> Future[Rendered]:
        return rig.submit(request.params, [self.samples[i] for i in request.samples])

    def _keep(self, request: Request, rendered: Rendered) -> None:
        self._numbers.setdefault(request.key, len(self.journal.records))
        self.journal.append(rendered.record(*request), rendered.images)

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
