"""From a job's `isp:` section to the space that is searched."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from isptune.config.base import parse
from isptune.config.parameter import Parameter, Value, declared, flat, nested, plain_value, size_text
from isptune.errors import IsptuneError, unknown
from isptune.isps.build import builtin_class
from isptune.isps.config_file import ConfigFile, parameter_paths
from isptune.isps.options import IspOptions
from isptune.isps.start import Start, file_value, read_start
from isptune.results import parameter_rows
from isptune.space import Space
from isptune.space.arrays import array_of, grid_columns
from isptune.tuning_files.document import EACH, Document, read_document
from isptune.tuning_files.paths import Place
from isptune.tuning_files.syntax import each_leaf

FEW_LEVELS = 8


def _starting_at(fields: Mapping[str, Any], value: Any, key: str) -> Parameter:
    """A parameter whose default need not be among its choices."""
    try:
        if not fields.get("choices"):
            return parse(Parameter, {**fields, "default": value}, key)
        choice = parse(Parameter, {**fields, "default": None}, key)
        return choice if value is None else choice.starting_at(value)
    except IsptuneError:
        raise
    except ValueError as error:
        raise IsptuneError(f"{key}: {error}") from None


def overridden(parameters: Mapping[str, Any], changes: Mapping[str, Any], key: str) -> dict[str, Parameter]:
    """Parameters with some of their fields replaced. A bare value freezes one."""
    result = {
        n: spec if isinstance(spec, Parameter) else parse(Parameter, spec, n)
        for n, spec in parameters.items()
    }
    for name, change in changes.items():
        if name not in result:
            raise IsptuneError(f"{key}: {unknown('parameter', name, result)}")
        old, fields = result[name], declared(change)
        if not isinstance(change, Mapping | Parameter):
            parse(Parameter, change, f"{key}.{name}")
            fields = {"default": change, "frozen": True}
        if fields.keys() & {"range", "choices"}:
            cleared = {"range": None, "choices": None, "default": old.start if old.array else None}
            new = parse(Parameter, declared(old) | cleared | fields, f"{key}.{name}")
            if new.default is None:
                start: Any = old.start
                kept = start if new.choices else new.nearest(start)
                new = new.model_copy(update={"default": kept}) if kept in (new.choices or [kept]) else new
        else:
            new = _starting_at(declared(old) | fields, fields.get("default", old.default), f"{key}.{name}")
        result[name] = new
    return result


def _integral(spec: Mapping[str, Any], shipped: Value) -> bool:
    """Whether a range with no stated type is of integers, as the file's value is."""
    entries, bounds = flat(shipped)[1::2] if spec.get("pairs") else flat(shipped), spec.get("range")
    if "type" in spec or not isinstance(bounds, list | tuple) or {*map(type, entries)} - {int}:
        return False
    numbers = [*bounds, spec.get("step") or 1]
    if len(bounds) != 2 or not all(isinstance(number, int | float) and number % 1 == 0 for number in numbers):
        return False
    # An identity matrix or a straight line is often written as 0s and 1s, and has no other whole form.
    unit = str(spec.get("shape", "free")).lower() != "free" and max(map(abs, entries), default=0) <= 1
    return not (unit and bounds[1] - bounds[0] <= FEW_LEVELS)


def _shipped(document: Document, places: list[Place], spec: Mapping[str, Any]) -> Value:
    """The one value that a parameter's places hold."""
    first = places[0]
    try:
        value = plain_value(file_value(document, first, spec))
        if spec.get("pairs") and value == 0:
            raise ValueError(
                "the curve has no points; write a straight one, such as 1;0;0;0.25;0.25;0.5;0.5;1;1;"
            )
    except ValueError as error:
        raise ValueError(f"line {document.line(first)}: {error}") from None
    leaves = list(each_leaf(first.leaves))
    text = document.syntax.text[leaves[0].start : leaves[-1].end]
    if re.fullmatch(r"-?\d+,\d+", text) and document.syntax.sections and "shape" not in spec:
        raise ValueError(
            f"line {document.line(first)}: {text} may be a decimal, which takes a point; "
            "for a list, give its `shape`"
        )
    for place in places:
        document.check_editable(place)
        if "default" not in spec and file_value(document, place, spec) != value:
            raise ValueError(
                f"lines {document.line(first)} and {document.line(place)} hold different values; "
                "give the `default` that both start from"
            )
    return value


