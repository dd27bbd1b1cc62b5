"""A tuning file: reading values by path, and a copy in which only the tuned values' characters differ."""

import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from isptune.config.parameter import Scalar, Value, dimensions, flat, nested, size_text
from isptune.config.textfile import decode_file
from isptune.errors import IsptuneError
from isptune.registry import resolve
from isptune.tuning_files import SUFFIXES, SYNTAXES
from isptune.tuning_files.paths import INDEX, Finder, Place, in_one_list, label, split
from isptune.tuning_files.syntax import BOOLEANS, Group, Leaf, Leaves, MalformedError, Syntax, each_leaf

EACH = "[:]"
"""In a path, every entry of a list."""
MAX_BYTES = 5_000_000
OPENINGS = {"xml": r"<", "ini": r"\[[^\W\d][^\]\r\n,\"]*\]|\w[\w.\[\]-]*[ \t]*=", "json": r"[{\[]"}


class Edit(NamedTuple):
    """A value for a place, and the parameter that it comes from."""

    name: str
    place: Place
    value: Value


class Change(NamedTuple):
    place: Place
    old: list[str]
    new: list[str]
    """The texts of the entries that differ."""


def _values(leaves: Leaves, words: Sequence[Scalar]) -> Any:
    if isinstance(leaves, list):
        return [_values(item, words) for item in leaves]
    return leaves.word if leaves.word in words else leaves.value


