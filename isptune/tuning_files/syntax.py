"""What a format's parser finds: where each value stands in the text, and where a key can be added."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self

from isptune.config.parameter import Scalar
from isptune.placeholders import value_text

NUMBER = r"(?:0[xX][0-9a-fA-F]+|[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)"
BOOLEANS = (("false", "true"), ("no", "yes"), ("off", "on"), ("0", "1"))
_NUMBER = re.compile(NUMBER)
_LIST = re.compile(rf"[\s\\\[({{]*+{NUMBER}(?:[\s\\,;|\[\](){{}}]++{NUMBER})*+[\s\\,;|\])}}]*")
_SWITCHES = {word: bool(on) for pair in BOOLEANS[:3] for on, word in enumerate(pair)}


class Position(int):
    """A list index that also has a name, as `<block name="sharpen">` has."""

    name = ""

    def called(self, name: str) -> Self:
        self.name = name
        return self


Address = tuple[str | int, ...]
"""Keys and list indices from the top of a file. A key such as rpi.sharpen counts as two."""


class Leaf(NamedTuple):
    """One number or word."""

    start: int
    end: int
    word: str
    """Without its quotes and escapes."""
    quote: str = ""
    packing: str = ""
    """Its `struct` format, if the text holds its bytes in hexadecimal."""

    @property
    def value(self) -> Scalar:
        word = self.word
        if not _NUMBER.fullmatch(word):
            return _SWITCHES.get(word.lower(), word)
        if "x" in word.lower():
            return int(word, 16)
        return int(word) if word.lstrip("+-").isdigit() else float(word)


Leaves = Leaf | list[Any]
"""A leaf, or a list of these."""


def each_leaf(leaves: Leaves) -> Iterator[Leaf]:
    for item in leaves if isinstance(leaves, list) else [leaves]:
        yield from each_leaf(item) if isinstance(item, list) else (item,)


@dataclass(frozen=True)
class Field:
    """A value: a scalar, or a list that holds no mappings."""

    address: Address
    leaves: Leaves
    implied: bool = False
    """Whether a path may leave out the last key, like the `value` of `<param name="gain" value="1"/>`."""


def _joined(fields: list[Field]) -> list[Field]:
    """Keys that differ only in a last index, counted from 0, are one list: `row[0] = ..., row[1] = ...`."""
    lists: dict[Address, list[Field]] = {}
    for field in fields:
        if field.address and type(field.address[-1]) is int:
            lists.setdefault(field.address[:-1], []).append(field)
    whole = {at: own for at, own in lists.items() if [f.address[-1] for f in own] == [*range(len(own))]}
    if not whole:
        return fields
    firsts = {own[0].address: Field(at, [field.leaves for field in own]) for at, own in whole.items()}
    later = {field.address for own in whole.values() for field in own[1:]}
    return _joined([firsts.get(field.address, field) for field in fields if field.address not in later])


@dataclass(frozen=True)
class Group:
    """A mapping, section or element. A new key goes in at `at`, between `before` and `after`."""

    address: Address
    at: int
    before: str = ""
    after: str = ""
    attributes_at: int | None = None
    span: tuple[int, int] | None = None
    gap: str = ""
    """If it is an entry of a list that can grow: its text, and what goes between two entries."""


class MalformedError(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


class Syntax(ABC):
    """Parses a text on construction, and raises MalformedError if it cannot."""

    sections: ClassVar[bool] = False
    """Whether every key is in a section, and a missing section can be added."""
    rooted: ClassVar[bool] = False
    """Whether one key holds all the others."""

    def __init__(self, text: str) -> None:
        self.source = text
        self.text = re.sub(r"\r(?!\n)", "\n", text)
        """The source with a line feed at the end of each line. Both have the same length."""
        ending = re.search(r"\r\n?|\n", text)
        self.newline = ending[0] if ending else "\n"
        self.fields: list[Field] = []
        self.groups: list[Group] = []
        self.locked: list[tuple[int, int, str]] = []
        """Spans of the text that must not change, each with the reason."""
        self.parse()
        self.fields = _joined(self.fields)

    @abstractmethod
    def parse(self) -> None: ...

    @abstractmethod
    def word_text(self, word: str, old: Leaf) -> str:
        """A word as it is written in the place of `old`, with any quotes."""

    @abstractmethod
    def list_text(self, words: Any) -> str:
        """A new key's value, from its text or a nested list of its entries' texts."""

    @abstractmethod
    def insertion(self, group: Group, key: str, value: str) -> tuple[int, str]:
        """Where to insert which text to give a group a new key."""

    def companions(self, name: str) -> dict[str, str]:
        """By suffix, the texts of other files that ship with this one."""
        return {}

    def number_text(self, number: float) -> str:
        """Without an exponent, which not every reader of numbers in text takes."""
        return value_text(number)

    def line(self, place: int) -> int:
        return self.text.count("\n", 0, place) + 1

    def indent(self, place: int) -> str | None:
        """A line break and the white space before `place`, if nothing else stands before it on its line."""
        start = self.skip_back(place, " \t")
        return self.newline + self.text[start:place] if self.text[start - 1 : start] in ("\n", "") else None

    def skip_back(self, place: int, characters: str) -> int:
        while place and self.text[place - 1] in characters:
            place -= 1
        return place

    def numbers(self, start: int, end: int) -> list[Leaf] | None:
        """The entries, if this part of the text is a list of numbers such as `1;0.5;` or `[1 2 3]`."""
        if not _LIST.fullmatch(self.text, start, end) or _NUMBER.fullmatch(self.text, start, end):
            return None
        return [Leaf(*match.span(), match[0]) for match in _NUMBER.finditer(self.text, start, end)]


@lru_cache(maxsize=4096)
def keys(name: str) -> Address:
    """A key's part of an address. Register dumps have keys such as `gamma[3]`."""
    parts = re.split(r"\.|\[ *(\d+) *\]", name)
    return tuple(int(part) if number % 2 else part for number, part in enumerate(parts) if part)
