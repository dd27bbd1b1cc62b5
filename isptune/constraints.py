"""Linear constraints between parameters, such as `low < high`, `rr + rg + rb == 1` or `lut[0] == 0`."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from isptune.config.parameter import Parameter, dimensions, flat
from isptune.errors import IsptuneError, unknown

CONSTANT = ""
TOLERANCE = 1e-9
ROUNDING = 1e-14
"""Sums that differ by less than this share, as 0.1 + 0.2 and 0.3 do, are equal in an inequality."""
INDEX = re.compile(r"\[(-?\d+|-?\d*(?::-?\d*){1,2})\]$")
Terms = dict[str, float]
Entry = tuple[str, int]
"""A parameter, and an index into its `flat` value."""


def entry_name(name: str, index: int) -> str:
    return f"{name}[{index}]"


def parse_index(text: str) -> int | slice:
    """What stands between square brackets."""
    return slice(*(int(part) if part else None for part in text.split(":"))) if ":" in text else int(text)


@dataclass(frozen=True)
class Constraint:
    """`sum(weight * value) + offset` is below 0 (`<`), not above it (`<=`) or equal to it (`==`)."""

    weights: Terms
    offset: float
    relation: str
    text: str
    entries: Mapping[str, Entry]
    """Where in a setting each of the values is."""

    def holds(self, values: Mapping[str, Any]) -> bool:
        terms = [weight * float(values[name]) for name, weight in self.weights.items()]
        excess = sum(terms) + self.offset
        if self.relation == "==":
            return abs(excess) <= TOLERANCE * max(1, abs(self.offset), *map(abs, terms))
        rounding = ROUNDING * (sum(map(abs, terms)) + abs(self.offset))
        return excess < -rounding if self.relation == "<" else excess <= rounding


def _add(left: Terms, right: Terms, factor: float = 1) -> Terms:
    return {name: left.get(name, 0) + factor * right.get(name, 0) for name in left | right}


def _paired(left: list[Terms], right: list[Terms]) -> list[tuple[Terms, Terms]]:
    """Two sides entry by entry. A scalar goes with every entry."""
    if len(left) != len(right) and min(len(left), len(right)) > 1:
        raise ValueError(f"it sets {len(left)} entries against {len(right)}")
    return [(left[i % len(left)], right[i % len(right)]) for i in range(max(len(left), len(right)))]


def _name(node: ast.expr) -> str:
    if isinstance(node, ast.Subscript):
        return f"{_name(node.value)}[{ast.unparse(node.slice)}]"
    return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)


class _Reader:
    """Turns an expression into a sum of terms for each of its entries."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self.parameters = parameters
        self.entries: dict[str, Entry] = {}

    def _named(self, text: str) -> list[Terms]:
        name = text
        indices: list[int | slice] = []
        while name not in self.parameters and (match := INDEX.search(name)):
            name = name[: match.start()]
            indices.insert(0, parse_index(match[1]))
        if name not in self.parameters:
            raise ValueError(unknown("parameter", text, self.parameters))
        parameter = self.parameters[name]
        start = parameter.start
        if any(isinstance(value, str) for value in [*(parameter.choices or []), *flat(start)]):
            raise ValueError(f"{name} is not a number")
        places = np.arange(len(flat(start)))
        try:
            chosen = places.reshape(dimensions(start))[*indices] if indices else places[parameter.moving]
        except IndexError:
            chosen = places[:0]
        if not chosen.size:
            raise ValueError(f"{name} has no entry {text.removeprefix(name)}")
        found = {entry_name(name, i) if parameter.array else name: (name, i) for i in chosen.ravel().tolist()}
        self.entries |= found
        return [{key: 1} for key in found]

    def terms(self, node: ast.expr) -> list[Terms]:
        match node:
            case ast.Constant(value=int(number) | float(number)):
                return [{CONSTANT: number}]
            case ast.Constant(value=str()) | ast.Name() | ast.Attribute() | ast.Subscript():
                return self._named(_name(node))
            case ast.Call(func=ast.Name(id="sum"), args=[argument], keywords=[]):
                return [reduce(_add, self.terms(argument))]
            case ast.UnaryOp(op=ast.USub()):
                return [_add({}, terms, -1) for terms in self.terms(node.operand)]
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                sign = 1 if isinstance(node.op, ast.Add) else -1
                return [_add(a, b, sign) for a, b in _paired(self.terms(node.left), self.terms(node.right))]
            case ast.BinOp(op=ast.Mult() | ast.Div()):
                left, right = self.terms(node.left), self.terms(node.right)
                if isinstance(node.op, ast.Mult) and list(left[0]) == [CONSTANT]:
                    left, right = right, left
                if list(right[0]) == [CONSTANT] and (factor := right[0][CONSTANT]):
                    return [_add({}, a, factor ** (1 if isinstance(node.op, ast.Mult) else -1)) for a in left]
        raise ValueError(f"{ast.unparse(node)} is not linear in the parameters")