class Document:
    """Methods that take a path raise ValueError, with a cause to put after the file's name."""

    def __init__(self, path: Path, syntax: Syntax, codec: str, mark: bytes) -> None:
        self.path = path
        self.syntax = syntax
        self._codec, self._mark = codec, mark
        self.finder = Finder(syntax.fields, syntax.groups)

    def line(self, place: Place) -> int:
        return self.syntax.line(place.start)

    def ambiguity(self, path: str, places: Sequence[Place]) -> str:
        listed = ", ".join(f"{place.label} (line {self.line(place)})" for place in places[:4])
        return f"{path!r} is ambiguous: {listed}{', ...' * (len(places) > 4)}"

    def absence(self, path: str) -> str:
        if self.finder.groups(parts := split(path), path.startswith("$")):
            return f"{path!r} holds keys, not a value"
        indexed = parts and INDEX.fullmatch(parts[-1])
        if indexed and len(lists := self.finder.places(".".join(parts[:-1]))) == 1:
            line, size = self.line(lists[0]), size_text(self.value(lists[0]))
            return f"no value is at {path!r}: line {line} has {size}"
        hint = self.finder.hint(path)
        if not hint and "\xa0" in self.syntax.text:
            hint = f" (line {self.syntax.line(self.syntax.text.index(chr(0xA0)))} has a no-break space)"
        return f"no value is at {path!r}{hint}"

    def places(self, path: str) -> list[Place]:
        """The one place that a path names, or with [:] in it, the place in each entry of one list."""
        places = self.finder.places(path)
        if len(places) == 1 and path.endswith(EACH) and places[0].address[-1] == ":":
            return Place(places[0].address[:-1], places[0].leaves).elements
        if len(places) != 1 and not (EACH in path and in_one_list(places)):
            raise ValueError(self.ambiguity(path, places) if places else self.absence(path))
        return places

    def place(self, path: str) -> Place:
        """The one place that a path names. The middle entry stands for all those of a list."""
        places = self.places(path)
        return places[len(places) // 2]

    def curve(self, place: Place) -> Place:
        """The x, y pairs at a place. RawTherapee writes a curve's type before them, as in `1;0;0;1;1;`."""
        leaves = place.leaves
        if self.syntax.sections and isinstance(leaves, list) and len(leaves) % 2 and leaves[1:]:
            typed = leaves[0].word in ("1", "3", "4") and self.syntax.text[leaves[0].end] == ";"
            return Place((*place.address, "1:"), leaves[1:]) if typed else place
        return place

    def value(self, place: Place, words: Sequence[Scalar] = ()) -> Any:
        """What stands at a place. `words` stay text, even if they spell a number or a switch."""
        return _values(place.leaves, words)

    def is_empty(self, group: Group) -> bool:
        return not self._keys_in(group)

    def _keys_in(self, group: Group) -> list[str]:
        size = len(group.address)
        addresses = [field.address for field in self.syntax.fields] + [g.address for g in self.syntax.groups]
        inside = (address[size:] for address in addresses if address[:size] == group.address)
        return [str(rest[0]) for rest in inside if rest]

    def parent(self, path: str) -> Group:
        """Where the key that `path` ends in could be added. In an INI file that may be a new section."""
        *parts, key = split(path) or [""]
        whole = path.startswith("$")
        groups = self.finder.groups(parts, whole)
        if len(groups) > 1:
            listed = ", ".join(label(group.address) for group in groups[:4]) + ", ..." * (len(groups) > 4)
            raise ValueError(f"{path!r} is not in the file, and it is ambiguous where to add it: {listed}")
        sections = self.syntax.sections
        if key and not INDEX.fullmatch(key) and not self.finder.groups([*parts, key], whole):
            if groups and (parts or not sections or groups[0].at):
                return groups[0]
            if sections and parts:
                return Group(tuple(parts), len(self.syntax.text))
        raise ValueError(self.absence(path))

    def check_new_key(self, path: str) -> None:
        """Refuse a key that cannot be added, or that is probably misspelt. A path from the top is meant."""
        group, key = self.parent(path), split(path)[-1]
        new, known = key, self._keys_in(group)
        if group not in self.syntax.groups:
            new, *known = (".".join(map(str, own.address)) for own in [group, *self.syntax.groups])
        for close in [] if path.startswith("$") else get_close_matches(new, known, n=1, cutoff=0.8):
            if new.rstrip("0123456789") != close.rstrip("0123456789"):
                raise ValueError(
                    f"no value is at {path!r}; did you mean {close!r}? "
                    f"To add the key, give the path {label((*group.address, key))}"
                )

    def with_keys(self, values: Mapping[str, Value]) -> "Document":
        """The file with a key at each of these paths. A missing one is added with its value."""
        document = self
        for path, value in values.items():
            if not document.finder.places(path):
                syntax = document.syntax
                words = nested([self._spelt(entry, Leaf(0, 0, "")) for entry in flat(value)], value)
                at, text = syntax.insertion(
                    document.parent(path), path.rpartition(".")[2], syntax.list_text(words)
                )
                document = self.of(syntax.source[:at] + text + syntax.source[at:])
        return document

    def of(self, text: str) -> "Document":
        """The same file with another text."""
        return Document(self.path, type(self.syntax)(text), self._codec, self._mark)

    def short_path(self, place: Place) -> str:
        """A place's path without the indices, and the outermost list or element, that it does not need."""
        address = place.address
        kept, best = list(range(len(address))), place.label
        for dropped in [None, *(i for i, step in enumerate(address[:-1]) if isinstance(step, int)), 0]:
            listed = len(address) > 2 and isinstance(address[1], int) and 1 not in kept
            fewer = [i for i in kept if i != dropped or not (i or self.syntax.rooted or listed)]
            path = label(tuple(address[i] for i in fewer)).lstrip("$.")
            if [found.address for found in self.finder.places(path, 2)] == [address]:
                kept, best = fewer, path
        return best

    def fitted(self, place: Place, value: Value) -> Place | None:
        """The place, or the part of it that takes `value`; None if their sizes differ."""
        for part in (place, self.curve(place)) if isinstance(value, list) else (place,):
            if sum(1 for _ in each_leaf(part.leaves)) == len(flat(value)):
                sides = dimensions(part.leaves), dimensions(value)
                return part if min(map(len, sides)) < 2 or sides[0] == sides[1] else None
        return None

    def check_editable(self, place: Place) -> None:
        for leaf in each_leaf(place.leaves) if self.syntax.locked else ():
            for start, end, why in self.syntax.locked:
                if start <= leaf.start < end:
                    raise ValueError(why.replace("{}", str(self.syntax.line(leaf.start)), 1))

    def _number(self, value: float, old: Leaf) -> str:
        if isinstance(own := old.value, float) or (type(own) is int and value % 1):
            return self.syntax.number_text(float(value))
        if old.word[:2].lower() == "0x" and type(own) is int and value >= 0:
            case = "x" if re.search("[a-f]", old.word) else "X"
            return f"{old.word[:2]}{int(value):0{len(old.word) - 2}{case}}"
        return self.syntax.number_text(int(value) if type(own) is int else value)

    def _spelt(self, value: Scalar, old: Leaf) -> str:
        """The text for `value` in the place of `old`, in its quotes and its kind of number or switch."""
        if old.packing:
            try:
                return struct.pack(old.packing, value).hex()
            except (struct.error, OverflowError):
                raise ValueError(
                    f"the packed field on line {self.syntax.line(old.start)} cannot hold {value!r}"
                ) from None
        if isinstance(value, str):
            return self.syntax.word_text(value, old)
        if isinstance(value, bool) or (isinstance(old.value, bool) and value in (0, 1)):
            word = next((pair for pair in BOOLEANS if old.word.lower() in pair), BOOLEANS[0])[int(value)]
            word = word.upper() if old.word.isupper() else word.title() if old.word.istitle() else word
        else:
            word = self._number(value, old)
        return f"{old.quote}{word}{old.quote}"

    def written(self, edits: Iterable[Edit]) -> tuple[bytes, list[Change]]:
        """The file with the edits made. Raises IsptuneError."""
        text = self.syntax.source
        owners: dict[int, str] = {}
        spans: dict[tuple[int, int], str] = {}
        changes = []
        for name, whole, value in edits:
            try:
                if not (place := self.fitted(whole, value)):
                    has = size_text(self.value(whole))
                    raise ValueError(f"it has {size_text(value)}, but line {self.line(whole)} has {has}")
                self.check_editable(place)
                change = Change(place, [], [])
                for leaf, entry in zip(each_leaf(place.leaves), flat(value), strict=True):
                    if owners.setdefault(leaf.start, name) != name:
                        raise ValueError(f"{place.label} is also the place of {owners[leaf.start]!r}")
                    if entry != (leaf.word if isinstance(entry, str) else leaf.value):
                        spans[leaf.start, leaf.end] = self._spelt(entry, leaf)
                        change.old.append(text[leaf.start : leaf.end])
                        change.new.append(spans[leaf.start, leaf.end])
            except ValueError as error:
                raise IsptuneError(f"{self.path}: {name}: {error}") from None
            changes += [change] if change.new else []
        pieces, done = [], 0
        for (start, end), new in sorted(spans.items()):
            pieces += [text[done:start], new]
            done = end
        try:
            return self._mark + "".join([*pieces, text[done:]]).encode(self._codec), changes
        except UnicodeEncodeError as error:
            raise IsptuneError(f"{self.path}: its encoding has no {error.object[error.start]!r}") from None

    def holding(self, content: bytes) -> "Document":
        """The same file with what was `written`."""
        return self.of(content[len(self._mark) :].decode(self._codec))

    def edited(self, edits: Iterable[Edit]) -> "Document":
        return self.holding(self.written(edits)[0])


def _format(path: Path, text: str) -> str:
    opening = re.sub(r"\A(?:\s*+(?:(?:[#;]|//)[^\r\n]*|/\*[\s\S]*?\*/))*+\s*", "", text)
    found = next((name for name, pattern in OPENINGS.items() if re.match(pattern, opening)), "yaml")
    if found == "xml" and "darktable:history" in text:
        return "darktable"
    commented = found == "json" and text.lstrip().startswith("#")
    return SUFFIXES.get(path.suffix.lower(), "yaml" if commented else found)


@lru_cache(maxsize=4)
def _parsed(path: Path, content: bytes) -> Document:
    text, codec = decode_file(path, MAX_BYTES)
    if not text.strip():
        raise IsptuneError(f"{path}: the file is empty")
    order = "utf-16-be" if content.startswith(b"\xfe\xff") else "utf-16-le"
    codec = {"ascii": "utf-8", "utf-8-sig": "utf-8", "utf-16": order}.get(codec.lower(), codec)
    try:
        syntax = resolve(SYNTAXES[_format(path, text)])(text)
    except MalformedError as error:
        known = path.suffix.lower() in SUFFIXES
        advice = "" if known else "; for a file that is not JSON, YAML, INI or XML, use a template"
        raise IsptuneError(f"{path}: {error}{advice}") from None
    return Document(path, syntax, codec, content[: len(content) - len(text.encode(codec))])


def read_document(path: Path) -> Document:
    """A JSON, YAML, INI or XML file. It is parsed again only if it has changed."""
    small = path.is_file() and path.stat().st_size <= MAX_BYTES
    return _parsed(path, path.read_bytes() if small else b"")
