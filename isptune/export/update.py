"""Putting tuned values into the user's own JSON or YAML file. Only those values' characters change."""

import json
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from isptune.config.parameter import Value
from isptune.config.yamlfile import read_yaml, yaml_text
from isptune.errors import IsptuneError, unknown
from isptune.export.leaves import Document, Leaf, read_document
from isptune.export.tuning import Tuning

MAX_BYTES = 5_000_000
BOOLEANS = (("false", "true"), ("no", "yes"), ("off", "on"), ("0", "1"))


class Change(NamedTuple):
    leaf: Leaf
    old: str
    new: str


def read_map(path: Path, tuning: Tuning) -> dict[str, list[str]]:
    """Read lines of `name: path`, `name: [paths]`, or `name: null` for a parameter to leave out."""
    entries = read_yaml(path)
    if not isinstance(entries, dict):
        raise IsptuneError(f"{path}: expected lines of `parameter: path.in.the.file`")
    places = {}
    for name, place in entries.items():
        if str(name) not in tuning.rows[0]:
            raise IsptuneError(f"{path}: {unknown('parameter', name, tuning.rows[0])}")
        paths = [] if place is None else place if isinstance(place, list) else [place]
        if not all(isinstance(entry, str) for entry in paths):
            raise IsptuneError(f"{path}: {name}: expected a path, a list of paths, or null")
        places[str(name)] = paths
    return places


def _number(value: float, old: str) -> str:
    """`value` in the manner of `old`, which it keeps if they are equal."""
    if re.fullmatch(r"0x[0-9a-fA-F]+", old) and value == int(value) and value >= 0:
        return f"0x{int(value):0{len(old) - 2}{'x' if re.search('[a-f]', old) else 'X'}}"
    if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", old):
        if float(old) == value:
            return old
        value = int(value) if old.lstrip("+-").isdigit() and value == int(value) else float(value)
    return re.sub(r"^(-?\d+)e", r"\1.0e", str(value))  # YAML 1.1 takes 1e-05 for a word.


def _spelt(value: Value, leaf: Leaf, is_json: bool) -> str:
    """The text for `value` in the place of `leaf`, in its quotes and its kind of number."""
    old = leaf.value
    if isinstance(value, bool):
        word = next((pair for pair in BOOLEANS if old.lower() in pair), BOOLEANS[0])[value]
        word = word.upper() if old.isupper() else word.title() if old.istitle() else word
    elif not isinstance(value, str):
        word = _number(value, old)
    elif leaf.style == "'" and value.isprintable():
        word = value.replace("'", "''")
    elif leaf.style or is_json or not re.fullmatch(r"[\w.-]+", value) or yaml_text([value]) != f"- {value}\n":
        return json.dumps(value, ensure_ascii=False)
    else:
        word = value
    return f"{leaf.style}{word}{leaf.style}"


def _one_list(leaves: list[Leaf]) -> bool:
    """Whether the addresses differ in one list index alone."""
    if len({len(leaf.address) for leaf in leaves}) > 1:
        return False
    varying = [
        set(parts) for parts in zip(*(leaf.address for leaf in leaves), strict=True) if len(set(parts)) > 1
    ]
    return len(varying) == 1 and all(isinstance(index, int) for index in varying[0])


def _placed(document: Document, place: str, values: list[Value]) -> list[tuple[Leaf, Value]]:
    """The leaves that a path names, each with its new value. Raises ValueError."""
    leaves = document.find(place)
    if not leaves:
        keys = {part for leaf in document.leaves for part in leaf.address if isinstance(part, str)}
        close = get_close_matches(place.rpartition(".")[2], keys, n=1)
        like = f" (there is a key {close[0]!r})" if close else ""
        raise ValueError(f"no value is at {place!r}{like}; give its path, or null, with --map")
    if len(leaves) == 1 and len(set(values)) == 1:
        return [(leaves[0], values[0])]
    if len(values) > 1 and (len(leaves) == 1 or _one_list(leaves)):
        if len(leaves) != len(values):
            raise ValueError(
                f"the table has {len(values)} knots, but line {leaves[0].line} has room for {len(leaves)}"
            )
        return list(zip(leaves, values, strict=True))
    listed = ", ".join(f"{leaf.label} (line {leaf.line})" for leaf in leaves[:4]) + ", ..." * (
        len(leaves) > 4
    )
    raise ValueError(f"{place!r} is ambiguous: {listed}; give one of these paths with --map")


def _check_editable(leaf: Leaf, document: Document) -> None:
    if leaf.style in ("|", ">", "*"):
        raise ValueError(f"line {leaf.line} holds {'an alias' if leaf.style == '*' else 'a block of text'}")
    if not (leaf.style or leaf.value):
        raise ValueError(f"{leaf.label} is empty; give it any value first")
    if shared := document.aliased.intersection(leaf.anchors):
        raise ValueError(f"changing line {leaf.line} would also change every *{shared.pop()}")


def updated(tuning: Tuning, path: Path, places: Mapping[str, list[str]]) -> tuple[bytes, list[Change]]:
    """The file with the tuned values in it. A parameter that `places` lacks is its own path."""
    if not path.is_file():
        raise IsptuneError(f"{path}: no such file")
    if path.stat().st_size > MAX_BYTES:
        raise IsptuneError(f"{path}: larger than the limit of {MAX_BYTES:,} bytes; use --template")
    try:
        text = path.read_bytes().decode()
    except UnicodeDecodeError:
        raise IsptuneError(f"{path}: not UTF-8 text") from None
    is_json = path.suffix.lower() not in (".yaml", ".yml") and bool(re.match(r"\ufeff?\s*[{\[/]", text))
    document = read_document(text, path, is_json)
    owners: dict[int, str] = {}
    changes = {}
    for name, values in tuning.values.items():
        try:
            for leaf, value in (
                pair for at in places.get(name, [name]) for pair in _placed(document, at, values)
            ):
                _check_editable(leaf, document)
                if owners.setdefault(leaf.start, name) != name:
                    raise ValueError(f"{leaf.label} is also the place of {owners[leaf.start]!r}")
                old, new = text[leaf.start : leaf.end], _spelt(value, leaf, is_json)
                if new != old and value != leaf.value:
                    changes[leaf.start] = Change(leaf, old, new)
        except ValueError as error:
            raise IsptuneError(f"{path}: {name}: {error}") from None
    ordered = [changes[start] for start in sorted(changes)]
    pieces, done = [], 0
    for leaf, _, new in ordered:
        pieces += [text[done : leaf.start], new]
        done = leaf.end
    return "".join([*pieces, text[done:]]).encode(), ordered
