"""Guessing from a value and its name how it could be tuned."""

import math
import re
from itertools import pairwise
from typing import Any

from isptune.config.parameter import Value, dimensions, flat
from isptune.space.arrays import grid_columns

LONGEST_FREE = 12
SHARES = r"strength|ratio|weight|alpha|blend|mix"
SIGNED = r"saturation|contrast|brightness|hue|tint|chromaticity|compensation"
"""Controls that go both ways from 0."""


def words(path: str) -> str:
    """A path in lower-case words: `Dpf.FilterStrength` is `dpf filter strength`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path).lower()))


def has(pattern: str, text: str) -> bool:
    """Whether any of the `words` matches."""
    return bool(re.search(rf"\b(?:{pattern})\b", text))


def _rounded(low: float, high: float) -> list[float]:
    """Bounds moved outwards to two digits."""
    digits = 1 - math.floor(math.log10(max(abs(low), abs(high))))
    bounds = math.floor(round(low * 10**digits, 6)), math.ceil(round(high * 10**digits, 6))
    return [
        round(bound / 10**digits, max(digits, 0)) if digits > 0 else bound * 10**-digits for bound in bounds
    ]


def _spec(low: float, high: float, whole: bool, /, **keys: Any) -> dict[str, Any]:
    if whole:
        return {"range": [math.floor(low), math.ceil(high)], "type": "int"} | keys
    return {"range": _rounded(low, high)} | keys


def _scalar(name: str, value: float) -> dict[str, Any]:
    whole = isinstance(value, int)
    if has(r"exposure compensation|ev", name) and abs(value) <= 4:  # In stops, even if written as 0.
        return _spec(value - 1, value + 1, False)
    if value < 0:
        return _spec(2 * value, -value, whole)
    if value == 0 and has(SIGNED, name):
        return _spec(-40, 40, True) if whole else _spec(-0.5, 0.5, False)
    if value == 0:
        return _spec(0, 4 if whole else 1, whole)
    if has(r"gains?|wb|balance", name) and (not whole or value > 16):
        return _spec(0.7 * value, 1.4 * value, whole)
    if value < 1 and has(SHARES, name):
        return _spec(0, 1, whole)
    # A deviation or a threshold of 0 is often divided by.
    return _spec(max(value / 4, whole) * (not has(r"strength|amount", name)), 2 * value, whole)


def _is_matrix(name: str, value: Value) -> bool:
    entries, named = flat(value), has(r"ccm|matrix|mixer|cmx|colou?r correction", name)
    if dimensions(value) == (3,):
        return named and 2 * max(entries) > sum(entries) > 0
    rows = [entries[start : start + 3] for start in (0, 3, 6)]
    dominant = dimensions(value) in ((9,), (3, 3)) and all(
        row[i] > 0 and row[i] == max(row) for i, row in enumerate(rows)
    )
    sums = [sum(row) for row in rows]
    return dominant and (named or (max(sums) - min(sums) < 0.1 * max(sums) and len(set(entries)) > 1))


def _rises(entries: list[float]) -> bool:
    return all(a <= b for a, b in pairwise(entries)) and entries[0] < entries[-1]


def _are_pairs(value: Value) -> bool:
    entries = flat(value)
    x, y = entries[::2], entries[1::2]
    if len(x) != len(y) or len(x) < 2 or any(a >= b for a, b in pairwise(x)):
        return False
    return dimensions(value)[1:] == (2,) or (len(dimensions(value)) == 1 and (x == y or not _rises(entries)))


def _array(name: str, value: Value) -> dict[str, Any]:
    if _is_matrix(name, value):
        entries = flat(value)
        unit = sum(entries[:3]) if sum(entries[:3]) > 0 else max(entries)
        whole = unit > 8 and all(isinstance(entry, int) for entry in entries)
        # A camera's matrix may be far from the identity that a new file starts with.
        low, high = min(min(entries) - unit / 2, -1.5 * unit), max(max(entries) + unit / 2, 2.5 * unit)
        return _spec(low, high, whole, shape="matrix")
    pairs = {"pairs": True} if _are_pairs(value) else {}
    entries = flat(value)[1::2] if pairs else flat(value)
    low, high = min(entries), max(entries)
    whole = all(isinstance(entry, int) for entry in entries) and (high > 1 or not pairs)
    curve = bool(pairs) or len(dimensions(value)) == 1
    if curve and _rises(entries) and (len(entries) > 3 or pairs) and low >= 0:
        full = 1 << (high - 1).bit_length() if whole else 1 if high <= 1 else high
        return _spec(0, max(full - 1 if whole else full, high), whole, shape="rising", **pairs)
    room = max(abs(low), abs(high)) / 2 or 1
    bounds = low - room if low < 0 else low / 2, high + room
    if (len(entries) <= LONGEST_FREE and not pairs) or len(dimensions(value)) > 2:
        return _spec(*bounds, whole, shape="free")
    columns = grid_columns(entries) if curve and not pairs else None
    if (
        not columns
        and curve
        and has(r"a?lsc|shading|vignett\w*", name)
        and math.isqrt(len(entries)) ** 2 == len(entries)
    ):
        columns = math.isqrt(len(entries))
    if has(r"a?lsc|shading", name) and low >= 1:  # Shading gains start at 1, however that is coded.
        bounds = min(low, 1 << (low.bit_length() - 1) if whole else 1), bounds[1]
    return _spec(*bounds, whole, shape="smooth", **pairs, **({"columns": columns} if columns else {}))


def propose(path: str, value: Value) -> dict[str, Any] | None:
    """A parameter's keys, or None if the value is neither numbers nor a switch."""
    name = words(path)
    if isinstance(value, bool):
        return {"choices": [False, True]}
    if any(isinstance(entry, str | bool) for entry in flat(value)):
        return None
    if isinstance(value, list):
        return _array(name, value)
    if (
        type(value) is int
        and value in (0, 1)
        and has(r"enabled?|en|bypass|on", words(path.rpartition(".")[2]))
    ):
        return {"choices": [0, 1]}
    assert not isinstance(value, str)
    return _scalar(name, value)