def _in_file(name: str, spec: dict[str, Any], start: Any, document: Document, notes: list[str]) -> Parameter:
    """A parameter whose default and type come from the tuning file, unless the job or `start` gives them."""
    key, file, places = f"isp.parameters.{name}", document.path.name, []
    stated = spec.get("default") if start is None else start
    try:
        for path in spec["paths"]:
            if document.finder.places(path):
                places.append(document.place(path))
                continue
            document.check_new_key(path)
            if stated is None:
                raise ValueError(f"{document.absence(path)}; to add the key, give its `default`")
            notes.append(f"{file} has no {path}, so the key is added.")
        if not places:
            return _starting_at(spec, stated, key)
        shipped = _shipped(document, places, spec if start is None else spec | {"default": start})
    except IsptuneError:
        raise
    except ValueError as error:
        raise IsptuneError(f"{key}: {document.path}: {error}") from None
    key = f"{key}: {document.path}: line {document.line(places[0])}"
    if spec.get("shape") == "smooth" and isinstance(stated, int | float):  # An even table.
        stated = nested([stated] * len(flat(shipped)), shipped)
        spec = spec | {"columns": spec.get("columns") or grid_columns(flat(shipped))}
    if stated is not None and not all(document.fitted(place, stated) for place in places):
        raise IsptuneError(f"{key} has {size_text(shipped)}, but the starting value has {size_text(stated)}")
    if start is None and stated not in (None, shipped) and spec.keys() & {"range", "choices"}:
        notes.append(f"{name} starts at the job's `default`, not at its value in {file}.")
    integral = _integral(spec, shipped)
    parameter = _starting_at(
        spec | {"type": "int"} if integral else spec, shipped if stated is None else stated, key
    )
    if integral and parameter.free and parameter.levels <= FEW_LEVELS:
        notes.append(
            f"{name} is an integer in {file}, so it stays one. If it takes fractions, add `type: float`."
        )
    try:
        if parameter.array and parameter.free:
            array_of(parameter)
    except ValueError as error:
        raise IsptuneError(f"{key}: {error}") from None
    return parameter


def _own_parameters(options: IspOptions, notes: list[str]) -> dict[str, Parameter]:
    for name, spec in options.parameters.items():
        if isinstance(spec, list):
            parse(Parameter, spec, f"isp.parameters.{name}")  # Says that a range or choices must be named.
    document = read_document(options.config) if options.config else None
    specs = {name: declared(spec) for name, spec in options.parameters.items()}
    for name, paths in parameter_paths(options, document).items() if document else ():
        specs[name]["paths"] = paths
    start = read_start(options.start, specs, document) if options.start else Start({}, {}, [])
    notes += start.notes
    rows = parameter_rows(options.start) if options.start and document else []
    earlier = [path for row in rows if row["name"] not in specs for path in row.get("paths") or []]
    for path in filter(lambda path: EACH in path, earlier):
        raise IsptuneError(
            f"isp.start: it holds a table, {path}; to keep that, name its tuned/ file as `config`"
        )
    parameters = {}
    for name, spec in specs.items():
        key, value = f"isp.parameters.{name}", start.values.get(name)
        if "paths" in spec and not document:
            raise IsptuneError(f"{key}: `paths` needs `isp.config`, the tuning file that they are in")
        if document and spec["paths"]:
            parameters[name] = _in_file(name, spec, value, document, notes)
        elif value is None:
            parameters[name] = parse(Parameter, spec, key)
        else:
            parameters[name] = _starting_at(spec, value, f"{options.start}: {name}")
    return parameters | {
        path: Parameter(default=value, paths=[path]) for path, value in start.carried.items()
    }


def _builtin_parameters(
    own: Mapping[str, Any], options: IspOptions, notes: list[str]
) -> dict[str, Parameter]:
    """A built-in ISP's values are within its own ranges, or within those that the job gives it."""
    original, parameters = overridden(own, {}, ""), overridden(own, options.parameters, "isp.parameters")
    start = Start({}, {}, [])
    if options.start:
        start = read_start(options.start, {name: declared(spec) for name, spec in parameters.items()}, None)
    notes += start.notes
    for name, parameter in parameters.items():
        value = start.values.get(name, parameter.start)
        for allowed in (parameter, original[name]):
            try:
                allowed.checked(value)
                break
            except ValueError as error:
                cause = error
        else:
            raise IsptuneError(
                f"{options.start if name in start.values else 'isp.parameters'}: {name}: {cause}"
            )
        if name in start.values:
            parameters[name] = _starting_at(declared(parameter), value, str(options.start))
        elif (
            value != original[name].start
            and parameter.free
            and "default" not in declared(options.parameters[name])
        ):
            notes.append(
                f"{name} starts at {value}, since the job rules out the ISP's own {original[name].start}."
            )
    return parameters


def _check_places(options: IspOptions, config: Path, space: Space) -> None:
    """Refuse a `set` whose key is misspelt, and two values that share a place."""
    document = read_document(config)
    for path in options.set:
        try:
            document.places(path) if document.finder.places(path) else document.check_new_key(path)
        except ValueError as error:
            raise IsptuneError(f"isp.set: {config}: {error}") from None
    ConfigFile(options).content(space.defaults, {})


def build_space(options: IspOptions) -> Space:
    kind = builtin_class(options)
    notes: list[str] = []
    own = kind.parameters if kind else {}
    parameters = _builtin_parameters(own, options, notes) if own else _own_parameters(options, notes)
    if options.apply:
        notes.append("`apply` leaves the camera at the job's starting values, whatever it held before.")
    try:
        space = Space(parameters, [*(kind.constraints if kind else ()), *options.constraints], notes)
    except IsptuneError as error:
        raise IsptuneError(
            f"isp.{error}" if str(error).startswith("parameters") else f"isp: {error}"
        ) from None
    if options.config:
        _check_places(options, options.config, space)
    return space
