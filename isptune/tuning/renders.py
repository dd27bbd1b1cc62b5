"""Settings that are known in advance, rendered once and kept in a journal."""

import json
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, TrialError
from isptune.progress import progress
from isptune.tuning.journal import Journal
from isptune.tuning.rig import Rendered, Rig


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
        self._numbers = {
            Request(record.params, record.samples or []).key: number
            for number, record in enumerate(journal.records)
        }

    def ensure(
        self,
        rig: Rig,
        requests: Iterable[Request],
        label: str,
        fatal: Callable[[TrialError], IsptuneError] | None = None,
    ) -> None:
        """Render what is missing. A failure is recorded; with `fatal`, it is raised and not recorded."""
        missing = {request.key: request for request in requests if request.key not in self._numbers}
        waiting = list(missing.values())[::-1]
        flying: dict[Future[Rendered], Request] = {}
        with progress(label, len(waiting), "render") as bar:
            while waiting or flying:
                while waiting and len(flying) < rig.width:
                    request = waiting.pop()
                    flying[rig.submit(request.params, [self.samples[i] for i in request.samples])] = request
                for future in wait(flying, return_when=FIRST_COMPLETED).done:
                    request, rendered = flying.pop(future), future.result()
                    if rendered.error and fatal:
                        raise fatal(rendered.error)
                    self._numbers[request.key] = len(self.journal.records)
                    self.journal.append(rendered.record(*request), rendered.images)
                    bar.update()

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
