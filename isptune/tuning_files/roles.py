"""What each value of a tuning file is for, told from its words, its shape and the values beside it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

from isptune.config.parameter import flat
from isptune.tuning_files import vocabulary as known
from isptune.tuning_files.document import Document
from isptune.tuning_files.paths import Place
from isptune.tuning_files.syntax import Address
from isptune.tuning_files.vocabulary import has, words

DAYLIGHT = 5500
TITLES = ("name", "illumination", "illuminant", "light")
"""Keys that name the entry of a list that they are in."""
MODE, LIGHT = "|".join(known.MODES), "|".join([*known.LIGHTS, r"\d{4}(?= k)"])
VARIANTS = rf"{MODE}|\d+ k|{LIGHT}"


@dataclass
class Column:
    """One key, in every entry of the lists around it."""

    names: tuple[str, ...]
    """The words of each key and title on the way to it."""
    places: list[Place] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    key: "Column | None" = None
    """The column that selects among its entries."""
    inside: bool = False
    """Whether those entries are the elements of its value, which is then a list as long as the key's."""
    selects: bool = False

    @cached_property
    def text(self) -> str:
        return " ".join(self.names)

    @cached_property
    def numbers(self) -> list[Any]:
        """All its entries, or none if one of them is a word."""
        entries = list(_entries(self.values))
        return [] if any(isinstance(entry, str) for entry in entries) else entries

    @cached_property
    def topic(self) -> str:
        found = [
            (depth, match.start(), topic)
            for depth, name in enumerate([*self.names, self.text])
            for topic, pattern in known.TOPICS.items()
            if (match := has(pattern, name))
        ]
        return min(found)[2] if found else ""

    @property
    def family(self) -> str:
        """The same for alternatives, such as a block for each mode or a matrix for each light."""
        numbered = self.places and re.search(r"_\d+$", str(self.places[0].address[-1]))
        return " ".join(re.sub(rf"\b(?:{VARIANTS})\b", "", self.text).split()[: -1 if numbered else None])

    @property
    def is_switch(self) -> bool:
        name, first = self.names[-1], self.values[0]
        named = has(known.SWITCHES, name) or (
            1 in self.numbers and not has(f"{known.CONTROLS}|{known.SIGNED}", name)
        )
        return isinstance(first, bool) or bool(
            named and isinstance(first, int) and set(self.numbers) <= {0, 1}
        )


def _entries(values: list[Any]) -> Iterator[Any]:
    for value in values:
        yield from _entries(value) if isinstance(value, list) else (value,)


def _rises(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values) and all(a < b for a, b in pairwise(values))


def _entry(address: Address) -> Address:
    """The address of the innermost entry of a list that holds a value."""
    return address[: max((n + 1 for n, step in enumerate(address) if isinstance(step, int)), default=0)]


