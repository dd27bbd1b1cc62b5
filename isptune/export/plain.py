"""The formats that hold only names and values."""

import json

from isptune.config.parameter import Params
from isptune.config.yamlfile import yaml_text
from isptune.export.tuning import Tuning
from isptune.io.tables import table_text


def as_json(tuning: Tuning) -> str:
    """An object of names and values; for a gain table, a list of them."""
    return json.dumps(tuning.document, indent=2, ensure_ascii=False) + "\n"


def as_yaml(tuning: Tuning) -> str:
    """A mapping of names to values; for a gain table, a list of them."""
    return "".join(f"# {line}\n" for line in tuning.advice) + yaml_text(tuning.document)


def _cells(row: Params) -> Params:
    cells: Params = {}
    for name, value in row.items():
        listed = isinstance(value, list)
        cells |= _cells({f"{name}[{i}]": entry for i, entry in enumerate(value)}) if listed else {name: value}
    return cells


def as_csv(tuning: Tuning) -> str:
    """A header of names, and a row of values for each knot. An array has a column for each entry."""
    return table_text(map(_cells, tuning.rows))
