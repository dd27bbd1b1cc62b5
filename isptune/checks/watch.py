"""Repeating known settings, to learn whether the ISP is still the one that was measured."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property, partial

from isptune.capture import Sample
from isptune.checks.probe import Probe
from isptune.checks.profile import Profile, Reference
from isptune.checks.signature import PLAINLY, Distance, apart, differ
from isptune.errors import IsptuneError, TrialError
from isptune.isps.identity import Identity
from isptune.renders.cache import Cache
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
    """Call it before each render. When it raises, the renders since the last sound repeat are void."""

    def __init__(
        self,
        probe: Probe,
        profile: Profile,
        samples: Callable[[], Sequence[Sample]],
        identity: Identity,
        cache: Cache,
    ) -> None:
        self._probe, self._references, self._noise = probe, profile.references, profile.noise
        self._load, self.identity, self._cache = samples, identity, cache
        self._last, self._turn = probe.calls, 0
        self._sound = [len(cache)] * len(self._references)
        """For each reference, how long the cache was when it last gave its picture."""

    @cached_property
    def _samples(self) -> Sequence[Sample]:
        return self._load()

    def _check_frozen(self) -> None:
        references, noise = self._references, self._noise
        if len(references) == 2 and apart(references[0].captures, references[1].captures, noise, PLAINLY):
            first, second = ([self._probe.signature(r.params, self._samples)] for r in references)
            if not apart(first, second, noise):
                raise Down("it gives the same picture whatever the setting")

    def agrees(self, numbers: Iterable[int] | None = None, strict: bool = False) -> bool:
        """Repeat some references, or all. Unless `strict`, a failure is left to the trials' own guard."""
        for number in range(len(self._references)) if numbers is None else numbers:
            before, unproved = self.identity.stamps(), len(self._cache) - self._sound[number]
            with nullcontext() if strict else suppress(TrialError):
                try:
                    if has_changed(self._probe, self._references[number], self._samples, self._noise):
                        self._check_frozen()
                        self._cache.void(unproved)
                        return False
                except Down:
                    self._cache.void(min(unproved, 2 * RETAKES + 1))  # It is noticed within so many frames.
                    raise
                self._sound[number] = len(self._cache)
                self.identity.note_writes(before)
        self._last = self._probe.calls
        return True

    def repeat(self, numbers: Iterable[int] | None = None, strict: bool = False) -> None:
        if not self.agrees(numbers, strict):
            raise Changed(
                "the ISP has changed since it was tuned, or the camera has moved: a known setting gives "
                "another picture. Run `isptune tune` again, or under DVC change isp.version"
            )

    def finish(self) -> None:
        """Prove the renders since the last repeat. A person is asked for one reference only."""
        if self._probe.by_hand:
            self.repeat([len(self._references) - 1])
        elif len(self._cache) > min(self._sound):
            self.repeat()

    def __call__(self, doubt: bool) -> None:
        if self.identity.files_changed():
            self.repeat()
        elif doubt or self._probe.calls - self._last >= EVERY:
            self._turn += 1
            self.repeat([self._turn % len(self._references)])