class Roles:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._titles: dict[Address, str] = {}
        for own in document.syntax.fields:
            if own.address[-1:] and own.address[-1] in TITLES and not isinstance(own.leaves, list):
                self._titles.setdefault(own.address[:-1], words(own.leaves.word))
        self._steps: dict[Address, tuple[str, ...]] = {(): ()}
        columns: dict[tuple[str, ...], Column] = {}
        self._blocks: dict[Address, list[Column]] = {}
        """The columns that have their first value directly under an address."""
        for own in filter(lambda own: own.address, document.syntax.fields):
            place = Place(own.address, own.leaves)
            steps = self._way(own.address)
            if steps not in columns:
                columns[steps] = Column(tuple(filter(None, map(words, steps))) or ("",))
                self._blocks.setdefault(own.address[:-1], []).append(columns[steps])
            single = isinstance(own.leaves, list) and len(own.leaves) == 1
            columns[steps].places.append(place := place.elements[0] if single else place)
            columns[steps].values.append(document.value(place))
        self.columns = list(columns.values())
        self._find_keys()
        self._idle = {reason for block in self._blocks.items() for reason in self._switched_off(*block)}

    def _title(self, address: Address) -> str:
        return words(getattr(address[-1], "name", "")) or self._titles.get(address, "")

    def _way(self, address: Address) -> tuple[str, ...]:
        """The keys. An entry of a list has its title, less what only tells it from its alternatives."""
        if isinstance(step := address[-1], int):
            step = re.sub(rf"\b(?:{VARIANTS}|\d+|x)\b", "", self._title(address)).strip()
        if (outer := address[:-1]) not in self._steps:
            self._steps[outer] = self._way(outer)
        return *self._steps[outer], step

    def _find_keys(self) -> None:
        entries: dict[Address, list[Column]] = {}
        for block, columns in self._blocks.items():
            entries.setdefault(_entry(block), []).extend(columns)
        for entry, columns in entries.items():
            if entry and len(columns) > 1 and (keys := self._keys_of(entry, columns)):
                for column in columns:
                    column.key, column.selects = keys[0], any(column is key for key in keys)
        for columns in self._blocks.values():
            for key in filter(self._selects_elements, columns):
                key.selects, size = True, len(key.values[0])
                for column in columns if re.fullmatch(known.CONDITIONS, key.names[-1]) else ():
                    if isinstance(column.values[0], list) and len(column.values[0]) == size:
                        column.key, column.inside = key, True

    @staticmethod
    def _keys_of(entry: Address, columns: list[Column]) -> list[Column]:
        """What selects an entry of a list: a named condition, or a first number that is in order."""

        def ordered(column: Column, least: int) -> bool:
            pairs = zip(column.places, column.values, strict=True)
            values = [value for place, value in pairs if place.address[: len(entry) - 1] == entry[:-1]]
            return len(values) >= least and (_rises(values) or _rises(values[::-1]))

        named = [own for own in columns if re.fullmatch(known.CONDITIONS, own.names[-1])]
        named = [own for own in named if own.numbers and not isinstance(own.values[0], list)]
        first = columns[0]
        plain = first.places[0].address[:-1] == entry and not has(known.CONTROLS, first.names[-1])
        return (
            [own for own in named if has(known.SURE_CONDITIONS, own.names[-1])]
            or [own for own in named if ordered(own, 1)]
            or [first] * (plain and ordered(first, 3))
        )

    @staticmethod
    def _selects_elements(column: Column) -> bool:
        value, name = column.values[0], column.names[-1]
        if not isinstance(value, list) or not (_rises(value) or _rises(value[::-1])):
            return False
        return bool(re.fullmatch(known.CONDITIONS, name) or has(rf"(?:{known.AXES})$|^x|iso|lux", name))

    def _switched_off(self, block: Address, columns: list[Column]) -> list[tuple[Address, str, str]]:
        """Where a switch says that values are unused: the block, how their keys start, and the reason."""
        found = []
        for column in columns:
            name, first = column.names[-1], column.values[0]
            stem = " ".join(re.sub(rf"\b(?:{known.SWITCHES}|is|b|auto)\b", "", name).split())
            whole = stem in " ".join(column.names[:-1])
            if has("common|control", " ".join(column.names[-2:-1])):  # It speaks for the block around it.
                block = column.places[0].address[:-2]
            if first == (1 if has("by ?pass", name) else 0) and has(known.SWITCHES, name):
                found.append((block, "" if whole else stem, "its block is switched off"))
            elif re.fullmatch(r"(is )?auto", name) and first is True:
                found.append((block, "", "its block is on automatic"))
        return found

    def siblings(self, column: Column) -> list[Column]:
        address = column.places[0].address
        return self._blocks.get(address[:-1]) or self._blocks.get(address[:-2], [])

    def is_tunable(self, column: Column) -> bool:
        """Whether it holds numbers that are neither keys nor facts about the file or the frame."""
        curve = len(flat(column.values[0])) > 8 and column.topic in ("tone", "shading")
        fact = has(known.NOT_TUNING, column.names[-1]) or has(known.NOT_TUNING_BLOCKS, column.text)
        return (
            bool(column.numbers)
            and not column.selects
            and (not fact or (curve and not has("size|intervals", column.text)))
        )

    def reason(self, column: Column, place: Place) -> str:
        """Why a value that could be tuned should stay, if its words or a switch say so."""
        for size in range(len(place.address)):
            name = words(str(place.address[size])).split()
            for stem in (" ".join(name[:count]) for count in range(len(name) + 1)):
                for reason in ("its block is switched off", "its block is on automatic"):
                    if (place.address[:size], stem, reason) in self._idle:
                        return reason
        return next((reason for pattern, reason in known.REASONS.items() if has(pattern, column.text)), "")

    def distance(self, column: Column, number: int) -> tuple[int, float]:
        """How far one of a column's places is from the usual alternative: stills in daylight."""
        address = column.places[number].address
        text = " ".join([*(self._title(address[:size]) for size in range(1, len(address) + 1)), column.text])
        mode, light = has(MODE, text), has(LIGHT, text)
        kelvin = float(known.LIGHTS.get(light[0]) or light[0]) if light else DAYLIGHT
        if (key := column.key) and not column.inside and has(r"c?ct|temp\w*|kelvin", key.names[-1]):
            kelvin = key.values[number] if len(key.values) == len(column.values) else kelvin
        return known.MODES.index(mode[0]) if mode else 0, abs(kelvin - DAYLIGHT)
