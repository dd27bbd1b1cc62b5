"""Reading a setting from a run folder, a file of `name: value` lines, or a tuning file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from isptune.config.parameter import Params, Value, declared
from isptune.errors import IsptuneError, unknown
from isptune.isps.options import IspOptions
from isptune.results import parameter_rows, read_evaluation
from isptune.space import Space
from isptune.tuning_files.document import Document, Edit, read_document
from isptune.tuning_files.paths import Place
from isptune.tuning_files.settings import is_settings, read_settings
from isptune.tuning_files.syntax import each_leaf

Specs = Mapping[str, Mapping[str, Any]]
"""Each parameter's keys as they were declared, with its `paths` where the job has a tuning file."""


class Start(NamedTuple):
    values: Params
    """For parameters of the job."""
    carried: Params
    """For other places of the job's tuning file, by path."""
    notes: list[str]


def file_value(document: Document, place: Place, spec: Mapping[str, Any]) -> Value:
    """What a tuning file holds for a parameter."""
    words = spec.get("choices")
    return document.value(
        document.curve(place) if spec.get("pairs") else place, words if isinstance(words, list) else ()
    )


def _values_in(document: Document, specs: Specs) -> Params:
    values = {}
    for name, spec in specs.items():
        for path in spec.get("paths", [name])[:1]:
            try:
                if document.finder.places(path):
                    values[name] = file_value(document, document.place(path), spec)
            except ValueError as error:
                raise IsptuneError(f"{document.path}: {name}: {error}") from None
    return values


def _starts(document: Document, paths: Sequence[str]) -> set[int]:
    return {
        leaf.start
        for path in paths
        for place in document.finder.places(path)
        for leaf in each_leaf(place.leaves)
    }


def _takes(config: Document, path: str, value: Value) -> bool:
    """Whether a value can be written at a path."""
    try:
        longer = config.with_keys({path: value})
        longer.check_editable(place := longer.place(path))
    except ValueError:
        return False
    return longer.fitted(place, value) is not None


def _differences(other: Document, config: Document, specs: Specs) -> tuple[Params, list[str]]:
    """What `other` has outside the job's parameters that `config` has not, and what of it has no room."""
    owned = _starts(other, [path for spec in specs.values() for path in spec["paths"]])
    own = {field.address: config.value(Place(field.address, field.leaves)) for field in config.syntax.fields}
    carried, left = {}, []
    waiting = [(Place(field.address, field.leaves), own.get(field.address)) for field in other.syntax.fields]
    for place, before in waiting:
        if (value := other.value(place)) == before:
            continue
        starts = {leaf.start for leaf in each_leaf(place.leaves)}
        if not starts & owned:
            path = other.short_path(place)
            if _takes(config, path, value):
                carried[path] = value
            else:
                left.append(path)
        elif starts - owned and isinstance(before, list):
            waiting += zip(place.elements, before, strict=False)
    return carried, left


def _from_settings(
    source: Path, given: Params, specs: Specs, config: Document | None
) -> tuple[Params, Params, list[str]]:
    values = {name: value for name, value in given.items() if name in specs}
    others = [name for name in given if name not in specs]
    if not config:
        return values, {}, others
    # The other values are written into the file and read back, as the job may call their places otherwise.
    known = {row["name"]: row["paths"] for row in parameter_rows(source) if row.get("paths") is not None}
    placed = {
        path: given[name]
        for name in others
        for path in known.get(name, [name])
        if (name in known or config.finder.places(path)) and _takes(config, path, given[name])
    }
    longer = config.with_keys(placed)
    other = longer.edited(Edit(path, longer.place(path), value) for path, value in placed.items())
    touched = _starts(other, list(placed))
    renamed = {name: spec for name, spec in specs.items() if _starts(other, spec["paths"]) & touched}
    left = [name for name in others if not placed.keys() & known.get(name, [name])]
    return _values_in(other, renamed) | values, _differences(other, config, specs)[0], left


def read_start(source: Path, specs: Specs, config: Document | None, as_saved: bool = False) -> Start:
    """The source may have more or fewer parameters than the job.

    Unless it is taken `as_saved`, a result that was no better gives the values that its run started from.
    """
    if source.is_dir():
        if not (source / "best.yaml").is_file():
            raise IsptuneError(f"{source}: holds no best.yaml; name the --out folder of a finished run")
        source /= "best.yaml"
    document, notes = read_document(source), []
    if is_settings(document):
        given, rows = read_settings(source), parameter_rows(source)
        own = source.name == "best.yaml" and rows and not as_saved
        rejected = own and read_evaluation(source.parent).get("improved") is False
        if rejected and given == {row["name"]: row["tuned"] for row in rows}:
            given = {row["name"]: row["default"] for row in rows}
            notes.append(f"{source.parent} found nothing better, so its own starting values are taken.")
        values, carried, left = _from_settings(source, given, specs, config)
    else:
        values = _values_in(document, specs)
        carried, left = _differences(document, config, specs) if config else ({}, [])
    if not values and not carried and not (is_settings(document) and config and not left):
        cause = unknown("parameter", left[0], specs) if left else "it has none of the job's parameters"
        raise IsptuneError(f"{source}: {cause}")
    if carried:
        notes.append(f"Kept as in {source}, though the job does not tune them: {_listed(list(carried))}.")
    if left:
        advice = "" if config else " To pass one to the ISP, declare it with `frozen: true`."
        notes.append(f"Left out of {source}, since the job has no place for them: {_listed(left)}.{advice}")
    return Start(values, carried, notes)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def read_setting(source: Path, space: Space, options: IspOptions) -> tuple[Params, list[str]]:
    """A full setting as it was saved, within the ranges or not, and sentences about what was left out."""
    specs = {name: declared(parameter) for name, parameter in space.parameters.items()}
    start = read_start(
        source, specs, read_document(options.config) if options.config else None, as_saved=True
    )
    setting = space.defaults | start.carried
    for name, value in start.values.items():
        try:
            setting[name] = space.parameters[name].starting_at(value).start
        except ValueError as error:
            raise IsptuneError(f"{source}: {name}: {error}") from None
    return setting, start.notes
