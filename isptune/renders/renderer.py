"""Getting renders: from the cache, and only what it lacks from the rig."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile
from typing import Any, NamedTuple

from isptune.capture import Image, Sample
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, TrialError
from isptune.progress import progress
from isptune.renders.cache import Cache, scored_part, setting_key, view
from isptune.renders.compression import rounded
from isptune.rig.manual import MissingRender
from isptune.rig.rig import Rendered, Rig
from isptune.rig.shots import calls_of
from isptune.rig.worker import NO_DELAY, Delay

STREAK = 8
"""After this many failures in a row, the first setting is tried again to see whether the rig is down."""
Fatal = Callable[[TrialError], Exception]
"""Makes the error that ends a run from a render's failure."""


def failed_at_start(error: TrialError) -> IsptuneError:
    return IsptuneError(f"the ISP fails at its starting values: {error}")


def last_failures(attempts: Sequence[Any]) -> int:
    return len(list(takewhile(lambda attempt: attempt.error, reversed(attempts))))


@dataclass(frozen=True)
class Renderer:
    """An ISP in one state, and how to drive it."""

    rig: Rig | None
    """None where a person renders. A render that the cache lacks then raises `MissingRender`."""
    cache: Cache | None
    told: Callable[[Sample], object] = lambda _: None
    """What the ISP is told about a sample, besides its capture."""
    delay: Delay = NO_DELAY
    watch: Callable[[bool], None] | None = None
    """Called before each render, and with True after a doubtful frame. With one, such frames are retaken."""
    exact: bool = False
    """If not, renders are rounded to 16 bits before they are stored and scored."""

    def rig_is_down(self, failures: int, error: TrialError) -> IsptuneError:
        """Forget the last `failures`, which were not their settings' fault, and say why the run ends."""
        if self.cache is not None:
            self.cache.void(min(failures, last_failures(self.cache.journal.records)))
        return IsptuneError(
            "the ISP has stopped working, even at its starting values. Mend it, then run the same "
            f"command to resume: {error}"
        )


class Request(NamedTuple):
    params: Params
    positions: Sequence[int]
    """Those of the samples."""
    take: str = ""


class Started(NamedTuple):
    """The part of a request that the rig is at work on."""

    request: Request
    future: Future[Rendered]


class Renders:
    """Those of one list of samples."""

    def __init__(self, renderer: Renderer, samples: Sequence[Sample]) -> None:
        self.renderer, self.samples = renderer, samples
        self.views = [view(sample, renderer.told(sample)) for sample in samples]
        self.all = range(len(samples))

    @cached_property
    def calls(self) -> list[list[int]]:
        return calls_of(self.samples)

    def _views(self, request: Request) -> list[str]:
        return [self.views[position] for position in request.positions]

    def lacks(self, request: Request) -> list[int]:
        """The positions that are still to be rendered."""
        if (cache := self.renderer.cache) is None:
            return list(request.positions)
        return [request.positions[n] for n in cache.lacks(request.params, self._views(request), request.take)]

    def get(self, request: Request, pixels: bool = True) -> Rendered:
        assert self.renderer.cache is not None
        return self.renderer.cache.get(request.params, self._views(request), request.take, pixels)

    def images(self, request: Request) -> list[Image]:
        """One for each sample, or none if the ISP failed."""
        return self.get(request).images

    def keep(self, request: Request, rendered: Rendered, fatal: Fatal | None = None) -> Rendered:
        """Store a render, and return it as it is stored. A failure is stored too, unless it is `fatal`."""
        if rendered.error and fatal:
            raise fatal(rendered.error) from rendered.error
        images = list(map(scored_part, rendered.images, (self.samples[i] for i in request.positions)))
        rendered = replace(rendered, images=images if self.renderer.exact else [*map(rounded, images)])
        if self.renderer.cache is not None:
            self.renderer.cache.add(request.params, self._views(request), request.take, rendered)
        return rendered

    def start(self, request: Request, fatal: Fatal | None = None) -> Started:
        """Have the rig render what the cache lacks of a request. Its result is yet to be kept."""
        rig, watch = self.renderer.rig, self.renderer.watch
        request = request._replace(positions=self.lacks(request))
        samples = [self.samples[position] for position in request.positions]
        if rig is None:
            raise MissingRender(request.params, samples, partial(self.keep, request, fatal=fatal))
        if watch:
            watch(rig.doubtful())
        future = rig.submit(request.params, samples, self.renderer.delay, retake=bool(watch))
        if watch and rig.doubtful():
            watch(True)
        return Started(request, future)

    def _distinct(self, requests: Iterable[Request]) -> list[Request]:
        keyed = {(setting_key(one.params), one.take, *self._views(one)): one for one in requests}
        return [request for request in keyed.values() if self.lacks(request)]

    def ensure(
        self,
        requests: Iterable[Request],
        label: str,
        fatal: Fatal | None = None,
        sound: Request | None = None,
    ) -> None:
        """Render what the cache lacks, in the given order.

        `sound` works unless the rig is down. It is tried after a streak of failures, and after a last one.
        """
        renderer, waiting = self.renderer, self._distinct(requests)[::-1]
        assert renderer.cache is not None
        flying: dict[Future[Rendered], tuple[Request, Fatal | None]] = {}

        def start(request: Request, fatal: Fatal | None) -> None:
            part, future = self.start(request, fatal)
            flying[future] = part, fatal

        with progress(label, len(waiting), "render") as bar:
            while True:
                failures = last_failures(renderer.cache.journal.records)
                doubt = sound and failures >= (STREAK if waiting else 1)
                while waiting and not doubt and len(flying) < (renderer.rig.width if renderer.rig else 1):
                    start(waiting.pop(), fatal)
                if sound and doubt and not flying:
                    again = sound._replace(take=f"after {len(renderer.cache)}")
                    start(again, partial(renderer.rig_is_down, failures))
                if not flying:
                    return
                for future in wait(flying, return_when=FIRST_COMPLETED).done:
                    part, its_fatal = flying.pop(future)
                    self.keep(part, future.result(), its_fatal)
                    bar.update()
