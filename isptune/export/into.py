"""Putting a result into the user's own tuning file, which need not be the one that the job ran with."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from isptune.config.parameter import Value, flat, nested
from isptune.config.yamlfile import read_yaml
from isptune.errors import IsptuneError, unknown
from isptune.export.tuning import Tuning
from isptune.tuning_files.document import EACH, Change, Document, Edit, read_document
from isptune.tuning_files.libcamera import is_libcamera
from isptune.tuning_files.paths import Place, in_one_list
from isptune.tuning_files.syntax import each_leaf
from isptune.tuning_files.tables import table_edits

ROUNDED = 0.02
"""The share by which a value may move to stay an integer."""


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


def check_blend(tuning: Tuning, path: Path) -> None:
    """Refuse a table that the file's firmware is known to blend otherwise than it was scored."""
    if is_libcamera(read_document(path)) and tuning.interpolation != "linear":
        raise IsptuneError(
            f"{path}: libcamera blends linearly in the key, but the table was scored by the key's logarithm; "
            "set `table.interpolation: linear` and run the job again, or add --force"
        )


def _constant(values: list[Value]) -> bool:
    return values.count(values[0]) == len(values)


def _placed(document: Document, path: str, values: list[Value]) -> list[tuple[Place, Value]]:
    """The places that a path names, each with the value of one knot. Raises ValueError."""
    if EACH in path:
        return [(place, values[0]) for place in document.places(path)]
    places = document.finder.places(path)
    if len(places) == 1:
        fits, array = document.fitted(places[0], values[0]), isinstance(values[0], list)
        # Of an array that does not fit, the writer names the two sizes.
        if (fits and _constant(values)) or (array and len(values) == 1):
            return [(places[0], values[0])]
        places = places if array and fits else places[0].elements
    if len(values) > 1 and (len(places) == 1 or in_one_list(places)):
        if len(places) != len(values):
            line = document.line(places[0])
            raise ValueError(f"the table has {len(values)} knots, but line {line} has room for {len(places)}")
        return list(zip(places, values, strict=True))
    raise ValueError(f"{document.ambiguity(path, places)}; give one of these paths with --map")


def _whole(document: Document, place: Place, value: Value) -> Value:
    """`value` for a place that may hold integers, which some parsers ignore if they become fractions."""
    fitted = document.fitted(place, value)
    if not fitted or any(type(leaf.value) is not int for leaf in each_leaf(fitted.leaves)):
        return value
    entries = flat(value)
    if any(isinstance(entry, str) for entry in entries):
        return value
    for entry in entries:
        if abs(round(entry) - entry) > ROUNDED * max(map(abs, entries)):
            raise ValueError(
                f"line {document.line(place)} holds an integer, and {entry} is far from one; if it takes "
                "fractions, write it with a decimal point or add --fractions"
            )
    return nested([round(entry) if isinstance(entry, float) else entry for entry in entries], value)


def _check_meant(document: Document, path: str, tuned_there: bool) -> None:
    """Refuse a missing key, unless it is clearly meant to be added."""
    with suppress(ValueError):
        document.check_new_key(path)
        if tuned_there or path.startswith("$") or document.is_empty(document.parent(path)):
            return
    raise ValueError(f"{document.absence(path)}; give its path, or null, with --map")


def updated(
    tuning: Tuning, path: Path, mapped: Mapping[str, list[str]], fractions: bool
) -> tuple[bytes, list[str]]:
    """The file with the tuned values in it, and a line for each change.

    A parameter goes where it is `mapped`, or where its job put it; otherwise its name is its path.
    """
    original = document = read_document(path)
    paths = {name: [name] for name in tuning.values} | tuning.paths | dict(mapped)
    wanted = [(name, at, values) for name, values in tuning.values.items() for at in paths[name]]
    listed = {at: values for _, at, values in wanted if EACH in at and tuning.column}
    wanted = [own for own in wanted if own[1] not in listed and not (listed and own[0] == tuning.column)]
    edits: list[Edit] = []
    added = []
    try:
        for name, at, values in wanted:
            if not document.finder.places(at):
                _check_meant(original, at, name in tuning.paths)
                document = document.with_keys({at: values[0] if _constant(values) else values})
                added.append(at)
        if listed and (name := tuning.key or tuning.column or ""):
            knots = [row[tuning.column or ""] for row in tuning.rows]
            document, edits = table_edits(document, listed, name, knots, tuning.interpolation)
        for name, at, values in wanted:
            for place, value in _placed(document, at, values):
                # A job with a tuning file has settled each parameter's type.
                settled = fractions or name in tuning.paths
                edits.append(Edit(name, place, value if settled else _whole(document, place, value)))
    except ValueError as error:
        raise IsptuneError(f"{path}: {name}: {error}") from None
    content, changes = document.written(edits)
    lines = [(document.line(change.place), change.place.label, _summary(change)) for change in changes]
    lines += [(document.line(place), place.label, "added") for place in map(document.place, added)]
    return content, [f"line {line}: {label}: {what}" for line, label, what in sorted(lines)]


def _summary(change: Change) -> str:
    if isinstance(change.place.leaves, list):
        return f"entries changed: {len(change.new)}"
    return f"{change.old[0]} -> {change.new[0]}"
