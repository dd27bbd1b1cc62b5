"""A header of names, and a row of values for each knot."""

from isptune.export.tuning import Tuning
from isptune.io.tables import table_text


def text(tuning: Tuning) -> str:
    return table_text(tuning.rows)
