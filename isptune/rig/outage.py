"""Telling a rig that is down from settings that fail."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Protocol

from isptune.errors import IsptuneError, TrialError
from isptune.rig.journal import Journal

STREAK = 8
"""After this many failures in a row, the first setting is tried again to see whether the rig is down."""


class Attempt(Protocol):
    @property
    def error(self) -> str | None: ...


def last_failures(attempts: Sequence[Attempt]) -> int:
    return len(list(takewhile(lambda attempt: attempt.error, reversed(attempts))))


def give_back(journal: Journal | None, error: TrialError, failures: int) -> IsptuneError:
    """Void the journal's last `failures` records, and return the error that ends the run."""
    if journal:
        journal.void(failures)
    return IsptuneError(
        "the ISP has stopped working, even at its starting values. Mend it, then run the same "
        f"command to resume: {error}"
    )
