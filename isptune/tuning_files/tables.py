"""Tables where the firmware reads them: a list with an entry for each knot, selected by a key such as `ct`.

The entries are mappings, as in `ccms[:].ccm`, or the elements of parallel lists, as in `strength[:]`.
Functions raise ValueError, with a cause to put after the file's name.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from isptune.config.parameter import Value, dimensions, flat, nested
from isptune.tuning_files.document import EACH, Document, Edit
from isptune.tuning_files.paths import Place
from isptune.tuning_files.syntax import Address, Leaf
from isptune.tuning_files.vocabulary import has, words

COUNTS = r"len|length|num|count|cnt|size|total"


def position(value: float, knots: Sequence[float], interpolation: str) -> float:
    """Where a value lies among rising knots, from 0 at the first. Flat beyond the ends."""
    scale = np.log if interpolation == "log" else np.asarray
    return float(np.interp(scale(value), scale(knots), range(len(knots))))


def _blend(first: Any, second: Any, share: float) -> Any:
    """Integers stay integers. Words, and arrays of different sizes, are the nearer one's."""
    pairs = list(zip(flat(first), flat(second), strict=False))
    if dimensions(first) != dimensions(second) or any(type(x) not in (int, float) for x in sum(pairs, ())):
        return first if share <= 0.5 else second
    whole = all(type(x) is int for pair in pairs for x in pair)
    entries = [a if a == b or not share else a + share * (b - a) for a, b in pairs]
    return nested(
        [round(x) if whole else x if x in flat(first) else float(f"{x:.7g}") for x in entries], first
    )


@dataclass(frozen=True)
class Table:
    """The list that a path with [:] runs through."""

    document: Document
    path: str
    key: str
    interpolation: str = "linear"

    @property
    def keys(self) -> list[Place]:
        head, _, tail = self.path.partition(EACH)
        beside = f"{head}{EACH}.{self.key}" if tail else f"{head.rpartition('.')[0]}.{self.key}{EACH}"
        return self.document.places(self.key if EACH in self.key else beside.lstrip("."))

    @property
    def knots(self) -> list[float]:
        """In the file's order."""
        keys = self.keys
        knots = [self.document.value(place) for place in keys]
        if any(type(knot) not in (int, float) for knot in knots) or len(set(knots)) < len(knots):
            raise ValueError(
                f"line {self.document.line(keys[0])}: {self.key} must be a different number in each entry"
            )
        if len(knots) != len(entries := self.document.places(self.path)):
            raise ValueError(f"{self.key} has {len(knots)} entries, but {self.path} has {len(entries)}")
        return knots

    def _around(self, knot: float) -> tuple[int, int, float]:
        """The two entries that firmware blends at a value of the key, and the second one's share."""
        knots = self.knots
        order = sorted(range(len(knots)), key=knots.__getitem__)
        below, share = divmod(position(knot, sorted(knots), self.interpolation), 1)
        return order[int(below)], order[int(below) + bool(share)], share

    def value_at(self, knot: float) -> Value:
        first, second, share = self._around(knot)
        entries = self.document.places(self.path)
        return _blend(self.document.value(entries[first]), self.document.value(entries[second]), share)

    def _cells(self) -> dict[tuple[int, Address], Place]:
        """Every value of every entry, by the entry's number and the rest of its address."""
        keys = self.keys
        at = keys[0].address
        places = [Place(field.address, field.leaves) for field in self.document.syntax.fields]
        if isinstance(at[-1], int):
            lists = [own for own in places if own.address[:-1] == at[:-2] and len(own.elements) == len(keys)]
            return {(n, own.address): cell for own in lists for n, cell in enumerate(own.elements)}
        depth = max(n for n, step in enumerate(at) if isinstance(step, int))
        inside = [own for own in places if own.address[:depth] == at[:depth] and own.address[depth + 1 :]]
        return {
            (int(own.address[depth]), (*at[:depth], EACH, *own.address[depth + 1 :])): own for own in inside
        }

    def _copied(self, sources: list[int]) -> Document:
        """The file with these of the list's entries, in place of those that it has."""
        syntax, count = self.document.syntax, len(self.keys)
        groups = {group.address: group for group in syntax.groups}
        lists: dict[Address, dict[int, Any]] = {}
        for (number, rest), cell in self._cells().items():
            name = rest[: rest.index(EACH)] if EACH in rest else rest
            entry = groups.get((*name, number)) if EACH in rest else cell.leaves
            span = (entry.start, entry.end) if isinstance(entry, Leaf) else getattr(entry, "span", None)
            if not span or (count == 1 and EACH not in rest):
                raise ValueError(
                    f"the list on line {self.document.line(cell)} cannot grow; leave out `knots`"
                )
            lists.setdefault(name, {})[number] = span
        text = syntax.source
        for name, spans in sorted(lists.items(), key=lambda item: -item[1][0][0]):
            gap = groups[*name, 0].gap if (*name, 0) in groups else text[spans[0][1] : spans[1][0]]
            entries = gap.join(text[slice(*spans[number])] for number in sources)
            text = text[: spans[0][0]] + entries + text[spans[count - 1][1] :]
        return self._recounted(self.document.of(text), list(lists), count, len(sources))

    @staticmethod
    def _recounted(document: Document, lists: list[Address], old: int, new: int) -> Document:
        """Some files state a list's length beside it."""
        names, edits = words(" ".join(str(name[-1]) for name in lists)), []
        for field in document.syntax.fields:
            name, place = words(str(field.address[-1])), Place(field.address, field.leaves).elements[-1]
            if field.address[:-1] == lists[0][:-1] and has(COUNTS, name) and document.value(place) == old:
                stem = re.sub(rf"\b(?:{COUNTS})\b", "", name).strip()
                edits += [Edit(name, place, new)] * (stem in names and field.address not in lists)
        return document.edited(edits)

    def resized(self, knots: Sequence[float]) -> Document:
        """The file with an entry for each knot. A new entry is the blend that firmware made there before."""
        if sorted(old := self.knots) == sorted(knots):
            return self.document
        knots = sorted(knots, reverse=old[0] > old[-1])
        around = [self._around(knot) for knot in knots]
        longer = self._copied([second if share > 0.5 else first for first, second, share in around])
        table, before, edits = Table(longer, self.path, self.key), self._cells(), {}
        for (number, rest), cell in table._cells().items():
            first, second, share = around[number]
            if (first, rest) in before and (second, rest) in before:
                a, b = (self.document.value(before[entry, rest]) for entry in (first, second))
                counted = rest[-1] in ("index", "idx", "id") and (0, rest) in before
                value = self.document.value(before[0, rest]) if counted else _blend(a, b, share)
                edits[cell.start] = Edit(
                    cell.label, cell, value + number if counted and type(value) is int else value
                )
        edits |= {key.start: Edit(self.key, key, knot) for key, knot in zip(table.keys, knots, strict=True)}
        return longer.edited(edits.values())


def table_edits(
    document: Document,
    columns: Mapping[str, Sequence[Value]],
    key: str,
    knots: list[float],
    interpolation: str,
) -> tuple[Document, list[Edit]]:
    """The file with its lists resized to the knots, and the edits that put each path's values into them."""
    for path in columns:
        document = Table(document, path, key, interpolation).resized(knots)
    return document, [
        Edit(path, place, values[knots.index(knot)])
        for path, values in columns.items()
        for place, knot in zip(document.places(path), Table(document, path, key).knots, strict=True)
    ]
