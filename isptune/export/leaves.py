"""Where each value of a JSON or YAML file stands in its text, and finding values by name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import (
    AliasEvent,
    CollectionEndEvent,
    CollectionStartEvent,
    MappingStartEvent,
    NodeEvent,
    ScalarEvent,
)

from isptune.config.yamlfile import MAX_DEPTH
from isptune.errors import IsptuneError

Address = tuple[str | int, ...]
"""Keys and list indices from the top of a file. A key such as rpi.sharpen counts as two."""
JSON_NOISE = re.compile(r'("(?:\\.|[^"\\])*")|//[^\r\n]*|/\*.*?\*/|\t', re.DOTALL)


@dataclass(frozen=True)
class Leaf:
    address: Address
    line: int
    start: int
    end: int
    value: str
    style: str
    """A quote, | or >, * for an alias, or nothing."""
    anchors: tuple[str, ...]
    """Its own, and those of the collections around it."""

    @property
    def label(self) -> str:
        return "$" + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.address)


@dataclass
class _Collection:
    address: Address
    anchors: tuple[str, ...]
    is_mapping: bool
    count: int = 0
    key: str = ""

    def next_address(self, event: NodeEvent) -> Address | None:
        """The address of the next node in it; None for a key."""
        self.count += 1
        if not self.is_mapping:
            return (*self.address, self.count - 1)
        if self.count % 2:
            self.key = getattr(event, "value", "?")
            return None
        return (*self.address, *self.key.split("."))


@dataclass
class Document:
    leaves: list[Leaf] = field(default_factory=list)
    aliased: set[str] = field(default_factory=set)
    """The anchors that something refers to."""
    by_key: dict[str, list[Leaf]] = field(default_factory=dict)

    def add(self, leaf: Leaf) -> None:
        self.leaves.append(leaf)
        for part in {str(part).casefold() for part in leaf.address}:
            self.by_key.setdefault(part, []).append(leaf)

    def find(self, path: str) -> list[Leaf]:
        """The values whose address ends in `path`, or with `$.` in front is `path`.

        List indices that `path` leaves out match any index. Letter case counts only to break a tie.
        """
        parts = re.sub(r"\[(\d+)\]", r".\1", path.removeprefix("$")).strip(".").split(".")
        near = min((self.by_key.get(part.casefold(), []) for part in parts), key=len)
        for fold in (str, str.casefold):
            wanted = [fold(part) for part in parts]
            found = [
                leaf
                for leaf in near
                if _ends_in(
                    [fold(p) if isinstance(p, str) else p for p in leaf.address], wanted, path[:1] == "$"
                )
            ]
            if found:
                return found
        return []


def _ends_in(address: list[str | int], parts: list[str], whole: bool) -> bool:
    """Whether `parts` are the last keys of `address`, with any of its indices skipped."""
    if not parts:
        return not whole or all(isinstance(part, int) for part in address)
    if not address:
        return False
    if str(address[-1]) == parts[-1] and _ends_in(address[:-1], parts[:-1], whole):
        return True
    # An index that the path states is not skipped, or matrix[0] would match every row's first element.
    return isinstance(address[-1], int) and not parts[-1].isdigit() and _ends_in(address[:-1], parts, whole)


def _events(text: str, path: Path, is_json: bool) -> Iterator[object]:
    if is_json:  # JSON is YAML, once tabs and comments are spaces.
        text = JSON_NOISE.sub(lambda match: match[1] or re.sub(r"[^\r\n]", " ", match[0]), text)
    try:
        yield from YAML(typ="safe", pure=True).parse(text)
    except YAMLError as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        line = f"line {mark.line + 1}: " if mark else ""
        raise IsptuneError(
            f"{path}: {line}{' '.join(str(cause).split())}; if it is not JSON or YAML, use --template"
        ) from None


def read_document(text: str, path: Path, is_json: bool) -> Document:
    document = Document()
    opened: list[_Collection] = []
    for event in _events(text, path, is_json):
        if isinstance(event, CollectionEndEvent):
            opened.pop()
        if not isinstance(event, NodeEvent):
            continue
        address = opened[-1].next_address(event) if opened else ()
        anchors = opened[-1].anchors if opened else ()
        if isinstance(event, AliasEvent):
            document.aliased.add(event.anchor)
        elif event.anchor:
            anchors = (*anchors, event.anchor)
        if isinstance(event, CollectionStartEvent):
            opened.append(_Collection(address or (), anchors, isinstance(event, MappingStartEvent)))
            if len(opened) > MAX_DEPTH:
                raise IsptuneError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels")
        elif address:
            start, end = event.start_mark.index, event.end_mark.index
            if properties := re.match(r"([&!]\S*\s*)+", text[start:end]):
                start += properties.end()
            value, style = (event.value, event.style or "") if isinstance(event, ScalarEvent) else ("", "*")
            document.add(Leaf(address, event.start_mark.line + 1, start, end, value, style, anchors))
    return document
