"""From a job's `isp:` section to the space that is searched."""

from collections.abc import Mapping
from typing import Any

from isptune.config.base import parse
from isptune.config.parameter import Parameter
from isptune.config.yamlfile import read_yaml
from isptune.errors import IsptuneError, unknown
from isptune.isps.build import builtin_class
from isptune.isps.options import IspOptions
from isptune.space import Space


def overridden(parameters: Mapping[str, Any], changes: Mapping[str, Any], key: str) -> dict[str, Parameter]:
    """Parameters with some of their fields replaced. A bare value freezes one."""
    result = {name: parse(Parameter, spec, name) for name, spec in parameters.items()}
    for name, change in changes.items():
        if name not in result:
            raise IsptuneError(f"{key}: {unknown('parameter', name, result)}")
        old = result[name]
        if isinstance(change, Parameter):
            change = change.model_dump(exclude_unset=True)
        elif not isinstance(change, Mapping):
            change = {"default": change, "frozen": True}
        change = {str(field).lower(): value for field, value in change.items()}
        fields = old.model_dump(exclude_unset=True)
        if narrowed := change.keys() & {"range", "choices"}:
            fields |= {"range": None, "choices": None, "default": None}
        new = parse(Parameter, fields | change, f"{key}.{name}")
        if narrowed and new.default is None:
            kept = old.start if new.choices else new.nearest(float(old.start))  # type: ignore[arg-type]
            new = new.model_copy(update={"default": kept}) if kept in (new.choices or [kept]) else new
        result[name] = new
    return result


def build_space(options: IspOptions) -> Space:
    kind = builtin_class(options)
    parameters = options.parameters
    constraints = [*(kind.constraints if kind else ()), *options.constraints]
    if kind:
        parameters = overridden(kind.parameters, parameters, "isp.parameters")
    if options.start:
        start = read_yaml(options.start)
        if not isinstance(start, dict):
            raise IsptuneError(f"{options.start}: expected `name: value` lines")
        values = {str(name): {"default": value} for name, value in start.items()}
        declared = {
            name: parse(Parameter, spec, f"isp.parameters.{name}") for name, spec in parameters.items()
        }
        parameters = overridden(declared, values, str(options.start))
    try:
        return Space(parameters, constraints)
    except IsptuneError as error:
        raise IsptuneError(
            f"isp.{error}" if str(error).startswith("parameters") else f"isp: {error}"
        ) from None
