"""Telling an earlier export, which may be replaced, from any other file."""

import re

from isptune.config.parameter import flat
from isptune.export.tuning import Tuning
from isptune.tuning_files.syntax import BOOLEANS

SIGNATURE = "Written by isptune export."
TOKEN = re.compile(r"\d[\w.]*(?:(?<=[eE])[+-]\d+)?|\w+")
"""A number or a word."""


def _tokens(text: str) -> set[str]:
    return set(TOKEN.findall(text.casefold()))


def is_earlier(old: bytes, new: bytes, tuning: Tuning) -> bool:
    """Whether `old` is signed, or replacing it by `new` would lose nothing but a setting's values.

    JSON, CSV and the user's own formats have no place for a signature.
    """
    before, after = (content.decode(errors="replace") for content in (old, new))
    before = re.sub(r"\A# Between knots.*\n(?:# .*\n)*", "", before)  # A gain table's `advice`.
    lost = _tokens(before) - _tokens(after) - _tokens(" ".join(map(str, sum(BOOLEANS, tuning.choices))))
    values = sum(len(flat(value)) for row in tuning.rows for value in row.values())
    return SIGNATURE in before or (len(lost) <= values and all(token[0].isdigit() for token in lost))
