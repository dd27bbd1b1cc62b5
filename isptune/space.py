"""The settings of an ISP, and the unit cube in which proxies and optimisers see them."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.config.base import parse
from isptune.config.parameter import Parameter, Params
from isptune.constraints import parse_constraint, repair
from isptune.errors import IsptuneError, unknown

MAX_PARAMETERS = 1000
Vector = NDArray[np.float64]


class Space:
    """Parameters and their constraints. The cube has one axis for each parameter that is not frozen."""

    def __init__(self, parameters: Mapping[str, Any], constraints: Iterable[str] = ()) -> None:
        if len(parameters) > MAX_PARAMETERS:
            raise IsptuneError(f"{len(parameters)} parameters are more than the limit of {MAX_PARAMETERS}")
        self.parameters = {
            name: parse(Parameter, spec, f"parameters.{name}") for name, spec in parameters.items()
        }
        self.free = {name: parameter for name, parameter in self.parameters.items() if parameter.free}
        if not self.free:
            raise IsptuneError("parameters: there is nothing to tune; give one a range or choices")
        self.owners = list(self.free)
        """The parameter that each axis belongs to."""
        self.levels = np.array([parameter.levels for parameter in self.free.values()])
        """Values on each axis; 0 where it is continuous."""
        self.unordered = np.array([parameter.unordered for parameter in self.free.values()])
        self.defaults: Params = {name: parameter.start for name, parameter in self.parameters.items()}
        self.constraints = [c for text in constraints for c in parse_constraint(text, self.parameters)]
        self._order = self._conditional_order()
        if any(not constraint.holds(self.defaults) for constraint in self.constraints):
            unstated = [name for name, parameter in self.free.items() if parameter.default is None]
            self.defaults = self.check(self._repair(self.defaults, unstated) or self.defaults, "the defaults")

    def _conditional_order(self) -> list[str]:
        """The parameters with a condition, each after those that it depends on."""
        for name, parameter in self.parameters.items():
            for other, values in parameter.when.items():
                try:
                    if other not in self.parameters:
                        raise ValueError(unknown("parameter", other, self.parameters))
                    for value in values:
                        self.parameters[other].checked(value)
                except ValueError as error:
                    raise IsptuneError(f"parameters.{name}.when: {error}") from None
        graph = TopologicalSorter({name: parameter.when for name, parameter in self.parameters.items()})
        try:
            return [name for name in graph.static_order() if self.parameters[name].when]
        except CycleError as error:
            raise IsptuneError(f"parameters: `when` runs in a circle: {', '.join(error.args[1])}") from None

    def _repair(self, params: Params, movable: Iterable[str]) -> Params | None:
        named = {name for constraint in self.constraints for name in constraint.weights}
        ranges = {name: self.free[name] for name in movable if name in named and self.free[name].range}
        return repair(params, ranges, self.constraints)

    def inactive(self, params: Params) -> set[str]:
        """The parameters whose `when` is not met in this setting."""
        idle: set[str] = set()
        for name in self._order:
            conditions = self.parameters[name].when.items()
            if any(other in idle or params[other] not in values for other, values in conditions):
                idle.add(name)
        return idle

    def check(self, params: Mapping[str, Any], source: str) -> Params:
        """A full, valid setting from some of its values. The others take their defaults."""
        setting = dict(self.defaults)
        for name, value in params.items():
            if name not in self.parameters:
                raise IsptuneError(f"{source}: {unknown('parameter', name, self.parameters)}")
            try:
                setting[name] = self.parameters[name].checked(value)
            except (ValueError, TypeError) as error:
                raise IsptuneError(f"{source}: {name}: {error}") from None
        for constraint in self.constraints:
            if not constraint.holds(setting):
                raise IsptuneError(f"{source}: the constraint {constraint.text!r} is not met")
        return setting

    def encode(self, params: Params) -> Vector:
        return np.array([parameter.encode(params[name]) for name, parameter in self.free.items()])

    def decode(self, point: Vector) -> Params:
        """The valid setting nearest to a point: snapped, within the constraints, idle values at default."""
        params = self.defaults | {
            name: parameter.decode(x) for (name, parameter), x in zip(self.free.items(), point, strict=True)
        }
        idle = self.inactive(params)
        params |= {name: self.defaults[name] for name in idle}
        if all(constraint.holds(params) for constraint in self.constraints):
            return params
        return self._repair(params, (name for name in self.free if name not in idle)) or dict(self.defaults)

    def sample(self, rng: np.random.Generator) -> Params:
        """A uniformly random setting; the first and last value of a list are as likely as the others."""
        point = rng.random(len(self.free))
        even = (self.levels > 0) & ~np.array([parameter.log for parameter in self.free.values()])
        point[even] = np.floor(point * self.levels)[even] / (self.levels[even] - 1)
        return self.decode(point)