def parse_constraint(text: str, parameters: Mapping[str, Parameter]) -> list[Constraint]:
    """A constraint for each comparison and array entry in `text`. A name with spaces goes in quotes."""
    relations = {ast.Lt: "<", ast.Gt: "<", ast.LtE: "<=", ast.GtE: "<=", ast.Eq: "=="}
    try:
        node = ast.parse(re.sub(r"(?<![<>=!])=(?!=)", "==", text).strip(), mode="eval").body
        if not isinstance(node, ast.Compare) or any(type(op) not in relations for op in node.ops):
            raise ValueError("expected a comparison with <, <=, ==, >= or >")
        constraints, reader = [], _Reader(parameters)
        for op, (left, right) in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True):
            if isinstance(op, ast.Gt | ast.GtE):
                left, right = right, left
            for below, above in _paired(reader.terms(left), reader.terms(right)):
                weights = _add(below, above, -1)
                offset = weights.pop(CONSTANT, 0)
                if not weights:
                    raise ValueError("it names no parameter")
                entries = {key: reader.entries[key] for key in weights}
                constraints.append(Constraint(weights, offset, relations[type(op)], text, entries))
    except (SyntaxError, ValueError) as error:
        raise IsptuneError(f"constraint {text!r}: {error.args[0]}") from None
    return constraints


def repair(
    params: dict[str, Any], movable: Mapping[str, Parameter], constraints: list[Constraint]
) -> dict[str, Any] | None:
    """The values nearest to `params` that meet every constraint, moving only the `movable` ranges.

    A small integer program, so that registers end on their steps. None if there are no such values.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp

    if not movable:
        return None
    # Each unknown counts steps from the lower bound, or thousandths of a continuous range.
    low, high = np.array([parameter.range for parameter in movable.values()]).T
    spacing = np.array([parameter.spacing for parameter in movable.values()], dtype=float)
    unit = np.where(spacing > 0, spacing, (high - low) / 1000)
    top = np.floor((high - low) / unit + 1e-9)
    wanted = (np.array([float(params[name]) for name in movable]) - low) / unit
    at_low = params | dict(zip(movable, low, strict=True))
    size = len(movable)
    eye = np.eye(size)
    rows = [
        LinearConstraint(np.hstack([eye, -eye]), ub=wanted),
        LinearConstraint(np.hstack([eye, eye]), lb=wanted),
    ]
    for constraint in constraints:
        row = np.array([constraint.weights.get(name, 0) for name in movable]) * unit
        scale = np.abs(row).max() or 1
        bound = -constraint.offset - sum(w * float(at_low[name]) for name, w in constraint.weights.items())
        # A small gap keeps an inequality true after the solver's own rounding.
        inexact = np.any(row[spacing == 0] != 0)
        gap = 1e-3 if constraint.relation == "<" or (constraint.relation == "<=" and inexact) else 0
        floor = bound / scale if constraint.relation == "==" else -np.inf
        rows.append(LinearConstraint(np.r_[row / scale, np.zeros(size)], floor, bound / scale - gap))
    solution = milp(
        np.r_[np.zeros(size), 1 / top],
        constraints=rows,
        integrality=np.r_[spacing > 0, np.zeros(size)],
        bounds=Bounds(0, np.r_[top, np.full(size, np.inf)]),
    ).x
    if solution is None:
        return None
    values = low + solution[:size] * unit
    repaired = params | {name: p.nearest(x) for (name, p), x in zip(movable.items(), values, strict=True)}
    return repaired if all(constraint.holds(repaired) for constraint in constraints) else None
