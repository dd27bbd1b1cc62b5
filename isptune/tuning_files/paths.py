"""Finding values by path, as in `rpi.sharpen.strength`, `ccms[1].ccm[4]` or `$.version`."""

import re
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from itertools import islice, product
from typing import NamedTuple

from isptune.constraints import parse_index
from isptune.tuning_files.syntax import Address, Field, Group, Leaves, each_leaf

INDEX = re.compile(r"-?\d+|-?\d*(?::-?\d*){1,2}")
FOLDS: tuple[Callable[[str], str], ...] = (str, str.casefold)


class Place(NamedTuple):
    """A field, or the part of one that a path's last indices choose."""

    address: Address
    leaves: Leaves

    @property
    def label(self) -> str:
        return label(self.address)

    @property
    def start(self) -> int:
        return next(each_leaf(self.leaves)).start

    @property
    def elements(self) -> "list[Place]":
        """A list's elements; for a scalar, itself."""
        if not isinstance(self.leaves, list):
            return [self]
        return [Place((*self.address, index), item) for index, item in enumerate(self.leaves)]


def in_one_list(places: list[Place]) -> bool:
    """Whether the addresses differ in one list index alone."""
    if len({len(place.address) for place in places}) != 1:
        return False
    columns = zip(*(place.address for place in places), strict=True)
    varying = [set(parts) for parts in columns if len(set(parts)) > 1]
    return len(varying) == 1 and all(isinstance(index, int) for index in varying[0])


def label(address: Address) -> str:
    """The path from the top of the file."""
    text = "$"
    for step in address:
        indexed = isinstance(step, int) or (":" in step and INDEX.fullmatch(step))
        name = getattr(step, "name", "")
        text += (
            f".{name}" if re.fullmatch(r"[^\W\d][\w .-]*", name) else f"[{step}]" if indexed else f".{step}"
        )
    return text


def split(path: str) -> list[str]:
    """A path's keys and indices."""
    dotted = re.sub(rf"\[({INDEX.pattern})\]", r".\1", path.removeprefix("$")).strip(".")
    return [step.removeprefix("@") for step in dotted.split(".")] if dotted else []


def _names(step: str | int) -> tuple[str, ...]:
    return (str(step), name) if (name := getattr(step, "name", "")) else (str(step),)


def _ends_in(address: Address, parts: Sequence[str], whole: bool, fold: Callable[[str], str]) -> bool:
    """Whether `parts` are the last keys of `address`, with any of its indices skipped."""
    if not parts:
        return not whole or all(isinstance(step, int) for step in address)
    if not address:
        return False
    for name in _names(address[-1]):
        own = fold(name).split(".")
        if own == [fold(p) for p in parts[-len(own) :]]:
            # An element's name also stands in for its tag.
            rests = (address[:-1], address[:-2]) if name != str(address[-1]) else (address[:-1],)
            if any(_ends_in(rest, parts[: -len(own)], whole, fold) for rest in rests):
                return True
    if parts[-1] == ":" and isinstance(address[-1], int):
        return _ends_in(address[:-1], parts[:-1], whole, fold)
    # An index that the path states is not skipped, or matrix[0] would match every row's first element.
    skipped = isinstance(address[-1], int) and not INDEX.fullmatch(parts[-1])
    return skipped and _ends_in(address[:-1], parts, whole, fold)


def _indexed(leaves: Leaves, indices: Sequence[str]) -> Leaves:
    """As in NumPy, the indices after a slice apply to each of its rows."""
    if not indices:
        return leaves
    if not isinstance(leaves, list):
        raise IndexError
    if isinstance(index := parse_index(indices[0]), slice):
        return [_indexed(row, indices[1:]) for row in leaves[index]]
    return _indexed(leaves[index], indices[1:])


def part(place: Place, indices: Sequence[str]) -> Place | None:
    try:
        leaves = _indexed(place.leaves, indices)
    except (IndexError, ValueError):
        return None
    address = (*place.address, *(text if ":" in text else int(text) for text in indices))
    return Place(address, leaves) if any(each_leaf(leaves)) else None


class Finder:
    """Letter case counts only to break a tie. List indices that a path leaves out match any index."""

    def __init__(self, fields: Iterable[Field], groups: Iterable[Group]) -> None:
        self._fields, self._groups = list(fields), list(groups)
        inside: dict[tuple[str | int, str], list[int]] = {}
        for number, field in enumerate(self._fields):
            for step in field.address:
                inside.setdefault((step, getattr(step, "name", "")), []).append(number)
        self._by_key: dict[str, set[int]] = {}
        """The numbers of the fields that have a key in their address."""
        self._keys: set[str] = set()
        for (step, name), numbers in inside.items():
            for key in f"{step}.{name}".strip(".").split("."):
                self._keys.add(key)
                self._by_key.setdefault(key.casefold(), set()).update(numbers)

    def places(self, path: str, most: int | None = None) -> list[Place]:
        """The values whose address ends in `path`, or with `$` in front is `path`."""
        parts, whole = split(path), path.startswith("$")
        first = max((i + 1 for i, key in enumerate(parts) if not INDEX.fullmatch(key)), default=0)
        sets = sorted(
            (self._by_key.get(key.casefold(), set()) for key in parts[:first] if key != ":"), key=len
        )
        near = [self._fields[number] for number in sorted(set.intersection(*sets))] if sets else self._fields
        # An index is looked for among the keys before it is looked for in a value.
        for fold, cut in product(FOLDS, range(len(parts), first - 1, -1)):
            matches = (
                place
                for field in near
                if (cut or not field.address)
                and (
                    _ends_in(field.address, parts[:cut], whole, fold)
                    or (field.implied and _ends_in(field.address[:-1], parts[:cut], whole, fold))
                )
                and (place := part(Place(field.address, field.leaves), parts[cut:]))
            )
            if found := list(islice(matches, most)):
                return found
        dotted = re.sub(r"/@?|(?<=\w)@", ".", path)  # As XPath has it.
        return self.places(dotted, most) if dotted != path else []

    def groups(self, parts: Sequence[str], whole: bool) -> list[Group]:
        """The mappings, sections or elements at a path's `parts`."""
        for fold in FOLDS:
            if found := [g for g in self._groups if _ends_in(g.address, parts, whole or not parts, fold)]:
                return found
        return []

    def hint(self, path: str) -> str:
        """A key that is like the first one of `path` that the file lacks."""
        known = self._keys | {str(step) for group in self._groups for step in group.address}
        folded = {key.casefold(): key for key in sorted(known)}
        for step in split(path):
            if step.casefold() not in folded and (close := get_close_matches(step.casefold(), folded, n=1)):
                return f" (there is a key {folded[close[0]]!r})"
        return ""
