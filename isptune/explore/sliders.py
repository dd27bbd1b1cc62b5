"""A slider for each axis of a run's space, and what moving one does to a setting."""

from collections.abc import Mapping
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


def sliders(space: Space, influence: Mapping[str, float]) -> list[dict[str, Any]]:
    """The most influential parameter first. An array's knots stay together and in order."""
    rows = [
        {
            "axis": axis,
            "name": name,
            "choices": parameter.unordered and [value(choice) for choice in parameter.choices or ()],
            "steps": _steps(parameter),
        }
        for axis, (name, parameter) in enumerate(space.free.items())
    ]
    return sorted(rows, key=lambda row: -influence.get(space.owners[row["axis"]], 0))


def positions(space: Space, params: Params, tuned: Params) -> list[dict[str, Any]]:
    """Where each axis's slider stands, and its label."""
    point, home, idle = space.encode(params), space.encode(tuned), space.inactive(params)
    return [
        {
            "at": float(at),
            "text": value(params[name] if name in params else parameter.decode(at)),
            "moved": bool(abs(at - start) > 1e-9),
            "idle": owner in idle,
        }
        for (name, parameter), owner, at, start in zip(
            space.free.items(), space.owners, point, home, strict=True
        )
    ]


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
