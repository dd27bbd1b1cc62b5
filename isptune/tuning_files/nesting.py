"""What JSON and YAML share: mappings and lists inside each other."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from isptune.config.yamlfile import MAX_DEPTH
from isptune.tuning_files.syntax import Address, Field, Group, Leaf, Leaves, MalformedError, Syntax, keys


@dataclass
class Collection:
    address: Address
    start: int
    is_mapping: bool
    items: list[Leaves | None] = field(default_factory=list)
    """A list's elements. None stands for one that is or holds a mapping."""
    key: str | None = None
    key_at: int | None = None
    """Where its latest key starts."""

    @property
    def wants_key(self) -> bool:
        return self.is_mapping and self.key is None


class Nested(Syntax):
    """A parser calls `open`, `key`, `value` and `close` in the order of the text."""

    def __init__(self, text: str) -> None:
        self.opened: list[Collection] = []
        super().__init__(text)

    def address(self) -> Address:
        """That of the next value."""
        if not self.opened:
            return ()
        parent = self.opened[-1]
        return (*parent.address, *(keys(parent.key or "") if parent.is_mapping else [len(parent.items)]))

    def open(self, start: int, is_mapping: bool) -> None:
        self.opened.append(Collection(self.address(), start, is_mapping))
        if len(self.opened) > MAX_DEPTH:
            raise MalformedError(self.line(start), f"nested deeper than the limit of {MAX_DEPTH} levels")

    def key(self, name: str, start: int) -> None:
        self.opened[-1].key, self.opened[-1].key_at = name, start

    def value(self, leaves: Leaves | None) -> None:
        if self.opened and not self.opened[-1].is_mapping:
            self.opened[-1].items.append(leaves)
            return
        if leaves:
            self.fields.append(Field(self.address(), leaves))
        if self.opened:
            self.opened[-1].key = None

    def close(self) -> Collection:
        closed = self.opened.pop()
        if not closed.is_mapping and not closed.items:
            self.locked.append(
                (closed.start, closed.start + 1, "the list on line {} is empty; give it entries first")
            )
            self.value(Leaf(closed.start, closed.start + 1, ""))
            return closed
        mixed = closed.is_mapping or None in closed.items
        if mixed:
            self.fields += [Field((*closed.address, i), item) for i, item in enumerate(closed.items) if item]
        self.value(None if mixed else closed.items)
        return closed

    def braced(self, mapping: Collection, last: int) -> Group:
        """The group of a mapping in braces, whose last value or opening brace ends at `last`."""
        lead = "" if mapping.key_at is None else f",{self.indent(mapping.key_at) or ' '}"
        return Group(mapping.address, last, lead)

    def add_group(self, group: Group, start: int, end: int) -> None:
        """Add the group of the mapping that was closed last, whose text is from `start` to `end`."""
        if self.opened and not (outer := self.opened[-1]).is_mapping:
            gap = f",{self.indent(start) or ' '}"
            if self.text[outer.start] == "-":
                dash, key = (at - self.text.rfind("\n", 0, at) - 1 for at in (outer.start, start))
                gap = self.newline + (" " * dash + "-").ljust(key)
            group = replace(group, span=(start, end), gap=gap)
        self.groups.append(group)

    def number_text(self, number: float) -> str:
        return re.sub(r"^(-?\d+)e", r"\1.0e", str(number))  # YAML 1.1 takes 1e-05 for a word.

    def list_text(self, words: Any) -> str:
        return f"[{', '.join(map(self.list_text, words))}]" if isinstance(words, list) else words
