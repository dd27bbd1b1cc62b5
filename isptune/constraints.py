"""Linear constraints between parameters, such as `low < high` or `rr + rg + rb == 1`."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from isptune.config.parameter import Parameter, Params
from isptune.errors import IsptuneError, unknown

CONSTANT = ""
TOLERANCE = 1e-9
ROUNDING = 1e-14
"""Sums that differ by less than this share, as 0.1 + 0.2 and 0.3 do, are equal in an inequality."""
Terms = dict[str, float]


@dataclass(frozen=True)
class Constraint:
    """`sum(weight * value) + offset` is below 0 (`<`), not above it (`<=`) or equal to it (`==`)."""

    weights: Terms
    offset: float
    relation: str
    text: str

    def holds(self, params: Params) -> bool:
        terms = [weight * float(params[name]) for name, weight in self.weights.items()]
        excess = sum(terms) + self.offset
        if self.relation == "==":
            return abs(excess) <= TOLERANCE * max(1, *map(abs, terms))
        rounding = ROUNDING * sum(map(abs, terms))
        return excess < -rounding if self.relation == "<" else excess <= rounding


def _add(left: Terms, right: Terms, factor: float) -> Terms:
    return {name: left.get(name, 0) + factor * right.get(name, 0) for name in left | right}


def _terms(node: ast.expr) -> Terms:
    match node:
        case ast.Constant(value=str(name)):
            return {name: 1}
        case ast.Constant(value=int(number) | float(number)):
            return {CONSTANT: number}
        case ast.Name() | ast.Attribute():
            return {ast.unparse(node): 1}
        case ast.UnaryOp(op=ast.USub()):
            return _add({}, _terms(node.operand), -1)
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            return _add(_terms(node.left), _terms(node.right), 1 if isinstance(node.op, ast.Add) else -1)
        case ast.BinOp(op=ast.Mult() | ast.Div()):
            left, right = _terms(node.left), _terms(node.right)
            if isinstance(node.op, ast.Mult) and list(left) == [CONSTANT]:
                left, right = right, left
            if list(right) == [CONSTANT] and right[CONSTANT]:
                return _add({}, left, right[CONSTANT] ** (1 if isinstance(node.op, ast.Mult) else -1))
    raise ValueError(f"{ast.unparse(node)} is not linear in the parameters")


def parse_constraint(text: str, parameters: Mapping[str, Parameter]) -> list[Constraint]:
    """One constraint for each comparison in `text`. A name that is not an identifier goes in quotes."""
    relations = {ast.Lt: "<", ast.Gt: "<", ast.LtE: "<=", ast.GtE: "<=", ast.Eq: "=="}
    try:
        node = ast.parse(re.sub(r"(?<![<>=!])=(?!=)", "==", text).strip(), mode="eval").body
        if not isinstance(node, ast.Compare) or any(type(op) not in relations for op in node.ops):
            raise ValueError("expected a comparison with <, <=, ==, >= or >")
        constraints = []
        for op, (left, right) in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True):
            if isinstance(op, ast.Gt | ast.GtE):
                left, right = right, left
            weights = _add(_terms(left), _terms(right), -1)
            offset = weights.pop(CONSTANT, 0)
            if not weights:
                raise ValueError("it names no parameter")
            for name in weights:
                if name not in parameters:
                    raise ValueError(unknown("parameter", name, parameters))
                if any(isinstance(v, str) for v in parameters[name].choices or [parameters[name].start]):
                    raise ValueError(f"{name} is not a number")
            constraints.append(Constraint(weights, offset, relations[type(op)], text))
    except (SyntaxError, ValueError) as error:
        raise IsptuneError(f"constraint {text!r}: {error.args[0]}") from None
    return constraints


def repair(params: Params, movable: Mapping[str, Parameter], constraints: list[Constraint]) -> Params | None:
    """The setting nearest to `params` that meets every constraint, moving only the `movable` ranges.

    A small integer program, so that registers end on their steps. None if there is no such setting.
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
