"""A slider for each axis of a run's space, and what moving one does to a setting."""

from typing import Any

import numpy as np

from isptune.config.parameter import Params
from isptune.preview.preview import Preview
from isptune.report.words import value
from isptune.space import Space

PROJECTIONS = 20


def sliders(preview: Preview) -> list[dict[str, Any]]:
    """The most influential parameter first. An array's knots stay together and in order."""
    space = preview.space
    starts, ends, moves = preview.proxy.slopes(space, preview.best)
    changes = np.einsum("bii->i", moves.change) @ (starts != ends)
    shares = changes / (changes.sum() or 1)
    owned = {owner: shares[np.equal(space.owners, owner)].sum() for owner in space.tuned}
    rows = [
        {
            "axis": axis,
            "name": name,
            "choices": parameter.unordered and [value(choice) for choice in parameter.choices or ()],
            "steps": parameter.levels - 1 if parameter.levels and not parameter.log else 1000,
            "influence": float(shares[axis]),
        }
        for axis, (name, parameter) in enumerate(space.free.items())
    ]
    return sorted(rows, key=lambda row: -owned[space.owners[row["axis"]]])


def positions(space: Space, params: Params, best: Params) -> list[dict[str, Any]]:
    """Where each axis's slider stands, and its label."""
    point, home, idle = space.encode(params), space.encode(best), space.inactive(params)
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


def moved(space: Space, params: Params, axis: int, position: float) -> Params:
    """`params` with one axis at `position`. Where a constraint forbids that, the others give way first."""
    for _ in range(PROJECTIONS):
        point = space.encode(params)
        point[axis] = position
        before, params = params, space.decode(point)
        if params == before:
            break
    return params
