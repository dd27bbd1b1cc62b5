"""The obligations of an export format."""

from collections.abc import Callable
from copy import deepcopy

from isptune.export.tuning import Tuning


def check_format(text: Callable[[Tuning], str]) -> None:
    """Every kind of value must reach the text, from one setting and from each row of a gain table."""
    setting = {"gain": 1.25, "radius": 3, "enabled": True, "mode": "fast", "curve": [0, 40, 255]}
    changes = {"gain": 1.5, "radius": 4, "enabled": False, "mode": "best", "curve": [0, 41, 255]}
    table = [{"iso": 100} | setting, {"iso": 800} | setting]
    for rows, column in (([setting], None), (table, "iso")):
        given = deepcopy(rows)
        written = text(Tuning(given, column))
        assert isinstance(written, str) and given == rows, (
            "it must return text, and leave the result as it is"
        )
        for name, value in changes.items():
            other = Tuning([*rows[:-1], rows[-1] | {name: value}], column)
            assert text(other) != written, f"a value such as {value!r} does not reach the text"
