"""Filling the user's own text file, whose placeholders are those of a job's `template`."""

from difflib import get_close_matches
from pathlib import Path

from isptune.errors import IsptuneError, unknown
from isptune.export.tuning import Tuning
from isptune.placeholders import fill, names_in


def filled(tuning: Tuning, path: Path) -> tuple[bytes, list[str]]:
    """The file with its placeholders filled, and the parameters for which it has none.

    In a gain table, `{name}` is the values at all knots with commas between, and `{name[0]}` is the first.
    """
    if not path.is_file():
        raise IsptuneError(f"{path}: no such file")
    text = path.read_bytes().decode(errors="surrogateescape")
    used = names_in(text)
    values: dict[str, object] = {}
    absent = []
    for name, column in tuning.values.items():
        words = [fill("{value}", {"value": value}) for value in column]
        forms = {f"{name}[{index}]": word for index, word in enumerate(words) if tuning.column}
        forms[name] = ", ".join(words)
        values |= forms
        if not used & forms.keys():
            absent.append(name)
    for word in sorted(used - values.keys()):
        if word.partition("[")[0] in tuning.rows[0] or get_close_matches(word, absent, cutoff=0.8):
            raise IsptuneError(f"{path}: {unknown('placeholder', word, values)}")
    if len(absent) == len(tuning.rows[0]):
        raise IsptuneError(f"{path}: it has no placeholder, such as {{{absent[-1]}}}")
    return fill(text, values).encode(errors="surrogateescape"), absent
