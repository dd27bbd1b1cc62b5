"""Repeating known settings, to learn whether the ISP is still the one that was measured."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial

from isptune.capture import Sample
from isptune.errors import IsptuneError, TrialError
from isptune.isps.identity import Identity
from isptune.rig.findings import Findings, Reference
from isptune.rig.journal import Journal
from isptune.rig.probe import Probe
from isptune.rig.signature import PLAINLY, Distance, apart, differ
from isptune.rig.worker import RETAKES

EVERY = 50
"""Calls between two repeats."""


class Changed(IsptuneError):
    """A known setting gives another picture than it did."""


class Down(IsptuneError):
    """The rig hands out pictures, but not of the settings that it is given."""

    def __init__(self, how: str) -> None:
        super().__init__(
            f"the ISP has stopped working: {how}. Mend it, then run the same command to resume; "
            "or change isp.version to start afresh"
        )


def has_changed(probe: Probe, known: Reference, samples: Sequence[Sample], noise: Distance) -> bool:
    changed = differ(known.captures, partial(probe.signature, known.params, samples), noise)
    if changed and probe.blank:
        raise Down("it gives blank frames at a setting that gave a picture")
    return changed


class Watch:
    """Call it before each trial. When it raises, the trials since the last sound repeat have been voided."""

    def __init__(
        self,
        probe: Probe,
        findings: Findings,
        samples: Callable[[], Sequence[Sample]],
        identity: Identity,
        calls: Callable[[], int] = lambda: 0,
        journals: Callable[[], Iterable[Journal]] = tuple,
    ) -> None:
        self._probe, self._findings, self._identity = probe, findings, identity
        self._load, self._calls, self._journals = samples, calls, journals
        self._last = calls()
        self._turn = 0
        self._sound = [self._lengths() for _ in findings.references]
        """For each reference, how long each journal was when it last gave its picture."""

    @cached_property
    def _samples(self) -> Sequence[Sample]:
        return self._load()

    def _lengths(self) -> dict[Journal, int]:
        return {journal: len(journal.records) for journal in self._journals()}

    def _check_frozen(self) -> None:
        references, noise = self._findings.references, self._findings.noise
        if len(references) == 2 and apart(references[0].captures, references[1].captures, noise, PLAINLY):
            first, second = ([self._probe.signature(r.params, self._samples)] for r in references)
            if not apart(first, second, noise):
                raise Down("it gives the same picture whatever the setting")

    def _void(self, number: int, most: int | None = None) -> None:
        for journal in self._journals():
            count = len(journal.records) - self._sound[number].get(journal, journal.found)
            journal.void(min(count, most or count))

    def repeat(self, numbers: Iterable[int] | None = None) -> None:
        """Repeat some references, or all. A failure proves nothing: the trials' own guard deals with it."""
        references = self._findings.references
        for number in range(len(references)) if numbers is None else numbers:
            with suppress(TrialError):
                before = self._identity.stamps()
                try:
                    if has_changed(self._probe, references[number], self._samples, self._findings.noise):
                        self._check_frozen()
                        self._void(number)
                        raise Changed(
                            "the ISP has changed since it was tuned: a known setting gives another picture. "
                            "Run `isptune tune` again, or under DVC change isp.version"
                        )
                except Down:
                    self._void(number, 2 * RETAKES + 1)  # It is noticed within so many frames.
                    raise
                self._sound[number] = self._lengths()
                self._identity.note_writes(before)
        self._last = self._calls()

    @property
    def behind(self) -> bool:
        """Whether anything has been rendered since the last repeat."""
        return self._calls() > self._last

    def __call__(self, doubt: bool) -> None:
        if self._identity.files_changed():
            self.repeat()
        elif doubt or self._calls() - self._last >= EVERY:
            self._turn += 1
            self.repeat([self._turn % len(self._findings.references)])
