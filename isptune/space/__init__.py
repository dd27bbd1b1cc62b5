"""The settings of an ISP, and the unit cube in which proxies and optimisers see them."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isptune.config.base import parse
from isptune.config.parameter import Parameter, Params, flat, nested, plain_value
from isptune.constraints import Constraint, Entry, entry_name, parse_constraint, repair
from isptune.errors import IsptuneError, unknown
from isptune.space.arrays import Array, Smooth, array_of

MAX_PARAMETERS = 1000
SAMPLED = 16
"""How many entries of a constraint on whole arrays the search looks at. Decoding checks them all."""
RETREAT = (0.7, 0.5, 0.25, 0.1)
"""Shares of an array's move that are tried while a constraint breaks between its knots."""
SCALAR = {"shape": "free", "pairs": False, "knots": None, "columns": None, "paths": None}
Vector = NDArray[np.float64]


class Space:
    """Parameters and their constraints.

    The cube has an axis for each scalar that is not frozen, and several for an array. `defaults` is the
    baseline as it was given: it may lie outside the cube or break a constraint, which `decode` never does.
    """

    def __init__(
        self, parameters: Mapping[str, Any], constraints: Iterable[str] = (), notes: Iterable[str] = ()
    ) -> None:
        self.parameters = {
            name: spec if isinstance(spec, Parameter) else parse(Parameter, spec, f"parameters.{name}")
            for name, spec in parameters.items()
        }
        self.tuned = [name for name, parameter in self.parameters.items() if parameter.free]
        """The parameters that are not frozen."""
        if not self.tuned:
            raise IsptuneError("parameters: there is nothing to tune; give one a range or choices")
        self.defaults: Params = {name: parameter.start for name, parameter in self.parameters.items()}
        by_text = {text: parse_constraint(text, self.parameters) for text in constraints}
        self._rules = [rule for rules in by_text.values() for rule in rules]
        self._entries = {key: entry for rule in self._rules for key, entry in rule.entries.items()}
        self._arrays = self._lay_out_arrays(by_text.values())
        self.tables = {
            name: array
            for name, array in self._arrays.items()
            if isinstance(array, Smooth)
            and not array.parameter.knots
            and np.prod(array.sides) > len(array.axes)
        }
        """The curves and grids that have entries between their knots, unless the user chose the knots."""
        self.free: dict[str, Parameter] = {}
        """A scalar for each axis. An array's axes are some of its entries, named like `lut[128]`."""
        self._axes: dict[str, Entry] = {}
        for name in self.tuned:
            self._add_axes(name)
        self.owners = [name for name, _ in self._axes.values()]
        """The parameter that each axis belongs to."""
        self.levels = np.array([parameter.levels for parameter in self.free.values()])
        """Values on each axis; 0 where it is continuous."""
        self.unordered = np.array([parameter.unordered for parameter in self.free.values()])
        self.constraints = [self._on_axes(rule) for rules in by_text.values() for rule in self._seen(rules)]
        """In terms of the axes' values, for a search. `broken` judges a setting."""
        self._order = self._conditional_order()
        if self.broken(self.defaults):
            unstated = [axis for axis, parameter in self.free.items() if parameter.default is None]
            self.defaults = self._setting(self._repair(self._values(self.defaults), unstated) or {})
        self._fallback = self._nearest_valid()
        self.origin = self.encode(self._fallback)
        """The valid point nearest to the defaults."""
        self.notes = [*notes, *self._baseline_notes()]
        """Sentences for the user about the baseline."""

    def _lay_out_arrays(self, groups: Iterable[list[Constraint]]) -> dict[str, Array]:
        few = [rule for rules in groups if len(rules) <= 3 for rule in rules if len(rule.entries) <= 4]
        named = [entry for rule in few for entry in rule.entries.values()]
        arrays = {}
        for name in self.tuned:
            if self.parameters[name].array:
                try:
                    arrays[name] = array_of(self.parameters[name], {i for own, i in named if own == name})
                except ValueError as error:
                    raise IsptuneError(f"parameters.{name}: {error}") from None
        return arrays

    def _add_axes(self, name: str) -> None:
        parameter, array = self.parameters[name], self._arrays.get(name)
        axes = {entry_name(name, index): index for index in array.axes} if array else {name: 0}
        if len(self.free) + len(axes) > MAX_PARAMETERS:
            advice = "; give it a `shape`" if len(axes) > 100 and parameter.shape == "free" else ""
            raise IsptuneError(
                f"parameters.{name}: it takes the search past the limit of {MAX_PARAMETERS}{advice}"
            )
        entries = flat(self.defaults[name])
        for axis, index in axes.items():
            if array and axis in self.parameters:
                raise IsptuneError(f"parameters.{axis}: it is also an entry of {name}")
            self._axes[axis] = name, index
            own = SCALAR | {"default": entries[index]}
            self.free[axis] = parameter.model_copy(update=own) if array else parameter

    def _exact(self, rule: Constraint) -> bool:
        return all(self._arrays[n].exact(i) for n, i in rule.entries.values() if n in self._arrays)

    def _seen(self, rules: list[Constraint]) -> list[Constraint]:
        for rule in rules:
            if rule.relation == "==" and not self._exact(rule):
                raise IsptuneError(
                    f"constraint {rule.text!r}: an equality can hold single entries of a curve or a grid, "
                    "but not all of it"
                )
        stride = -(-len(rules) // SAMPLED)
        return [rule for number, rule in enumerate(rules) if number % stride == 0 or self._exact(rule)]

    def _on_axes(self, rule: Constraint) -> Constraint:
        weights: dict[str, float] = {}
        offset = rule.offset
        for key, weight in rule.weights.items():
            name, index = rule.entries[key]
            if name in self.tuned and name not in self._arrays:
                weights[name] = weight
                continue
            entries = flat(self.defaults[name])
            offset += weight * entries[index]
            for knot, slope in self._arrays[name].slopes(index).items() if name in self._arrays else ():
                axis = entry_name(name, knot)
                weights[axis] = weights.get(axis, 0) + weight * slope
                offset -= weight * slope * entries[knot]
        return Constraint(weights, offset, rule.relation, rule.text, {})

    def _conditional_order(self) -> list[str]:
        """The parameters with a condition, each after those that it depends on."""
        for name, parameter in self.parameters.items():
            for other, values in parameter.when.items():
                try:
                    if other not in self.parameters:
                        raise ValueError(unknown("parameter", other, self.parameters))
                    if self.parameters[other].array:
                        raise ValueError(f"{other} is an array, not a switch")
                    for value in values:
                        self.parameters[other].checked(value)
                except ValueError as error:
                    raise IsptuneError(f"parameters.{name}.when: {error}") from None
        graph = TopologicalSorter({name: parameter.when for name, parameter in self.parameters.items()})
        try:
            return [name for name in graph.static_order() if self.parameters[name].when]
        except CycleError as error:
            raise IsptuneError(f"parameters: `when` runs in a circle: {', '.join(error.args[1])}") from None

    def _nearest_valid(self) -> Params:
        """The defaults, or if they are not valid a setting near them that is."""
        start = self.encode(self.defaults)
        if found := self._valid(start):
            return found
        rng = np.random.default_rng(0)  # Repairs move ranges alone, and only see an array at its knots.
        for reach in np.linspace(0.05, 1, 60):
            if found := self._valid(start + rng.uniform(-reach, reach, len(start))):
                return found
        texts = self.broken(self.defaults) or [rule.text for rule in self._rules]
        raise IsptuneError(
            f"the constraint {texts[0]!r} is not met by the defaults or by any setting near them"
        )

    def _baseline_notes(self) -> list[str]:
        notes = []
        for name in self.tuned:
            try:
                self.parameters[name].checked(self.defaults[name])
            except ValueError as error:
                what = "an entry of " if name in self._arrays else ""
                notes.append(f"The starting value of {what}{name}, {str(error).replace(' is ', ', is ', 1)}.")
        notes += [
            f"The starting values break the constraint {text!r}." for text in self.broken(self.defaults)
        ]
        closing = "They are scored as they are; the search keeps within the ranges and the constraints."
        return [*notes, closing] if notes else []

    @staticmethod
    def _read(params: Params, entries: Mapping[str, Entry]) -> dict[str, Any]:
        lists = {name: flat(params[name]) for name in {name for name, _ in entries.values()}}
        return {key: lists[name][index] for key, (name, index) in entries.items()}

    def _values(self, params: Params) -> dict[str, Any]:
        """Each axis's value in a setting."""
        return self._read(params, self._axes)

    def _setting(self, values: Mapping[str, Any]) -> Params:
        """The defaults, with the parameters whose axes have `values`."""
        params = self.defaults | {axis: value for axis, value in values.items() if axis in self.parameters}
        for name, array in self._arrays.items():
            axes = [entry_name(name, index) for index in array.axes]
            params[name] = (
                array.build([values[a] for a in axes]) if axes[0] in values else deepcopy(array.default)
            )
        return params

    def _repair(self, values: dict[str, Any], movable: Iterable[str]) -> dict[str, Any] | None:
        """New values for some of the `movable` axes."""
        named = {axis for constraint in self.constraints for axis in constraint.weights}
        ranges = {axis: self.free[axis] for axis in movable if axis in named and self.free[axis].range}
        repaired = repair(values, ranges, self.constraints)
        return repaired and {axis: repaired[axis] for axis in ranges}

    def broken(self, params: Params) -> list[str]:
        """The constraints that a setting does not meet, as they were written."""
        values = self._read(params, self._entries)
        return list(dict.fromkeys(rule.text for rule in self._rules if not rule.holds(values)))

    def allows(self, params: Params) -> bool:
        """Whether a full setting keeps to the ranges, shapes, constraints and frozen values."""
        if params.keys() != self.parameters.keys():
            return False
        try:
            for name in self.tuned:
                self.parameters[name].checked(params[name])
            for name, array in self._arrays.items():
                array.check(params[name])
        except ValueError:
            return False
        return self.spans(params) and not self.broken(params)

    def spans(self, params: Params) -> bool:
        """Whether a setting differs from the defaults only in parameters that are tuned."""
        return all(params[name] == self.defaults[name] for name in self.parameters.keys() - self.tuned)

    def columns(self, name: str) -> int | None:
        """The width of a parameter that is searched as a grid."""
        array = self._arrays.get(name)
        return array.sides[1] if isinstance(array, Smooth) and len(array.sides) > 1 else None

    def inactive(self, params: Params) -> set[str]:
        """The parameters whose `when` is not met in this setting."""
        idle: set[str] = set()
        for name in self._order:
            conditions = self.parameters[name].when.items()
            if any(other in idle or params[other] not in values for other, values in conditions):
                idle.add(name)
        return idle

    def check(self, params: Mapping[str, Any], source: str) -> Params:
        """A full, valid setting from some of its values. The others take their defaults, valid or not."""
        setting = deepcopy(self.defaults)
        for name, value in params.items():
            if name not in self.parameters:
                raise IsptuneError(f"{source}: {unknown('parameter', name, self.parameters)}")
            try:
                if plain_value(value) != setting[name]:
                    setting[name] = self.parameters[name].checked(value)
                    if name in self._arrays:
                        self._arrays[name].check(setting[name])
            except (ValueError, TypeError) as error:
                raise IsptuneError(f"{source}: {name}: {error}") from None
        for text in self.broken(setting):
            named = {name for rule in self._rules if rule.text == text for name, _ in rule.entries.values()}
            if any(setting[name] != self.defaults[name] for name in named):
                raise IsptuneError(f"{source}: the constraint {text!r} is not met")
        return setting

    def encode(self, params: Params) -> Vector:
        return np.array([self.free[axis].encode(value) for axis, value in self._values(params).items()])

    def _valid(self, point: Vector) -> Params | None:
        values = {axis: own.decode(x) for (axis, own), x in zip(self.free.items(), point, strict=True)}
        if self._order:
            idle = self.inactive(self.defaults | values)
            values = {axis: value for axis, value in values.items() if self._axes[axis][0] not in idle}
        params = self._setting(values)
        if self.broken(params):
            current = self._values(params)
            starts = self._values(self.defaults)
            moved = [axis for axis in values if current[axis] != starts[axis]]
            repaired = self._repair(current, moved) or self._repair(current, values) or {}
            params = self._setting({axis: current[axis] for axis in values} | repaired)
            if self.broken(params):
                return None
        return params

    def decode(self, point: Vector) -> Params:
        """The valid setting nearest to a point: snapped, within the constraints, idle values at default."""
        if found := self._valid(point):
            return found
        bound = np.isin(self.owners, [name for name, _ in self._entries.values() if name in self._arrays])
        for share in RETREAT if bound.any() else ():
            if found := self._valid(np.where(bound, self.origin + share * (point - self.origin), point)):
                return found
        return deepcopy(self._fallback)

    def moved(self, params: Params, point: Vector) -> Params:
        """The setting at a point. Where that is the place of `params`, they keep their exact values."""
        before, after = self.decode(self.encode(params)), self.decode(point)
        kept = params | {name: value for name, value in after.items() if value != before[name]}
        return after if self.broken(kept) else kept

    def with_tables(self, params: Params, wanted: Mapping[str, Vector]) -> Params:
        """A valid setting, with every entry of some `tables` moved as far towards `wanted` as is allowed."""
        held: set[Entry] = set()
        for share in (1, 1, *RETREAT):
            moved = dict(params)
            for name, end in wanted.items():
                table, before = self.tables[name], flat(params[name])
                start = table.entries(before)
                entries = table.with_entries(start + share * (end - start))
                entries = [before[i] if (name, i) in held else entry for i, entry in enumerate(entries)]
                moved[name] = nested(entries, params[name])
            if self.allows(moved):
                return moved
            values = self._read(moved, self._entries)
            # Going less far does not help an equality, or an entry that is at its bound.
            pins = (rule for rule in self._rules if rule.relation == "==" or len(rule.entries) == 1)
            held |= {entry for rule in pins if not rule.holds(values) for entry in rule.entries.values()}
        return params

    def sample(self, rng: np.random.Generator) -> Params:
        """A uniformly random setting; the first and last value of a list are as likely as the others."""
        point = rng.random(len(self.free))
        even = (self.levels > 0) & ~np.array([parameter.log for parameter in self.free.values()])
        point[even] = np.floor(point * self.levels)[even] / (self.levels[even] - 1)
        return self.decode(point)
