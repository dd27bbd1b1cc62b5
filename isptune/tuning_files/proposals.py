"""Guessing from a value and its name how it could be tuned."""

import math
from itertools import pairwise
from typing import Any

from isptune.config.parameter import Value, dimensions, flat
from isptune.space.arrays import grid_columns
from isptune.tuning_files.vocabulary import SHARES, SIGNED, TOPICS, has

LONGEST_FREE = 12
LONGEST_RISING_PAIRS = 24
"""A longer list that rises throughout is a plain table, though it may start and end on equal entries."""


def _rounded(low: float, high: float) -> list[float]:
    """Bounds moved outwards to two digits."""
    digits = 1 - math.floor(math.log10(max(abs(low), abs(high)) or 1))
    bounds = math.floor(round(low * 10**digits, 6)), math.ceil(round(high * 10**digits, 6))
    return [
        round(bound / 10**digits, max(digits, 0)) if digits > 0 else bound * 10**-digits for bound in bounds
    ]


def _spec(low: float, high: float, whole: bool, /, **keys: Any) -> dict[str, Any]:
    if whole:
        return {"range": [math.floor(low), math.ceil(high)], "type": "int"} | keys
    return {"range": _rounded(low, high)} | keys


def _scalar(name: str, value: float, whole: bool) -> dict[str, Any]:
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
    if not whole and 0.1 < value <= 1 and has(SHARES if value == 1 else f"{SHARES}|strength", name):
        return _spec(0, 1, whole)
    # A deviation or a threshold of 0 is often divided by.
    return _spec(max(value / 4, whole) * (not has(r"strength|amount", name)), 2 * value, whole)


def is_matrix(name: str, value: Value) -> bool:
    entries, named = flat(value), bool(has(f"{TOPICS['colour']}|matrix", name))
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
    ends = x[0] == y[0] and x[-1] == y[-1] and len(entries) <= LONGEST_RISING_PAIRS
    return dimensions(value)[1:] == (2,) or (
        len(dimensions(value)) == 1 and (ends or x == y or not _rises(entries))
    )


def _array(name: str, value: Value, fractions: bool) -> dict[str, Any]:
    if is_matrix(name, value):
        entries = flat(value)
        unit = sum(entries[:3]) if sum(entries[:3]) > 0 else max(entries)
        whole = unit > 8 and not fractions
        # A camera's matrix may be far from the identity that a new file starts with.
        low, high = min(min(entries) - unit / 2, -1.5 * unit), max(max(entries) + unit / 2, 2.5 * unit)
        return _spec(low, high, whole, shape="matrix")
    pairs = {"pairs": True} if _are_pairs(value) else {}
    entries = flat(value)[1::2] if pairs else flat(value)
    low, high = min(entries), max(entries)
    whole = not fractions and (high > 1 or not pairs)
    curve = bool(pairs) or len(dimensions(value)) == 1
    if curve and _rises(entries) and (len(entries) > 4 or pairs) and low >= 0:
        full = 1 << (high - 1).bit_length() if whole else 1 if high <= 1 else high
        return _spec(0, max(full - 1 if whole else full, high), whole, shape="rising", **pairs)
    room = max(abs(low), abs(high)) / 2 or 1
    bounds = low - room if low < 0 else low / 2, high + room
    if (len(entries) <= LONGEST_FREE and not pairs) or len(dimensions(value)) > 2:
        return _spec(*bounds, whole, shape="free")
    columns = grid_columns(entries) if curve and not pairs else None
    shading, side = has(TOPICS["shading"], name), math.isqrt(len(entries))
    if shading and curve and side**2 == len(entries):
        columns = columns or side
    if shading and low >= 1:  # Shading gains start at 1, however that is coded.
        bounds = min(low, 1 << (low.bit_length() - 1) if whole else 1), bounds[1]
    return _spec(*bounds, whole, shape="smooth", **pairs, **({"columns": columns} if columns else {}))


def propose(name: str, value: Value, others: list[float], fractions: bool) -> dict[str, Any]:
    """A parameter's keys, from its words and numbers. Its range also holds its key's `others`."""
    if isinstance(value, list):
        spec = _array(name, value, fractions)
    else:
        spec = _scalar(name, float(value), not fractions)
    low, high = spec["range"]
    if not spec.get("pairs"):
        least, most = min(others), max(others)
        wider = _spec(least - abs(least) / 4, most + abs(most) / 4, "type" in spec)["range"]
        low, high = wider[0] if least < low else low, wider[1] if most > high else high
    if spec.get("type") == "int" and spec.get("shape") != "matrix" and max(others) >= 32:
        high = min(high, (1 << int(max(others)).bit_length()) - 1)  # No more bits than the values show.
        high = 100 if max(others) == 100 and len(set(others)) > 1 else high  # Nor more than all, in percent.
    written_whole = "type" not in spec and type(flat(value)[-1]) is int
    return spec | {"range": [low, high]} | ({"type": "float"} if written_whole else {})
