"""Which settings one search has tried, in their order. Their pictures are in the cache."""

from pathlib import Path
from typing import NamedTuple

from isptune.config.parameter import Params
from isptune.renders.journal import Journal, Record


class Entry(NamedTuple):
    params: Params
    take: str
    samples: str
    """A digest of the views that it was asked for on."""
    aim: str = ""
    """A digest of the ranges and the goal that it was proposed for, where those are known."""


class TrialLog:
    """A trial is entered before it is rendered, so one that was interrupted is asked for again."""

    def __init__(self, path: Path) -> None:
        self._journal = Journal(path)

    @property
    def entries(self) -> list[Entry]:
        return [Entry(record.params, record.take, *record.views) for record in self._journal.records]

    def add(self, entry: Entry) -> None:
        self._journal.append(Record(entry.params, views=[entry.samples, entry.aim], take=entry.take))

    def void(self, count: int) -> None:
        self._journal.void(count)
