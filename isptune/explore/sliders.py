"""A slider for each axis of a run's space, and what moving one does to a setting."""

from collections.abc import Sequence
from typing import Any

from isptune.config.parameter import Parameter, Params
from isptune.constraints import repair
from isptune.errors import IsptuneError
from isptune.report.words import value
from isptune.space import Space

STEPS, PRESS = 1000, 0.01
"""A continuous slider's positions, and the share of its range that an arrow key moves it by."""
HALVINGS = 12


def _steps(parameter: Parameter) -> int:
    return parameter.levels - 1 if parameter.levels and not parameter.log else STEPS


def sliders(space: Space, order: Sequence[str]) -> list[dict[str, Any]]:
    """For the parameters in this order. An array's knots stay together."""
    rows: list[dict[str, Any]] = []
    for axis, (name, parameter) in enumerate(space.free.items()):
        choices = parameter.unordered and [value(choice) for choice in parameter.choices or ()]
        rows.append({"axis": axis, "name": name, "choices": choices, "steps": _steps(parameter)})
    return sorted(rows, key=lambda row: order.index(space.owners[row["axis"]]))


def positions(space: Space, params: Params, tuned: Params) -> list[dict[str, Any]]:
    """Where each axis's slider stands, and its label."""
    point, home, idle = space.encode(params), space.encode(tuned), space.inactive(params)
    found = []
    for axis, (name, parameter) in enumerate(space.free.items()):
        at = float(point[axis])
        text, away = value(params[name] if name in params else parameter.decode(at)), abs(at - home[axis])
        found.append({"at": at, "text": text, "moved": bool(away > 1e-9), "idle": space.owners[axis] in idle})
    return found


def dragged(parameter: Parameter, position: float, home: float) -> float:
    """A slider that is put back where it was tuned gives exactly that value."""
    return home if abs(position - home) <= 0.5 / _steps(parameter) else position


def pressed(parameter: Parameter, position: float, presses: int) -> float:
    """An arrow key moves a discrete parameter by one value, whatever its scale."""
    if parameter.spacing:
        number = float(parameter.decode(position)) + presses * parameter.spacing
        return parameter.encode(parameter.nearest(number))
    return min(max(position + presses * (1 / _steps(parameter) if parameter.levels else PRESS), 0), 1)


def typed(parameter: Parameter, text: str, name: str) -> float:
    try:
        number: Any = float(text)
    except ValueError:
        number = text
    try:
        return parameter.encode(parameter.checked(number))
    except ValueError as error:
        raise IsptuneError(f"{name}: {error}") from None


def moved(space: Space, params: Params, axis: int, position: float) -> Params:
    """`params` with one axis at `position`. The others give way to a constraint, as far as they can."""
    point, own = space.encode(params), list(space.free)[axis]
    named = {name for constraint in space.constraints for name in constraint.weights}
    others = {name: one for name, one in space.free.items() if name in named - {own} and one.range}
    reached, step, found = point[axis], position - point[axis], params
    for _ in range(HALVINGS):
        point[axis] = reached + step
        values: Any = {name: one.decode(point[n]) for n, (name, one) in enumerate(space.free.items())}
        if not all(constraint.holds(values) for constraint in space.constraints):
            values = repair(values, others, space.constraints)
        if values:
            reached, place = point[axis], point.copy()
            place[[name in others for name in space.free]] = [others[n].encode(values[n]) for n in others]
            found = space.moved(params, place)
            if abs(reached - position) < 1e-9:
                break
        step /= 2
    return found
