"""Finding values by path, as in `rpi.sharpen.strength`, `ccms[1].ccm[4]` or `$.version`."""

import re
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from isptune.constraints import parse_index
from isptune.tuning_files.syntax import Address, Field, Group, Leaves

INDEX = re.compile(r"-?\d+|-?\d*(?::-?\d*){1,2}")


class Place(NamedTuple):
    """A field, or the part of one that a path's last indices choose."""

    address: Address
    leaves: Leaves

    @property
    def label(self) -> str:
        return label(self.address)

    @property
    def elements(self) -> "list[Place]":
        """A list's elements; for a scalar, itself."""
        if not isinstance(self.leaves, list):
            return [self]
        return [Place((*self.address, index), item) for index, item in enumerate(self.leaves)]


def label(address: Address) -> str:
    """The path from the top of the file."""
    text = "$"
    for part in address:
        indexed = isinstance(part, int) or (":" in part and INDEX.fullmatch(part))
        name = getattr(part, "name", "")
        text += (
            f".{name}" if re.fullmatch(r"[^\W\d][\w .-]*", name) else f"[{part}]" if indexed else f".{part}"
        )
    return text


def split(path: str) -> list[str]:
    """A path's keys and indices."""
    dotted = re.sub(rf"\[({INDEX.pattern})\]", r".\1", path.removeprefix("$")).strip(".")
    return [part.removeprefix("@") for part in dotted.split(".")] if dotted else []


def _names(part: str | int) -> tuple[str, ...]:
    return (str(part), name) if (name := getattr(part, "name", "")) else (str(part),)


def _ends_in(address: Address, parts: Sequence[str], whole: bool, fold: Callable[[str], str]) -> bool:
    """Whether `parts` are the last keys of `address`, with any of its indices skipped."""
    if not parts:
        return not whole or all(isinstance(part, int) for part in address)
    if not address:
        return False
    for name in _names(address[-1]):
        own = fold(name).split(".")
        if own == [fold(p) for p in parts[-len(own) :]]:
            # An element's name also stands in for its tag.
            rests = (address[:-1], address[:-2]) if name != str(address[-1]) else (address[:-1],)
            if any(_ends_in(rest, parts[: -len(own)], whole, fold) for rest in rests):
                return True
    # An index that the path states is not skipped, or matrix[0] would match every row's first element.
    skipped = isinstance(address[-1], int) and not parts[-1].isdigit()
    return skipped and _ends_in(address[:-1], parts, whole, fold)


def _part(field: Field, indices: Sequence[str]) -> Place | None:
    address, leaves = field.address, field.leaves
    for text in indices:
        if not isinstance(leaves, list):
            return None
        try:
            leaves = leaves[index := parse_index(text)]
        except (IndexError, ValueError):
            return None
        address = (*address, index if isinstance(index, int) else text)
    return Place(address, leaves) if leaves else None


class Finder:
    """Letter case counts only to break a tie. List indices that a path leaves out match any index."""

    def __init__(self, fields: Iterable[Field], groups: Iterable[Group]) -> None:
        self._groups = list(groups)
        self._by_key: dict[str, list[Field]] = {}
        self._keys: set[str] = set()
        for field in fields:
            own = {key for part in field.address for name in _names(part) for key in name.split(".")}
            self._keys |= own
            for key in {"", *map(str.casefold, own)}:
                self._by_key.setdefault(key, []).append(field)

    def places(self, path: str, most: int | None = None) -> list[Place]:
        """The values whose address ends in `path`, or with `$` in front is `path`."""
        parts, whole = split(path), path.startswith("$")
        first = max((i + 1 for i, part in enumerate(parts) if not INDEX.fullmatch(part)), default=0)
        near = min((self._by_key.get(part.casefold(), []) for part in parts[:first] or [""]), key=len)
        for fold in (str, str.casefold):
            matches = (
                place
                for field in near
                for cut in range(first, len(parts) + 1)
                if (cut or not field.address)
                and (
                    _ends_in(field.address, parts[:cut], whole, fold)
                    or (field.implied and _ends_in(field.address[:-1], parts[:cut], whole, fold))
                )
                and (place := _part(field, parts[cut:]))
            )
            if found := list(islice(matches, most)):
                return found
        dotted = re.sub(r"/@?|(?<=\w)@", ".", path)  # As XPath has it.
        return self.places(dotted, most) if dotted != path else []

    def groups(self, parts: Sequence[str], whole: bool) -> list[Group]:
        """The mappings, sections or elements at a path's `parts`."""
        for fold in (str, str.casefold):
            if found := [g for g in self._groups if _ends_in(g.address, parts, whole or not parts, fold)]:
                return found
        return []

    def hint(self, path: str) -> str:
        """A key that is like the first one of `path` that the file lacks."""
        known = self._keys | {str(part) for group in self._groups for part in group.address}
        folded = {key.casefold(): key for key in sorted(known)}
        for part in split(path):
            if part.casefold() not in folded and (close := get_close_matches(part.casefold(), folded, n=1)):
                return f" (there is a key {folded[close[0]]!r})"
        return ""
