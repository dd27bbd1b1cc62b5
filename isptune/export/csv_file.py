"""A header of names, and a row of values for each knot. An array has a column for each entry."""

from isptune.config.parameter import Params
from isptune.export.tuning import Tuning
from isptune.io.tables import table_text


def _cells(row: Params) -> Params:
    cells: Params = {}
    for name, value in row.items():
        listed = isinstance(value, list)
        cells |= _cells({f"{name}[{i}]": entry for i, entry in enumerate(value)}) if listed else {name: value}
    return cells


def text(tuning: Tuning) -> str:
    return table_text(map(_cells, tuning.rows))
