"""The captures that checks take, which are no trials."""

from collections.abc import Sequence
from functools import partial
from typing import Self

from isptune.capture import Image, Sample
from isptune.checks.signature import Signature, signature
from isptune.config.parameter import Params
from isptune.errors import IsptuneError, TrialError
from isptune.renders.cache import scored_part
from isptune.renders.journal import Journal, Record
from isptune.rig.manual import MissingRender
from isptune.rig.rig import Rendered, Rig
from isptune.rig.shots import shots
from isptune.rig.worker import Delay, blank


def scored_signature(images: Sequence[Image], samples: Sequence[Sample]) -> Signature:
    """Of what the cache keeps, so that a fresh capture can be compared with a trial."""
    return signature(list(map(scored_part, images, samples)))


class Probe:
    """Captures on a rig. Where a person renders, the answers come in order from a journal."""

    def __init__(self, source: Rig | Journal, delay: Delay) -> None:
        self._source, self.delay = source, delay
        self._asked = 0
        self.seconds = 0.0
        """What the last capture took."""
        self.blank = False
        """Whether it was blank."""

    def _answer(self, journal: Journal, params: Params, samples: Sequence[Sample]) -> Rendered:
        def keep(rendered: Rendered) -> None:
            journal.append(Record(params, error=rendered.cause), rendered.images)

        number, self._asked = self._asked, self._asked + 1
        if number >= len(journal.records) or journal.records[number].params != params:
            journal.void(len(journal.records) - number)
            raise MissingRender(params, samples, keep)
        error = journal.records[number].error
        return Rendered(journal.images(number), 0, TrialError(error) if error else None)

    @property
    def by_hand(self) -> bool:
        return isinstance(self._source, Journal)

    @property
    def calls(self) -> int:
        """How many frames the rig has been asked for."""
        return 0 if isinstance(self._source, Journal) else self._source.calls

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: object, __: object) -> None:
        """After a refusal, a person's answers are asked for again: they may mend the fault on their side."""
        if isinstance(error, IsptuneError) and isinstance(self._source, Journal):
            self._source.void(len(self._source.records))

    def images(self, params: Params, samples: Sequence[Sample]) -> list[Image]:
        """One call, or a TrialError. A failed or blank one may have been dropped, and is taken again."""
        (shot,) = shots(samples)
        if isinstance(self._source, Journal):
            rendered = self._answer(self._source, params, samples)
        else:
            take = partial(self._source.probe, params, samples, self.delay)
            if (rendered := take()).error or blank(rendered.images, shot):
                rendered = take()
        if rendered.error:
            raise rendered.error
        self.seconds, self.blank = rendered.seconds, blank(rendered.images, shot)
        return rendered.images

    def signature(self, params: Params, samples: Sequence[Sample]) -> Signature:
        return scored_signature(self.images(params, samples), samples)
